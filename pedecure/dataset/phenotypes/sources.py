"""Which tables hold phenotypes, and what their sidecars say about each column."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pedecure.errors import DataError
from pedecure.tables.stat_packages import READERS, value_labels


def dataset_roots(bids_dir: Path) -> list[Path]:
    """The dataset, then the places where its raw dataset may be, nearest first."""
    roots = []
    for folder in (Path(os.path.normpath(bids_dir.absolute())), bids_dir.resolve()):
        enclosing = [above.parent for above in (folder, *folder.parents) if above.name == "derivatives"]
        # BIDS's study layout keeps the raw dataset beside derivatives/, in a folder of its own.
        nested = [root / raw for root in (folder, *enclosing) for raw in ("sourcedata/raw", "rawbids")]
        roots += [folder, *enclosing, *nested]
    return list(dict.fromkeys(roots))


def default_tables(root: Path) -> list[Path]:
    """A dataset's ``participants.tsv`` and ``phenotype/*.tsv``."""
    return _visible(root, "participants.tsv") + _visible(root, "phenotype/*.tsv")


def session_tables(root: Path) -> list[Path]:
    """A dataset's ``sessions.tsv`` files."""
    return _visible(root, "sessions.tsv") + _visible(root, "sub-*/sub-*_sessions.tsv")


def _visible(root: Path, pattern: str) -> list[Path]:
    # A wildcard also finds the dangling links of files that git-annex has yet to fetch.
    found = root.glob(f"{pattern}*")
    return sorted(path for path in found if path.match(pattern) and not path.name.startswith("."))


def column_descriptions(table: Path) -> dict[str, Mapping[str, Any]]:
    """What is said of a table's columns, by their names in lower case.

    The value labels of a Stata or SPSS file count as ``Levels``, unless a sidecar gives others.
    """
    entries = _sidecar_entries(table)
    if table.suffix.lower() in READERS:
        for name, levels in value_labels(table).items():
            entries[name.casefold()] = {"Levels": levels, **entries.get(name.casefold(), {})}
    return entries


def _sidecar_entries(table: Path) -> dict[str, Mapping[str, Any]]:
    sidecar = table.with_name(Path(table.name.removesuffix(".gz")).stem + ".json")
    if table.name.endswith("_sessions.tsv") and not sidecar.exists():
        sidecar = table.parent.parent / "sessions.json"
    if not sidecar.exists():
        return {}
    try:
        content = json.loads(sidecar.read_bytes())
    except (ValueError, OSError, RecursionError) as error:
        raise DataError(f"{sidecar} is not valid JSON ({error}). Correct it: it may define levels.") from None
    entries = content.items() if isinstance(content, dict) else ()
    return {name.casefold(): entry for name, entry in entries if isinstance(entry, dict)}
