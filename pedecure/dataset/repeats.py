"""Turn one participant's files into rows, however many sessions and runs there are."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from pedecure.dataset.names import Form, differing, part_keys, split_extension, value_of, without
from pedecure.errors import DataError, UsageError, some
from pedecure.scan import RowId
from pedecure.tables.ids import session_id

File = tuple[Form, str]
Acquisition = list[File]


def acquisitions_of(files: list[File]) -> list[Acquisition]:
    """Put together the files that are parts of one measurement, such as its hemispheres."""
    sets: dict[tuple[Form, int], Acquisition] = defaultdict(list)
    copies: dict[Form, int] = defaultdict(int)  # a pattern can match several files of one form
    for form, path in sorted(files):
        sets[without(form, *part_keys(form)), copies[form]].append((form, path))
        copies[form] += 1
    return list(sets.values())


def rows_of(
    who: RowId, acquisitions: list[Acquisition], repeated_scans: str
) -> dict[RowId, list[Acquisition]]:
    if len(acquisitions) > 1:
        _refuse_duplicates(who, acquisitions)
        if repeated_scans == "stop":
            raise UsageError(_choices(who, acquisitions))
        _refuse_summaries(who, acquisitions)
    if repeated_scans != "sessions":
        return {who: acquisitions}
    rows = defaultdict(list)
    for acquisition in acquisitions:
        form, path = acquisition[0]
        if not (session := session_id(value_of(form, "ses") or "")):
            raise DataError(f"--repeated-scans sessions needs a session, and {path} has none. Try 'average'.")
        rows[replace(who, session=session)].append(acquisition)
    return rows


def _differences(acquisitions: list[Acquisition]) -> dict[str, list[str]]:
    return differing([without(form, *part_keys(form)) for (form, _), *_ in acquisitions])


def _choices(who: RowId, acquisitions: list[Acquisition]) -> str:
    differences = _differences(acquisitions)
    how = "; ".join(f"{key} ({some(values)})" for key, values in differences.items())
    one = " ".join(f"{key}={values[0]}" for key, values in differences.items())
    names = some(Path(acquisition[0][1]).name for acquisition in acquisitions)
    return (
        f"{who} has {len(acquisitions)} scans that match"
        + (f". They differ in {how}." if differences else f": {names}.")
        + " Choose one of these:\n"
        + f"  select one, such as with {f'--select {one}' if differences else 'a narrower --pattern'}\n"
        + "  average them, with --repeated-scans average\n"
        + "  keep a row per session (its runs averaged), with --repeated-scans sessions\n"
        + "  analyse the change between two sessions, with --repeated-scans change"
    )


def _refuse_duplicates(who: RowId, acquisitions: list[Acquisition]) -> None:
    paths = [acquisition[0][1] for acquisition in acquisitions]
    if len({split_extension(path)[0] for path in paths}) < len(paths):
        extensions = sorted({split_extension(path)[1] for path in paths})
        raise UsageError(
            f"{who} has one scan in several files that differ only in extension ({some(extensions)}). "
            f"Choose one, such as with --select extension={extensions[0]}."
        )


def _refuse_summaries(who: RowId, acquisitions: list[Acquisition]) -> None:
    """A file with no run beside files with runs is made from them, so an average would count them twice."""
    forms = {acquisition[0][0] for acquisition in acquisitions}
    for key in ("run", "ses"):
        if any(value_of(form, key) and without(form, key) in forms for form in forms):
            raise UsageError(
                f"{who} has a file for each {key} and also one with no {key}, which probably combines them. "
                f"Add --select {key}=none for the combined file, or --select '{key}=*' for the others."
            )
