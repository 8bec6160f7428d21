"""Participant and session ids as tables spell them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from functools import lru_cache

from pedecure.errors import DataError, some
from pedecure.scan import RowId

_USUAL_ID_HEADING = re.compile(r"(participant|subject|subj|sub|patient)(id|label)?|id|bidsname")
_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average|median|std|stdev|units?):?", re.IGNORECASE)
_PUNCTUATION = re.compile(r"[\W_]")
_VALID_ID = re.compile(r"sub-[a-zA-Z0-9]+")
_SESSION_HEADING = re.compile(r"(session|ses)(id|label)?")
# MRIQC, and FreeSurfer run by a pipeline, name a row after its scan: sub-01_ses-2_run-1_T1w.
_SCAN_NAME = re.compile(
    r"(?P<participant>sub-[a-zA-Z0-9+]+)(?P<entities>(_[a-z]+-[a-zA-Z0-9+]+)*)"
    r"(_(T1w|T2w|FLAIR|bold|dwi))?(\.long\..+)?"
)


def named_id_columns(names: Iterable[str], id_column: Sequence[str]) -> list[str]:
    """The columns called as in ``id_column`` or ``participant_id``, or else by another usual name for ids."""
    names = list(names)
    asked = [plain(name) for name in (*id_column, "participant_id")]
    named = [name for heading in asked for name in names if plain(name) == heading]
    # A bare "id" may only count the rows, so any other usual name comes first.
    usual = sorted(filter(is_id_heading, names), key=lambda name: plain(name) == "id")
    return list(dict.fromkeys(named or usual))


def feature_id_column(names: Sequence[str], id_column: Sequence[str]) -> str:
    """The column that holds the ids of a feature table: one that is named so, or else the first."""
    return next(iter(named_id_columns(names, id_column)), names[0])


def is_id_heading(name: str) -> bool:
    """Whether a column has one of the usual names for ids."""
    return bool(_USUAL_ID_HEADING.fullmatch(plain(name)))


def is_summary(cell: str) -> bool:
    """Whether a row is called Total, Mean, Units or the like, and so is about the other rows."""
    return bool(_SUMMARY.fullmatch(cell))


def session_column(names: Iterable[str]) -> str | None:
    """The column that names each row's session, if there is one."""
    return next((name for name in names if _SESSION_HEADING.fullmatch(plain(name))), None)


def row_id(cell: str, session: str = "") -> RowId | None:
    """The valid BIDS id for an id cell and a session cell, or None if the first holds no id."""
    if not session and _VALID_ID.fullmatch(cell):
        return RowId(cell)
    if scan := _SCAN_NAME.fullmatch(cell):
        cell, session = scan["participant"], session or scan_entities(cell).get("ses", "")
    typed = _typed_label(cell, "sub")
    if not (label := _valid(typed)):
        return None
    return RowId(f"sub-{label}", session_id(session), source=None if label == typed else cell)


def session_id(cell: str) -> str | None:
    """The valid BIDS id of a session, such as ``ses-1``."""
    label = _valid(_typed_label(cell, "ses"))
    return f"ses-{label}" if label else None


def scan_entities(cell: str) -> dict[str, str]:
    """The entities after the participant, where a row is named after its scan."""
    scan = _SCAN_NAME.fullmatch(cell)
    return dict(re.findall(r"_([a-z]+)-([^_]+)", scan["entities"])) if scan else {}


def is_selected(row: RowId, participant_labels: tuple[str, ...], session_labels: tuple[str, ...]) -> bool:
    """Whether a row is among the labels, where any are given. A row with no session is in every session."""
    if participant_labels and loose_id(row.participant) not in _loose_labels(participant_labels, "sub"):
        return False
    return not (session_labels and row.session) or loose_id(row.session) in _loose_labels(
        session_labels, "ses"
    )


def loose_label(label: str, entity: str = "sub") -> str:
    """The loose id of a label from the command line."""
    return loose_id(f"{entity}-{_valid(_typed_label(label, entity))}")


@lru_cache(maxsize=8)
def _loose_labels(labels: tuple[str, ...], entity: str) -> frozenset[str]:
    return frozenset(loose_label(label, entity) for label in labels)


def require_no_collision(rows: Iterable[RowId], where: object) -> None:
    """Refuse ids that differ as typed and are the same once made valid."""
    first: dict[str, str] = {}
    for row in rows:
        typed = _typed_label(row.source, "sub") if row.source else row.participant[4:]
        if first.setdefault(row.participant, typed) != typed:
            raise DataError(
                f"In {where}, the ids '{first[row.participant]}' and '{typed}' both become "
                f"{row.participant}, as BIDS allows only letters and digits. Rename one."
            )


def match_ids(wanted: Set[str], offered: Set[str], where: object) -> dict[str, str]:
    """For each wanted id, the offered id that equals it or, one to one, differs only in zeros or case."""
    matches = {name: name for name in offered if name in wanted}
    if len(matches) in (len(wanted), len(offered)):
        return matches
    alike: dict[str, tuple[set[str], set[str]]] = defaultdict(lambda: (set(), set()))
    for side, names in enumerate((wanted, offered)):
        for name in names:
            alike[loose_id(name)][side].add(name)
    for ours, theirs in alike.values():
        if ours - theirs and theirs - ours:
            if len(ours) > 1 or len(theirs) > 1:
                raise DataError(
                    f"{some(sorted(theirs))} in {where} cannot be matched one to one with "
                    f"{some(sorted(ours))}. Write the ids with their leading zeros."
                )
            matches[ours.pop()] = theirs.pop()
    return matches


def loose_id(name: str) -> str:
    """An id without its letter case and leading zeros, which spreadsheets and typists lose."""
    return re.sub(r"(?<![0-9])0+(?=[0-9])", "", name.casefold())


@lru_cache(maxsize=2**16)  # a wide table's headings are asked about several times
def plain(heading: str) -> str:
    """A column name without its letter case, spaces and punctuation."""
    return _PUNCTUATION.sub("", heading.casefold())


def _typed_label(cell: str, entity: str) -> str:
    if cell.casefold() in ("n/a", "na", "nan", "#n/a"):
        return ""
    label = cell[4:] if cell[:4].casefold() in (f"{entity}-", f"{entity}_") else cell
    # One empty cell is enough for a column of whole numbers to be saved as 12.0.
    return label[:-2] if label.endswith(".0") and label[:-2].isdigit() else label


def _valid(label: str) -> str:
    return re.sub(r"[^a-zA-Z0-9+]", "", label)
