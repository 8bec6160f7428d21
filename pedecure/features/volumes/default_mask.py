"""Defining the voxel space: from a user's mask, or from a survey of the included participants' images."""

import logging
import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pedecure.errors import DataError
from pedecure.features.coverage import (
    coverage_rule,
    coverage_share,
    empty_mask_advice,
    is_background,
    well_covered,
)
from pedecure.features.space import Definition
from pedecure.features.volumes.overlays import load_mask
from pedecure.features.volumes.reader import VolumeReader, derived_figures, image_paths
from pedecure.features.volumes.voxels import VoxelSpace, file_positions
from pedecure.progress import tracked
from pedecure.scan import Selection
from pedecure.settings import Settings
from pedecure.storage.reading import Reading
from pedecure.storage.workplace import Workplace

log = logging.getLogger(__name__)

# Per voxel in file order: "cover", the sum or the count of non-zero values, and "missing", the count of NaN.
Tally = dict[str, NDArray[Any]]
Rows = dict[tuple[Path, ...], Reading]

_TISSUE_MEAN = 0.2
_BATCH, _PILOT = 16, 8


def define_voxels(selection: Selection, settings: Settings, workplace: Workplace) -> Definition:
    reader = VolumeReader.for_study(selection, settings)
    if settings.mask:
        return Definition(VoxelSpace(reader, load_mask(settings.mask, reader, settings.allow_space_mismatch)))

    paths = image_paths(selection)
    tissue = selection.entities.get("suffix") == "probseg" and not reader.lesions
    share = coverage_share(settings.min_coverage, reader.lesions, len(paths))
    if tissue:
        share = settings.min_coverage or _TISSUE_MEAN
    guess = _guess(reader, paths, tissue, share, workplace.spare_memory)
    tally, rows = _survey(reader, paths, tissue, guess, workplace)

    present = len(paths) - tally["missing"]
    covered = well_covered(tally["cover"], present, len(paths), share)
    background = is_background(present, len(paths))
    mask = covered.reshape(reader.grid.shape, order="F")
    rule = (
        f"a mean probability of at least {share:g}" if tissue else coverage_rule(share, len(paths), "images")
    )
    if not mask.any():
        for path in paths:  # name an empty image, if that is the cause
            reader.gather(path, np.arange(mask.size))
        raise DataError(f"No voxel has {rule}. {empty_mask_advice(reader.lesions)}")
    log.info("Default mask: %s voxels with %s.", f"{mask.sum():,}", rule)
    if background.any():
        log.info("%s voxels are NaN in at least half the images and are left out.", f"{background.sum():,}")

    if guess is not None and not (mask & ~guess).any():  # the surveyed rows hold the whole mask
        kept = np.flatnonzero(mask[guess])
        for files in list(rows):
            wide = rows.pop(files)  # one at a time, so that only one row is ever held twice
            values = wide.values if len(kept) == len(wide.values) else wide.values.take(kept)
            workplace.read_ahead[files] = reading = Reading(values, wide.derived)
            reader.require_signal(reading.values, files[0])
    return Definition(VoxelSpace(reader, mask), mask_rule=rule)


def _guess(
    reader: VolumeReader, paths: Sequence[Path], tissue: bool, share: float, memory: int
) -> NDArray[np.bool_] | None:
    """Voxels that very likely hold the mask. Keeping them during the survey saves inflating all twice."""
    if not memory or reader.lesions or reader.resample or reader.smoothing_fwhm:
        return None
    pilot = paths[:: max(len(paths) // _PILOT, 1)][:_PILOT]
    tally, _ = _tally(pilot, reader=reader, tissue=tissue, positions=None)
    cover = tally["cover"] + tally["missing"] * (tally["cover"] > 0)
    guess = (cover >= len(pilot) * share / 4).reshape(reader.grid.shape, order="F")
    if ((cover > 0) & (cover < len(pilot))).any() and not tissue:  # its edge varies, so allow a voxel more
        for axis in range(3):
            guess = guess | np.roll(guess, 1, axis) | np.roll(guess, -1, axis)
    return guess if 8 * len(paths) * guess.sum() <= memory else None


def _survey(
    reader: VolumeReader,
    paths: Sequence[Path],
    tissue: bool,
    guess: NDArray[np.bool_] | None,
    workplace: Workplace,
) -> tuple[Tally, Rows]:
    total = workplace.restore("survey") or _empty(reader, np.float64) | {"done": np.array(0)}
    starts = range(int(total["done"]), len(paths), _BATCH)
    function = partial(
        _tally, reader=reader, tissue=tissue, positions=None if guess is None else file_positions(guess)
    )
    results = workplace.map(function, [paths[start : start + _BATCH] for start in starts])
    rows: Rows = {}
    for start, (tally, batch_rows) in zip(
        starts, tracked(results, len(paths) - starts.start, "Finding the mask", _BATCH), strict=True
    ):
        for name, part in tally.items():
            if name == "cover" or part.any():
                total[name] += part
        total["done"] = np.array(start + _BATCH)
        rows |= batch_rows
        workplace.checkpoint("survey", total, force=start == starts[-1])
    return total, rows


def _tally(
    paths: Sequence[Path], *, reader: VolumeReader, tissue: bool, positions: NDArray[np.intp] | None
) -> tuple[Tally, Rows]:
    tally = _empty(reader, np.float64 if tissue else np.uint8, np.uint8)
    rows: Rows = {}
    for path in paths:
        volume, _ = reader.on_grid(path)
        values = volume.flat
        if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
            tally["missing"] += ~finite
            values = np.where(finite, values, 0)
        if tissue and (high := values.max()) > 1.5:  # in percent or in bytes, it would outweigh the others
            values = values / high
        tally["cover"] += values if tissue else (values != 0).view(np.uint8)
        if positions is not None:
            rows[path,] = Reading(volume.flat.take(positions), derived_figures(volume))
    return tally, rows


def _empty(reader: VolumeReader, cover_type: Any, missing_type: Any = np.int32) -> Tally:
    size = math.prod(reader.grid.shape)
    return {"cover": np.zeros(size, cover_type), "missing": np.zeros(size, missing_type)}
