"""The names of an atlas's regions, from its label table."""

import re
from collections import Counter
from pathlib import Path

from pedecure.errors import DataError, some
from pedecure.tables import read_table, to_numbers

_ID_HEADINGS = ("index", "id", "label_id", "roi", "value", "number", "label")
_NAME_HEADINGS = ("name", "label", "label_name", "region", "roi_name", "structure")


def label_table_beside(atlas: Path) -> Path | None:
    """The TSV next to an atlas that has the same entities, apart from those of its grid."""

    def identity(path: Path) -> set[str]:
        parts = re.sub(r"(\.[A-Za-z]+)+$", "", path.name).split("_")
        return {part for part in parts if part.partition("-")[0] not in ("tpl", "space", "res", "den")}

    return next(
        (table for table in sorted(atlas.parent.glob("*.tsv")) if identity(table) == identity(atlas)), None
    )


def region_names(ids: list[int], table: Path | None) -> list[str]:
    """A distinct name for each label id. Without a table, the id is the name."""
    if table is None:
        return [str(label) for label in ids]
    cells = read_table(table)
    headings = {heading.casefold(): heading for heading in cells.columns}
    id_heading = next((headings[key] for key in _ID_HEADINGS if key in headings), None)
    name_heading = next(
        (headings[key] for key in _NAME_HEADINGS if headings.get(key, id_heading) != id_heading), None
    )
    if id_heading is None or name_heading is None:
        raise DataError(f"{table} needs the columns 'index' and 'name', and has {some(cells.columns)}.")
    by_id: dict[float, str] = {}
    for label, name in zip(
        to_numbers(cells[id_heading], f"{table}, column {id_heading}"), cells[name_heading], strict=True
    ):
        if by_id.setdefault(label, name) != name:
            raise DataError(
                f"{table} gives label {label:g} two names, '{by_id[label]}' and '{name}'. Keep one."
            )
    if unnamed := [label for label in ids if not by_id.get(label)]:
        raise DataError(
            f"{table} names no region for label {some(unnamed)}. Give the atlas's own table with "
            "--atlas-labels."
        )
    uses = Counter(by_id[label] for label in ids)
    return [by_id[label] if uses[by_id[label]] == 1 else f"{by_id[label]}_{label}" for label in ids]
