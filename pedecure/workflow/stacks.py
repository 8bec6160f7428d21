"""A stack's maps as the scans of a study."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from pedecure.dataset.names import split_extension
from pedecure.dataset.stack_ids import read_stack_ids
from pedecure.errors import DataError, SelectionError, UsageError, some
from pedecure.features.stacks import count_maps, unpack
from pedecure.features.surfaces.freesurfer import named_template
from pedecure.features.surfaces.reader import is_surface
from pedecure.features.templates import stated_space
from pedecure.scan import FORMATS, UNKNOWN_SPACE, RowId, Scan, Selection
from pedecure.settings import Settings
from pedecure.tables.ids import is_selected, loose_id, loose_label


class Stack:
    """The files of ``--stack``, and which of their maps make each row.

    Attributes
    ----------
    positions : dict
        For each row, where its maps lie in the stack. Several are averaged.
    selection : Selection
        The rows, each with the stack itself in place of its own files until ``unpacked``.
    """

    def __init__(self, settings: Settings) -> None:
        self.files = settings.stack
        extension = split_extension(self.files[0].name)[1]
        if FORMATS.get(extension) not in ("volume", "cifti"):
            raise UsageError(
                f"--stack reads NIfTI, MGH and CIFTI dscalar files, and {self.files[0]} is none of these. "
                "Convert it or, if it is a table, give it with --table."
            )
        if len(self.files) > 1 and (len(self.files) > 2 or not all(map(is_surface, self.files))):
            raise UsageError(
                "--stack takes one file, or a surface file for each hemisphere. Join several cohorts' stacks "
                "first, as with fslmerge -t."
            )
        self.positions = _positions(_ids(settings), settings)
        scans = tuple(
            Scan(row, (self.files,) * len(self.positions[row])) for row in sorted(self.positions, key=str)
        )
        self.selection = Selection(scans, {"suffix": "", "extension": extension}, _space(settings))

    def unpacked(self, selection: Selection, folder: Path) -> Selection:
        """These scans with files of their own, which are written to ``folder``."""
        wanted = {
            position: str(scan.row) for scan in selection.scans for position in self.positions[scan.row]
        }
        parts = []
        for number, file in enumerate(self.files):
            (own := folder / str(number)).mkdir(parents=True, exist_ok=True)
            parts.append(unpack(file, wanted, own))
        scans = tuple(
            replace(
                scan, acquisitions=tuple(tuple(part[at] for part in parts) for at in self.positions[scan.row])
            )
            for scan in selection.scans
        )
        return replace(selection, scans=scans)


def _ids(settings: Settings) -> list[RowId]:
    """Exactly one id for each map. The order is never taken from anywhere else."""
    counts = {file: count_maps(file) for file in settings.stack}
    if not settings.stack_ids:
        raise UsageError(
            f"{settings.stack[0]} does not say whose its {counts[settings.stack[0]]} maps are. List their "
            "ids in the stack's order, one a line, and give that file with --stack-ids."
        )
    rows = read_stack_ids(settings.stack_ids, settings)
    for file, count in counts.items():
        if count != len(rows):
            raise DataError(
                f"{file} holds {count} maps, but {settings.stack_ids} lists {len(rows)} ids "
                f"({some(rows, 2)}). List exactly those in the stack, in its order; leave people out with "
                "--where."
            )
    return rows


def _positions(rows: list[RowId], settings: Settings) -> dict[RowId, list[int]]:
    present = {loose_id(row.participant) for row in rows}
    if unknown := [label for label in settings.participant_label if loose_label(label) not in present]:
        raise SelectionError(f"--participant-label {some(unknown)}: not in {settings.stack_ids}.")
    by_session = settings.repeated_scans in ("sessions", "change")
    positions = defaultdict(list)
    for position, row in enumerate(rows):
        if by_session and not row.session:
            raise DataError(
                f"--repeated-scans {settings.repeated_scans} needs a session for each map, and {row} has "
                f"none. Give {settings.stack_ids} the columns participant_id and session_id."
            )
        if is_selected(row, settings.participant_label, settings.session_label):
            positions[row if by_session else replace(row, session=None)].append(position)
    if not positions:
        raise SelectionError(f"No map in {settings.stack_ids} is of that --session-label.")
    repeated = [row for row, found in positions.items() if len(found) > 1]
    if repeated and settings.repeated_scans == "stop":
        raise UsageError(
            f"{settings.stack_ids} lists {some(repeated)} more than once. Correct the list, choose a "
            "--session-label, or add --repeated-scans average or sessions."
        )
    return dict(positions)


def _space(settings: Settings) -> str:
    first = settings.stack[0]
    known = [stated_space(first), settings.space or UNKNOWN_SPACE, named_template(first)]
    return next((space for space in known if space != UNKNOWN_SPACE), UNKNOWN_SPACE)
