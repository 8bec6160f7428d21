"""Find files whose names are not BIDS with ``--pattern``, a glob with the participant marked in it."""

import glob
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from pedecure.dataset.inventory import Inventory
from pedecure.dataset.names import Form, as_form, pairs_in, split_extension
from pedecure.errors import STACK_ADVICE, SelectionError, UsageError
from pedecure.scan import FORMATS, HEMISPHERE, hemisphere_of

_TOKEN = re.compile(r"(\{[^{}]*\}|\*\*/|\*|\?|\[[^\]/]+\])")
_FIELDS = ("{participant}", "{session}")
_WILDCARDS = {"**/": "(?:.*/)?", "*": "[^/]*?", "?": "[^/]"}
# Other pairs in such a name (a date, a scan number) may differ for every participant.
_TRUSTED = ("ses", "run", "space", "cohort", "res", "den")


def list_pattern(root: Path, pattern: str, wanted: Callable[[str], bool], labels: Sequence[str]) -> Inventory:
    """The files under ``root`` that match. Knowing the ``labels`` spares a look at everyone else's."""
    pattern = os.path.normpath(pattern)
    _check(pattern)
    expression = _as_expression(pattern)
    direct = [_glob(root, pattern, glob.escape(label.removeprefix("sub-"))) for label in labels]
    names = {name for found in direct for name in found} if direct and all(direct) else _glob(root, pattern)
    inventory, matched = Inventory(), False
    for name in sorted(names):
        path = re.sub(r"\.hdr(?=(\.gz)?$)", ".img", name)  # an Analyze pair is known by its data
        if (found := expression.fullmatch(name)) and (form := _form(path, pattern, found)):
            matched = True
            if wanted(found["participant"]) and (path == name or path not in names):
                inventory.files[form].append((found["participant"], str(root / path)))
    if not matched and (unread := next(filter(expression.fullmatch, sorted(names)), None)):
        raise SelectionError(
            f"--pattern matches {unread}, but pedecure does not read {split_extension(unread)[1] or 'such'} "
            f"files. It reads {', '.join(FORMATS)}. Convert them, for example to NIfTI."
        )
    if not matched:
        raise SelectionError(
            f"No image or table under {root} matches --pattern '{pattern}'. "
            "Give the whole path below that folder, with the extension; **/ stands for any folders."
        )
    return inventory


def _check(pattern: str) -> None:
    fields = {token for token in _TOKEN.findall(pattern) if token.startswith("{")}
    if "{participant}" not in fields or not fields <= set(_FIELDS) or Path(pattern).is_absolute():
        raise UsageError(
            f"--pattern '{pattern}' must be a path below BIDS_DIR with {{participant}} in it, and "
            f"optionally {{session}}, such as 'mri/mwp1sub-{{participant}}_T1w.nii'. {STACK_ADVICE}"
        )


def _glob(root: Path, pattern: str, participant: str = "*") -> set[str]:
    parts = re.sub(r"\*?(\{\w+\}\*?)+", _filler(participant), pattern)
    return set(glob.glob(parts, root_dir=root, recursive=True))  # noqa: PTH207 (Path.glob hides dead links)


def _filler(participant: str) -> Callable[[re.Match[str]], str]:
    # Two stars side by side would mean any depth of folders.
    return lambda run: re.sub(
        r"\*+", "*", run[0].replace("{participant}", participant).replace("{session}", "*")
    )


def _as_expression(pattern: str) -> re.Pattern[str]:
    tokens = _TOKEN.split(pattern)
    parts = []
    for position, token in enumerate(tokens):
        if token in _FIELDS:
            name, seen = token[1:-1], token in tokens[:position]
            parts.append(f"(?P={name})" if seen else f"(?P<{name}>(?:sub-|ses-)?[A-Za-z0-9+]+|[^/]+?)")
        elif position % 2:
            # glob has already judged a [set] of characters.
            parts.append(_WILDCARDS.get(token, "[^/]"))
        else:
            parts.append(re.escape(token))
    return re.compile("".join(parts))


def _form(path: str, pattern: str, found: re.Match[str]) -> Form | None:
    stem, extension = split_extension(Path(path).name)
    if extension not in FORMATS:
        return None
    said = pairs_in(f"{Path(path).parent}/{stem}".replace("/", "_"))
    entities = {key: said[key] for key in _TRUSTED if key in said}
    entities["hemi"] = hemisphere_of(Path(path).name)
    if session := found.groupdict().get("session"):
        entities["ses"] = session.removeprefix("ses-")
    if extension == ".stats":  # these come as a set, told apart by what their names do not share with the id
        rest = HEMISPHERE.sub("", stem.replace(found["participant"], "").replace(session or "", ""))
        entities["atlas"] = rest.strip("._-") or "stats"
    suffix = split_extension(Path(pattern).name)[0].rpartition("_")[2]
    return as_form(entities | {"suffix": suffix if suffix.isalnum() else "", "extension": extension})
