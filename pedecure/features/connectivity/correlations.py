"""Correlation matrices computed from fMRIPrep's BOLD series, denoised by one of nilearn's strategies."""

import threading
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pedecure.errors import DataError, MissingInputError, UsageError, suggestion
from pedecure.features.atlas_labels import label_table_beside, region_names
from pedecure.features.connectivity.bold import open_series, region_series
from pedecure.features.connectivity.edges import EdgeSpace
from pedecure.features.space import Definition, SpaceState
from pedecure.features.volumes.files import Grid, Volume
from pedecure.features.volumes.overlays import load_atlas
from pedecure.features.volumes.reader import VolumeReader, reoriented
from pedecure.scan import Exclusion, Selection
from pedecure.settings import Settings
from pedecure.storage.reading import Reading

STRATEGIES = ("simple", "scrubbing", "compcor", "ica_aroma")
_FEWEST_DEGREES_OF_FREEDOM = 10
_warning_filters = threading.Lock()  # they are global


class CorrelationSpace(EdgeSpace):
    """The correlations between an atlas's regions, as nilearn's ``ConnectivityMeasure`` estimates them."""

    kind = "correlations"

    def __init__(
        self,
        reader: VolumeReader,
        labels: NDArray[np.int32],
        nodes: Sequence[str],
        strategy: str,
        kept: NDArray[np.bool_] | None = None,
    ) -> None:
        super().__init__(nodes, kept)
        self.reader, self.template, self.labels, self.strategy = reader, reader.template, labels, strategy
        self.ids = np.unique(labels[labels != 0])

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
        series = region_series(files[0], layout, self._labels_on(layout.grid, files[0]), self.ids)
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
    labels = load_atlas(settings.atlas, reader, settings.allow_space_mismatch)
    table = settings.atlas_labels or label_table_beside(settings.atlas)
    nodes = region_names(np.unique(labels[labels != 0]).tolist(), table)
    return Definition(CorrelationSpace(reader, labels, nodes, settings.connectivity))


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
