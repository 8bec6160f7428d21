"""The participant level: check each participant's files and, given a mask or atlas, store their features."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from pedecure.errors import DataError, MissingInputError, some
from pedecure.features.extraction import ScanReader, stored_rows_of
from pedecure.features.kinds import define_space, file_kind
from pedecure.features.options import refuse_idle_options
from pedecure.features.surfaces.reader import SurfaceReader
from pedecure.features.volumes.files import unreadable
from pedecure.features.volumes.reader import VolumeReader
from pedecure.outputs.folder import prepare_folder, write_whole, writing_to
from pedecure.outputs.model_file import load_model
from pedecure.progress import tracked
from pedecure.resources import in_threads
from pedecure.scan import FileKind, Scan, Selection
from pedecure.settings import Settings
from pedecure.storage.reading import Reading
from pedecure.storage.stored_rows import StoredRows, source_digest
from pedecure.storage.workplace import Workplace
from pedecure.workflow.cohort import enrol, preview_cohort
from pedecure.workflow.sources import FileSource

log = logging.getLogger(__name__)

Step = Callable[[Scan], Reading]
Fault = DataError | MissingInputError


def prepare_participants(settings: Settings) -> None:
    if settings.table or settings.stack:
        log.info("Group tables and stacks need no participant level. Run the group level.")
        return
    if settings.repeated_scans == "change":  # the group level takes the differences
        settings = replace(settings, repeated_scans="sessions")
    model = load_model(settings.apply, resample=settings.resample) if settings.apply else None
    if settings.dry_run:
        preview_cohort(settings, model)
        return
    source = FileSource(settings, model)
    enrol(source)
    selection = source.selection

    kind = file_kind(selection, settings)
    if kind in (FileKind.VOLUMES, FileKind.SURFACES) and not (model or settings.mask or settings.atlas):
        refuse_idle_options(kind, settings)
        step = _image_check(selection, settings) if kind is FileKind.VOLUMES else _surface_check(selection)
        result = (
            "With no --mask or --atlas nothing is stored, as the default mask depends on the whole sample."
        )
    else:
        step = reader = ScanReader(model.space) if model else _reader(selection, settings)
        result = "Nothing is stored, as the group level reads tables itself."
        if kind not in (FileKind.REGION_TABLES, FileKind.MATRICES):
            space = reader.space
            step = partial(_store, step, stored_rows_of(space, settings.output_dir, settings.resample))
            result = f"Stored {space.n_features:,} {space.unit} each in {settings.output_dir}."
    with writing_to(settings.output_dir):
        prepare_folder(settings.output_dir)
    _for_everyone(step, selection)
    log.info("All files passed the check. %s", result)


def _reader(selection: Selection, settings: Settings) -> ScanReader:
    # With no --work-dir nothing is resumed, so the key need not stand for the files.
    with Workplace("participant", settings.output_dir, mem_mb=settings.mem_mb) as workplace:
        return ScanReader(define_space(selection, settings, workplace).space, workplace.read_ahead)


def _image_check(selection: Selection, settings: Settings) -> Step:
    reader = VolumeReader.for_study(selection, settings)

    def check(scan: Scan) -> Reading:
        for path, *_ in scan.acquisitions:
            values = reader.on_grid(path)[0].flat
            reader.require_signal(values, path)
        return Reading(values)

    return check


def _surface_check(selection: Selection) -> Step:
    reader = SurfaceReader.for_study(selection)
    return lambda scan: Reading(np.concatenate([reader.read(files) for files in scan.acquisitions]))


def _store(read: Step, stored: StoredRows, scan: Scan) -> Reading:
    if reading := stored.load(scan):
        return reading
    try:
        source = source_digest(scan)
    except OSError as error:
        raise unreadable(error.filename, error) from error
    reading, path = read(scan), stored.path(scan)
    with writing_to(stored.folder):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, stored.content(reading, source))
    return reading


def _for_everyone(step: Step, selection: Selection) -> None:
    """One bad file does not stop the others' work, so that a single run names them all."""

    def attempt(scan: Scan) -> Reading | Fault:
        try:
            return step(scan)
        except (DataError, MissingInputError) as fault:
            return fault.with_traceback(None)

    scans, faults, empty = selection.scans, {}, []
    for scan, result in zip(scans, tracked(in_threads(attempt, scans), len(scans), "Reading"), strict=True):
        if not isinstance(result, Reading):
            faults[scan.row] = result
        elif result.failure:
            log.warning("The group level will exclude %s: %s.", scan.row, result.failure)
        elif not result.values.any():
            empty.append(scan.row)
    if empty and selection.entities["suffix"] not in ("mask", "roi"):
        log.warning("Every value of %s is zero, which is valid only for masks, such as lesions.", some(empty))
    if faults:
        first, *others = faults.values()
        for fault in others:
            log.warning("%s", fault)
        raise type(first)(f"{len(faults)} of {len(scans)} failed the check ({some(faults)}). {first}")
