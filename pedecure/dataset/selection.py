"""Choose the files of each participant."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from pedecure.dataset.choice import choose_forms
from pedecure.dataset.filters import ABSENT, as_option, matches, requested_filters
from pedecure.dataset.index import unindexed
from pedecure.dataset.inventory import Inventory, list_dataset
from pedecure.dataset.links import require_targets
from pedecure.dataset.names import (
    IMAGE_FORMATS,
    Form,
    differing,
    format_of,
    part_keys,
    value_of,
    without,
)
from pedecure.dataset.patterns import list_pattern
from pedecure.dataset.repeats import Acquisition, File, acquisitions_of, rows_of
from pedecure.errors import DataError, MissingInputError, SelectionError, some
from pedecure.scan import (
    FORMATS,
    PLACEMENT,
    REPEATS,
    UNKNOWN_SPACE,
    Exclusion,
    RowId,
    Scan,
    Selection,
)
from pedecure.settings import Settings
from pedecure.tables import ids

log = logging.getLogger(__name__)


def select_scans(settings: Settings, *, fallback: Mapping[str, str] | None = None) -> Selection:
    """The scans that the settings ask for, found by their names alone.

    ``fallback`` is the ``entities`` of a model's training run, used when the settings select nothing.
    """
    filters = requested_filters(settings)
    if settings.select or settings.bids_filter_file or settings.pattern:
        fallback = None
    pattern = settings.pattern or (fallback or {}).get("pattern")
    inventory = _inventory(settings, pattern)
    forms = choose_forms(inventory, filters, settings, fallback)

    files: dict[str, list[File]] = defaultdict(list)
    absent, outside = unindexed(inventory, forms, settings), set()
    for form in forms:
        for who, path in inventory.files[form]:
            if path in absent:
                outside.add(_label(who))
            else:
                files[_label(who)].append((form, path))
    everyone = _participants(inventory, forms, settings.bids_dir)
    excluded = {
        row: Exclusion("not in the pybids index" if label in outside else "no matching file")
        for label, row in everyone.items()
        if label not in files
    }
    parts = {_part(form) for form in forms}
    rows: dict[RowId, list[Acquisition]] = {}
    for label in sorted(files):
        found = _as_in_training(files[label], fallback, settings) if fallback else files[label]
        if settings.session_label:  # the session's own files come before those with no session
            found = [file for file in found if value_of(file[0], "ses")] or found
        for row, acquisitions in rows_of(
            everyone[label], acquisitions_of(found), settings.repeated_scans
        ).items():
            if lacking := {part for files in acquisitions for part in parts - {_part(f) for f, _ in files}}:
                excluded[row] = Exclusion(f"no file for {some(sorted(lacking))}")
            else:
                rows[row] = acquisitions
    if not rows:
        raise SelectionError(f"Nobody has a whole set of files ({some(sorted(parts))}). Narrow --select.")

    chosen = [form for acquisitions in rows.values() for files in acquisitions for form, _ in files]
    entities = _shared_entities(chosen) | ({"pattern": pattern} if pattern else {})
    is_bold = entities["suffix"] == "bold" and format_of(chosen[0]) == "volume"
    companions = _confounds(inventory) if is_bold else {}
    scans = tuple(
        Scan(row, tuple(_paths(files, companions) for files in rows[row])) for row in sorted(rows, key=str)
    )
    require_targets(path for scan in scans for files in scan.acquisitions for path in files)
    _report(scans, chosen, settings)
    return Selection(scans, entities, _space(entities, settings), excluded)


def _label(spelling: str) -> str:
    row = ids.row_id(spelling)
    return row.participant.removeprefix("sub-") if row else ""


def _inventory(settings: Settings, pattern: str | None) -> Inventory:
    root = settings.bids_dir
    if not root.is_dir():
        raise MissingInputError(f"BIDS_DIR {root} is not a folder. In a container, check that it is mounted.")
    labels = {_label(label) for label in settings.participant_label}
    seen = set()

    def wanted(spelling: str) -> bool:
        seen.add(label := _label(spelling))
        return not labels or label in labels

    if pattern:
        inventory = list_pattern(root, pattern, wanted, settings.participant_label)
    else:
        inventory = list_dataset(root, wanted, [settings.output_dir, *filter(None, [settings.work_dir])])
    if unknown := sorted(labels - seen):
        here = f" It has {some(sorted(seen))}." if seen else ""
        raise SelectionError(f"--participant-label {some(unknown)}: no such participant in {root}.{here}")
    return inventory


def _participants(inventory: Inventory, forms: list[Form], root: Path) -> dict[str, RowId]:
    """Everyone in the nested datasets that the chosen files come from."""
    folders = {value_of(form, "folder") for form in forms}
    spellings = {who for folder in folders for who in inventory.folders[folder]}
    for form, files in inventory.files.items():
        if value_of(form, "folder") in folders:
            spellings.update(who for who, _ in files)
    rows = {spelling: ids.row_id(spelling) for spelling in sorted(spellings)}
    if nameless := [spelling for spelling, row in rows.items() if not row]:
        raise DataError(f"'{nameless[0]}' is no participant's id: it needs a letter or digit. Rename it.")
    ids.require_no_collision(filter(None, rows.values()), root)
    return {_label(spelling): replace(row, session=None) for spelling, row in rows.items() if row}


def _part(form: Form) -> str:
    return "_".join(f"{key}-{value}" for key, value in form if key in part_keys(form))


def _as_in_training(files: list[File], trained_on: Mapping[str, str], settings: Settings) -> list[File]:
    """Of a participant's repeated scans, those of the model's session, run and so on, if there are any."""
    for key in (*REPEATS, "extension"):
        if key == "ses" and (settings.session_label or settings.repeated_scans == "sessions"):
            continue
        if key in trained_on or (key in ("run", "acq", "rec", "dir") and settings.repeated_scans == "stop"):
            wanted = {key: (trained_on.get(key, ABSENT),)}
            files = [file for file in files if matches(file[0], wanted)] or files
    return files


def _shared_entities(chosen: list[Form]) -> dict[str, str]:
    forms = set(chosen)
    entities = {"suffix": ""} | dict(sorted(set.intersection(*map(set, forms))))
    entities["extension"] = Counter(dict(form)["extension"] for form in chosen).most_common(1)[0][0]
    if "atlas" in part_keys(chosen[0]):
        entities["atlas"] = ",".join(sorted({dict(form)["atlas"] for form in forms}))
    return entities


def _space(entities: Mapping[str, str], settings: Settings) -> str:
    """Only images lie in a space. Regions are compared by name, wherever they were measured."""
    space = entities.get("space") or settings.space
    if not space or FORMATS[entities["extension"]] not in IMAGE_FORMATS:
        return UNKNOWN_SPACE
    # Each cohort of a template, such as an age range, is a space of its own.
    return f"{space}+{entities['cohort']}" if "cohort" in entities and "+" not in space else space


def _run_of(form: Form, path: str) -> tuple[str, Form]:
    return path.partition("_task-")[0], without(form, *PLACEMENT, "desc", "suffix", "extension", "echo")


def _confounds(inventory: Inventory) -> dict[tuple[str, Form], str]:
    return {
        _run_of(form, path): path
        for form, files in inventory.files.items()
        if matches(form, {"desc": ("confounds",), "extension": (".tsv",)})
        for _, path in files
    }


def _paths(files: Acquisition, confounds: Mapping[tuple[str, Form], str]) -> tuple[Path, ...]:
    """A BOLD series is followed by its confounds, since its features depend on both."""
    companion = confounds.get(_run_of(*files[0])) if confounds else None
    return tuple(map(Path, [*(path for _, path in files), *filter(None, [companion])]))


def _report(scans: tuple[Scan, ...], chosen: Iterable[Form], settings: Settings) -> None:
    log.info("Selected files like %s.", ", ".join(path.name for path in scans[0].acquisitions[0]))
    if averaged := sum(len(scan.acquisitions) > 1 for scan in scans):
        log.info("%d of the %d rows average several scans.", averaged, len(scans))
    for key, values in differing(list(set(chosen))).items():
        if key in ("acq", "rec", "folder") or (key == "ses" and settings.repeated_scans == "stop"):
            log.warning(
                "The selected scans differ in %s (%s). To keep one, add %s.",
                key,
                some(values),
                as_option({key: (values[0],)}),
            )
