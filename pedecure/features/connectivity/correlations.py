"""Correlation matrices computed from fMRIPrep's BOLD series, denoised by one of nilearn's strategies."""

import math
import threading
import warnings
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pedecure.errors import DataError, MissingInputError, UsageError, suggestion
from pedecure.features.connectivity.bold import open_series, region_series, summary_series
from pedecure.features.connectivity.edges import EdgeSpace
from pedecure.features.space import Definition, SpaceState
from pedecure.features.volumes.atlases import define_regions
from pedecure.features.volumes.files import Volume
from pedecure.features.volumes.headers import Grid, Layout
from pedecure.features.volumes.orientation import require_known_sides
from pedecure.features.volumes.reader import VolumeReader, reoriented
from pedecure.features.volumes.regions import RegionSpace
from pedecure.features.volumes.soft_maps import MapSpace
from pedecure.features.volumes.spheres import SphereSpace
from pedecure.features.volumes.weighted import WeightedSpace
from pedecure.scan import Exclusion, Selection
from pedecure.settings import Settings
from pedecure.storage.reading import Reading

STRATEGIES = ("simple", "scrubbing", "compcor", "ica_aroma")
_FEWEST_DEGREES_OF_FREEDOM = 10
_warning_filters = threading.Lock()  # they are global


class _BoldSpace(EdgeSpace):
    """The correlations between an atlas's regions, as nilearn's ``ConnectivityMeasure`` estimates them."""

    has_units = False  # correlations that were computed here

    def __init__(
        self, reader: VolumeReader, nodes: Sequence[str], strategy: str, kept: NDArray[np.bool_] | None
    ) -> None:
        super().__init__(nodes, kept)
        self.reader, self.template, self.strategy = reader, reader.template, strategy

    @abstractmethod
    def _series(self, path: Path, layout: Layout) -> NDArray[np.float64]:
        """The raw series, as volumes by regions."""

    def read(self, files: Sequence[Path]) -> Reading:
        """``files`` are the series and its confounds. A region with no signal has NaN edges."""
        from nilearn.connectome import ConnectivityMeasure
        from nilearn.signal import clean

        layout = open_series(files[0])
        confounds, retained, mean_fd = _confounds(files, self.strategy, layout.frames)
        derived = {"mean_fd": mean_fd}
        if len(retained) - confounds.shape[1] < _FEWEST_DEGREES_OF_FREEDOM:
            failure = f"{len(retained)} usable volumes are too few for {confounds.shape[1]} confounds"
            return Reading(np.full(self.n_features, np.nan), derived, Exclusion(failure))
        series = self._series(files[0], layout)
        alive = np.ptp(series[retained], axis=0) > 0
        if alive.sum() < 2:
            raise DataError(f"{files[0]} has no signal in the atlas's regions. Check its registration.")
        cleaned = clean(
            series[:, alive],
            detrend=False,
            standardize="zscore_sample",
            confounds=confounds,
            sample_mask=retained,
        )
        matrix = np.full((len(alive), len(alive)), np.nan)
        matrix[np.ix_(alive, alive)] = ConnectivityMeasure(kind="correlation").fit_transform([cleaned])[0]
        return Reading(matrix[self.rows, self.columns], derived)


class CorrelationSpace(_BoldSpace):
    """Correlations between the mean series of an atlas's labels."""

    kind = "correlations"

    def __init__(
        self,
        reader: VolumeReader,
        labels: NDArray[np.int32],
        nodes: Sequence[str],
        strategy: str,
        kept: NDArray[np.bool_] | None = None,
    ) -> None:
        super().__init__(reader, nodes, strategy, kept)
        self.labels, self.ids = labels, np.unique(labels[labels != 0])

    def _series(self, path: Path, layout: Layout) -> NDArray[np.float64]:
        require_known_sides(layout.grid, self.reader.grid, path, self.reader.grid_source)
        return region_series(path, layout, self._labels_on(layout.grid, path), self.ids)

    def _labels_on(self, grid: Grid, path: Path) -> NDArray[Any]:
        labels = Volume(self.labels, self.reader.grid)
        if aligned := reoriented(labels, grid):
            return aligned.values
        if not self.reader.resample:
            raise DataError(
                f"The grids differ: {path} has {grid}, but {self.reader.grid_source} has {self.reader.grid}. "
                "If both are in one space, add --resample."
            )
        from nilearn.image import get_data, resample_img

        return np.asarray(get_data(resample_img(labels.image(), grid.affine, grid.shape, "nearest")))

    def state(self) -> SpaceState:
        meta = self.reader.meta() | {"nodes": list(self.nodes), "strategy": self.strategy}
        return SpaceState(meta, {"labels": self.labels, "kept": self.kept})

    @classmethod
    def from_state(cls, state: SpaceState, *, resample: bool = False) -> Self:
        labels, kept = state.arrays["labels"].astype(np.int32), state.arrays["kept"].astype(bool)
        reader = VolumeReader.from_state(state, labels.shape, resample)
        return cls(reader, labels, state.meta["nodes"], state.meta["strategy"], kept)


