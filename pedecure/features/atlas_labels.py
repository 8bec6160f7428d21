"""The names of an atlas's regions, from its label file."""

import re
from collections import Counter
from itertools import dropwhile
from pathlib import Path
from xml.etree import ElementTree

from pedecure.errors import DataError, MissingInputError, some
from pedecure.tables import read_table, to_numbers
from pedecure.tables.ids import plain
from pedecure.tables.source import open_lines

_MOST_CHARACTERS = 2**26
# Headings without case or punctuation, the likeliest first.
_ID_HEADINGS = (
    "index", "id", "labelid", "roi", "roiid", "regionid", "roilabel", "component", "value", "number", "label",
)  # fmt: skip
NAME_HEADINGS = (
    "name", "label", "labelname", "region", "regionname", "roiname", "structure", "difumonames", "names",
    "labels",
)  # fmt: skip
_WHOLE_NUMBER = re.compile(r"\d+(\.0+)?|\d(\.\d+)?[eE]\+\d{1,2}")
_AAL_CODE = re.compile(r"\d{3,}")
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")
_BACKGROUND = ("background", "unknown", "clearlabel", "none")

Entries = list[tuple[int, str]]  # each label's id and name


def label_table_beside(atlas: Path) -> Path | None:
    """The TSV next to an atlas that has the same entities, apart from those of its grid."""

    def identity(path: Path) -> set[str]:
        parts = re.sub(r"(\.[A-Za-z]+)+$", "", path.name).split("_")
        return {part for part in parts if part.partition("-")[0] not in ("tpl", "space", "res", "den")}

    return next(
        (table for table in sorted(atlas.parent.glob("*.tsv")) if identity(table) == identity(atlas)), None
    )


def region_names(ids: list[int], table: Path | None) -> list[str]:
    """A distinct name for each label id. Without a label file, the id is the name."""
    if table is None:
        return [str(label) for label in ids]
    by_id = _names_by_id(table, ids)
    if unnamed := [label for label in ids if not by_id.get(label)]:
        raise DataError(
            f"{table} names no region for label {some(unnamed)}. Give the atlas's own table with "
            "--atlas-labels."
        )
    return distinct_names(ids, [by_id[label] for label in ids])


def names_in_order(count: int, table: Path | None, what: str) -> list[str]:
    """Names for regions that are known only by their order, such as a matrix's rows: the lowest id first."""
    if table is None:
        return [str(number) for number in range(1, count + 1)]
    by_id = _names_by_id(table, [])
    if len(by_id) > count or plain(by_id.get(0, "")) in _BACKGROUND:
        by_id.pop(0, None)
    if len(by_id) != count:
        raise DataError(f"{table} names {len(by_id)} regions, for the {count} {what}. List exactly those.")
    ids = sorted(by_id)
    return distinct_names(ids, [by_id[label] or str(label) for label in ids])


def distinct_names(ids: list[int], names: list[str]) -> list[str]:
    """The names, with the id added to any that several regions share."""
    uses = Counter(names)
    return [name if uses[name] == 1 else f"{name}_{label}" for label, name in zip(ids, names, strict=True)]


def _names_by_id(path: Path, ids: list[int]) -> dict[int, str]:
    if path.suffix.lower() == ".xml":
        return dict(_from_xml(path))
    with open_lines(path, _MOST_CHARACTERS) as lines:
        filled = [line for text in lines if _cells(line := re.sub(r"(^|\s)#.*", "", text).strip())]
    if not any(_is_header(_cells(line)) for line in filled[:20]):
        # MRtrix's tables may list an id again under another name. The first counts.
        return dict(reversed(_from_lines(filled, ids, path)))
    by_id: dict[int, str] = {}
    for label, name in _from_table(path):
        if by_id.setdefault(label, name) != name:
            raise DataError(f"{path} gives label {label} two names, '{by_id[label]}' and '{name}'. Keep one.")
    return by_id


def _cells(line: str) -> list[str]:
    """A line's cells. Only text in quotes or between separators has spaces."""
    unquoted = re.sub(r'"[^"]*"', "", line)
    separator = next((mark for mark in "\t;,|" if mark in unquoted), None)
    # FreeSurfer's table lines its columns up with spaces and the odd tab.
    if separator is None or re.match(r"\d+ +\S", line):
        separator = r"\s"
    cells = (cell.strip().strip('"') for cell in re.findall(rf'\s*"[^"]*"|[^{separator}]+', line))
    return [cell for cell in cells if cell]


