"""The option reference, as Markdown. ``make spec`` writes it to the docs."""

from argparse import Action

from pedecure.cli.descriptor import exit_codes
from pedecure.cli.options import options_by_topic

_INTRODUCTION = """\
# Options

<!-- Generated from the argument parser by `make spec`. -->

    pedecure BIDS_DIR OUTPUT_DIR {participant,group} [options]
    pedecure --demo OUTPUT_DIR

Give the two folders and the level first. Paths are relative to the working directory. Underscores in an
option's name count as hyphens, so `--participant_label` and `--n_cpus` work."""


def reference() -> str:
    lines = [_INTRODUCTION]
    for topic, actions in options_by_topic():
        lines += ["", f"## {topic.capitalize()}", "", "| Option | Meaning |", "|---|---|"]
        lines += [f"| `{_synopsis(action)}` | {_as_text(str(action.help))} |" for action in actions]
    lines += ["", "## Exit codes", "", "| Code | Meaning |", "|---|---|", "| 0 | Success. |"]
    lines += [f"| {code} | {meaning} |" for code, meaning in exit_codes().items()]
    return "\n".join(lines)


def _synopsis(action: Action) -> str:
    value = f"{{{','.join(action.choices)}}}" if action.choices else action.metavar or ""
    return f"{', '.join(action.option_strings)} {value}{'...' if action.nargs == '+' else ''}".strip()


def _as_text(help_text: str) -> str:
    return help_text.replace("*", r"\*").replace("|", r"\|")


if __name__ == "__main__":
    print(reference())