class WeightedCorrelationSpace(_BoldSpace):
    """Correlations between the series of ``regions``, which are probabilistic maps or spheres."""

    kind = "weighted correlations"

    def __init__(self, regions: WeightedSpace, strategy: str, kept: NDArray[np.bool_] | None = None) -> None:
        super().__init__(regions.reader, regions.names, strategy, kept)
        self.regions = regions

    def _series(self, path: Path, layout: Layout) -> NDArray[np.float64]:
        grid = layout.grid
        require_known_sides(grid, self.reader.grid, path, self.reader.grid_source)
        # Turning the voxels' numbers shows where each of the atlas's voxels lies in this file.
        numbers = np.arange(math.prod(grid.shape)).reshape(grid.shape, order="F")
        if not (aligned := reoriented(Volume(numbers, grid), self.reader.grid)):
            raise DataError(
                f"The grids differ: {path} has {grid}, but {self.reader.grid_source} has {self.reader.grid}. "
                "Maps and spheres need series on one grid, so resample them first or use an atlas of labels."
            )
        return summary_series(path, layout, aligned.flat[self.regions.positions], self.regions.summarise)

    def state(self) -> SpaceState:
        regions = self.regions.state()
        meta = {**regions.meta, "regions": self.regions.kind, "strategy": self.strategy}
        return SpaceState(meta, {**regions.arrays, "edges": self.kept})

    @classmethod
    def from_state(cls, state: SpaceState, *, resample: bool = False) -> Self:
        is_maps = state.meta["regions"] == MapSpace.kind
        regions = MapSpace.from_state(state) if is_maps else SphereSpace.from_state(state)
        return cls(regions, state.meta["strategy"], state.arrays["edges"].astype(bool))


def define_correlations(selection: Selection, settings: Settings) -> Definition:
    if settings.connectivity not in STRATEGIES:
        hint = suggestion(str(settings.connectivity), STRATEGIES)
        raise UsageError(f"--connectivity has no strategy '{settings.connectivity}'. {hint}")
    if not settings.atlas:
        raise UsageError("--connectivity needs an --atlas, whose regions it connects.")
    first = selection.scans[0].acquisitions[0][0]
    if settings.connectivity == "ica_aroma" and "smoothAROMAnonaggr" not in first.name:
        raise DataError(
            "--connectivity ica_aroma needs the *_desc-smoothAROMAnonaggr_bold.nii.gz series, and "
            f"{first.name} is not one. fMRIPrep dropped ICA-AROMA in version 23.1, and older versions wrote "
            "them only with --use-aroma. Choose another strategy, such as simple."
        )
    reader = VolumeReader(
        open_series(first).grid, selection.space, False, None, settings.resample, first.name
    )
    atlas = define_regions(reader, settings)
    regions = atlas.space
    if isinstance(regions, WeightedSpace):
        return replace(atlas, space=WeightedCorrelationSpace(regions, settings.connectivity))
    assert isinstance(regions, RegionSpace)
    return replace(
        atlas, space=CorrelationSpace(reader, regions.labels, regions.names, settings.connectivity)
    )


def _confounds(
    files: Sequence[Path], strategy: str, volumes: int
) -> tuple[pd.DataFrame, NDArray[Any], float]:
    """The regressors, the volumes that are retained, and the mean framewise displacement of all volumes."""
    from nilearn.interfaces.fmriprep import load_confounds_strategy

    if len(files) < 2:
        raise MissingInputError(
            f"{files[0]} has no *_desc-confounds_timeseries.tsv beside it. Copy it there."
        )
    try:
        with _warning_filters, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "All volumes were marked")  # such a scan is excluded by name
            confounds, retained = load_confounds_strategy(str(files[0]), denoise_strategy=strategy)
        motion = pd.read_csv(files[1], sep="\t", usecols=["framewise_displacement"], dtype=float)
    except (ValueError, LookupError, TypeError, OSError) as error:
        raise DataError(f"{files[1]} does not suit the strategy '{strategy}': {error}") from error
    if len(confounds) != volumes:
        raise DataError(f"{files[1]} has {len(confounds)} rows for the {volumes} volumes of {files[0].name}.")
    retained = np.arange(volumes) if retained is None else retained
    if not np.isfinite(confounds.iloc[retained].to_numpy(dtype=float)).all():
        raise DataError(f"{files[1]} has missing values in the confounds of the strategy '{strategy}'.")
    return confounds, retained, float(motion.mean().iloc[0])