def _is_header(row: list[str]) -> bool:
    """Whether a row has a heading for ids or names, and is neither a title nor a region."""
    headings = {plain(cell) for cell in row}
    return not any(map(_NUMBER.fullmatch, row)) and not headings.isdisjoint(_ID_HEADINGS + NAME_HEADINGS)


def _from_table(path: Path) -> Entries:
    cells = read_table(path)
    headings = {plain(heading): heading for heading in cells.columns}
    id_heading = next((headings[key] for key in _ID_HEADINGS if key in headings), None)
    name_heading = next(
        (headings[key] for key in NAME_HEADINGS if headings.get(key, id_heading) != id_heading), None
    )
    if id_heading is None or name_heading is None:
        raise DataError(f"{path} needs the columns 'index' and 'name', and has {some(cells.columns)}.")
    ids = to_numbers(cells[id_heading], f"{path}, column {id_heading}")
    return [
        (int(label), name) for label, name in zip(ids, cells[name_heading], strict=True) if label % 1 == 0
    ]


def _from_lines(lines: list[str], ids: list[int], path: Path) -> Entries:
    """Label files with no header, for which each tool has a layout of its own."""
    rows = list(map(_cells, lines))
    numeric = [all(map(_NUMBER.fullmatch, row)) for row in rows]
    if rows and numeric == [False, True] * (len(rows) // 2):  # Workbench: a name, then its id and colour
        return [(_id(row[0]), name) for name, row in zip(lines[::2], rows[1::2], strict=True)]

    numbered = [row for row in rows if len(row) > 1 and _WHOLE_NUMBER.fullmatch(row[0])]
    if 2 * len(numbered) > len(rows):  # FreeSurfer, MRtrix, ITK-SNAP, Schaefer and AAL: the id comes first
        first_ids = [_id(row[0]) for row in numbered]
        # MRIcron's AAL ends each line with the code that SPM's image of the atlas holds.
        if all(len(row) == 3 and _AAL_CODE.fullmatch(row[2]) for row in numbered):
            chosen = first_ids if set(ids) <= set(first_ids) else [_id(row[2]) for row in numbered]
            return list(zip(chosen, (row[1] for row in numbered), strict=True))
        return list(zip(first_ids, map(_name_in, numbered), strict=True))

    # SPM's AAL has an abbreviation, the name and the id. After a mere space, a number is part of a name.
    if rows and all(re.fullmatch(r".*[\t,;]\s*\d+", line) for line in lines):
        return [(_id(row[-1]), row[-2]) for row in rows]

    # Names alone go with the ids in order, so there must be exactly one for each.
    if not rows or any(numeric):
        raise DataError(f"{path} lacks the regions' names. Write each region's id and its name on a line.")
    names = [line.strip('"') for line in lines]
    names = names[1:] if plain(names[0]) in _BACKGROUND else names
    if ids and len(names) != max(ids):
        raise DataError(
            f"{path} lists {len(names)} names with no ids, and the atlas's labels go up to {max(ids)}. "
            "Write each region's id before its name."
        )
    return list(enumerate(names, start=1))


def _id(cell: str) -> int:
    return round(float(cell))


def _name_in(row: list[str]) -> str:
    """The name in a row that starts with an id. A colour, of three numbers or more, is no part of it."""
    words = list(dropwhile(_NUMBER.fullmatch, row[1:]))
    name = list(dropwhile(_NUMBER.fullmatch, reversed(words)))[::-1]
    n_numbers = len(words) - len(name)
    if n_numbers < 3:
        return " ".join(words)
    # MRtrix has an abbreviation, such as L.BSTS, between the id and the name.
    return name[1] if (len(name), n_numbers) == (2, 4) else " ".join(name)


def _from_xml(path: Path) -> Entries:
    """FSL's atlas descriptions, and those of SPM's AAL."""
    try:
        root = ElementTree.parse(path).getroot()
        # FSL numbers the maps of a probabilistic atlas from 0, and their labels from 1.
        shift = (root.findtext("header/type") or "").strip().lower().startswith(("probab", "statistic"))
        return [
            (
                int(label.get("index") or label.findtext("index") or "") + shift,
                (label.findtext("name") or label.text or "").strip(),
            )
            for label in root.iter("label")
        ]
    except OSError as error:
        raise MissingInputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise DataError(
            f"{path} is not an FSL or SPM atlas description ({error}). Give a table with the columns 'index' "
            "and 'name'."
        ) from error
