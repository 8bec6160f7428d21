"""Listing the parser's options, for the descriptor and the reference page."""

from argparse import Action
from collections.abc import Iterator

from pedecure.cli.parser import build_parser


def options_by_topic() -> Iterator[tuple[str, list[Action]]]:
    # argparse has no public way to list a parser's groups.
    for group in build_parser()._action_groups:
        yield str(group.title), group._group_actions


def long_flag(action: Action) -> str:
    return next(flag for flag in action.option_strings if flag.startswith("--"))
