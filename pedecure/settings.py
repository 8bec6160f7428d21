"""Everything a run was asked to do, as one frozen object."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Settings:
    """The options of a run. Each field is the command-line option of the same name."""

    bids_dir: Path
    output_dir: Path
    analysis_level: Literal["participant", "group"] = "group"

    # Variables
    outcome: tuple[str, ...] = ()
    nuisance: tuple[str, ...] = ()
    outcome_levels: tuple[str, ...] = ()
    phenotypes: tuple[Path, ...] = ()
    id_column: tuple[str, ...] = ()
    na_values: tuple[str, ...] = ()
    where: str | None = None

    # Which files
    participant_label: tuple[str, ...] = ()
    session_label: tuple[str, ...] = ()
    select: tuple[str, ...] = ()
    bids_filter_file: Path | None = None
    space: str | None = None
    pattern: str | None = None
    repeated_scans: Literal["stop", "average", "sessions", "change"] = "stop"
    table: tuple[Path, ...] = ()
    stack: tuple[Path, ...] = ()
    stack_ids: Path | None = None
    bids_database_dir: Path | None = None
    indexed_files: frozenset[str] | None = None  # from Python only: the files of a BIDSLayout

    # Features
    measure: tuple[str, ...] = ()
    drop_features: tuple[str, ...] = ()
    keep_features: tuple[str, ...] = ()
    features_in: tuple[Path, ...] = ()
    keep_outliers: bool = False
    masker: str | None = None  # from Python only: a fitted nilearn masker, as a NamedMasker
    mask: Path | None = None
    min_coverage: float | None = None
    atlas: Path | None = None
    atlas_labels: Path | None = None
    region_summary: Literal["mean", "sum"] = "mean"
    allow_space_mismatch: bool = False
    connectivity: str | None = None
    smoothing_fwhm: float | None = None
    resample: bool = False
    standardize: Literal["auto", "yes", "no"] = "auto"

    # Model
    method: str = "pedecure"
    n_components: int | None = None
    penalty: str | float = "auto"
    correction: float = 0.0
    groups: str | None = None
    folds: int = 10
    random_seed: int = 0
    apply: Path | None = None

    # Inference
    n_permutations: int | None = None
    n_bootstraps: int | None = None
    permute_within: str | None = None
    tfce: bool = False
    label_atlas: Path | None = None
    mesh: tuple[Path, ...] = ()
    resampling_study: int = 0
    study_train_size: int | None = None
    study_test_size: int | None = None
    study_bias: float = 2.0

    # Outputs and resources
    name: str | None = None
    dry_run: bool = False
    no_report: bool = False
    overwrite: bool = False
    nprocs: int | None = None
    mem_mb: int | None = None
    work_dir: Path | None = None
    dask_scheduler: str | None = None
    verbose: int = 0
