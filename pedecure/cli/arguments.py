"""From arguments to settings, refusing options that cannot go together."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from pedecure.cli.parser import LEVELS, build_parser
from pedecure.errors import MissingInputError, UnknownLevelError, UsageError, flag, some
from pedecure.settings import Settings

_ACCEPTED_AND_UNUSED = ("skip_bids_validation", "notrack")
_IMAGE_OPTIONS = ("mask", "min_coverage", "smoothing_fwhm", "connectivity", "region_summary")
_STUDY_OPTIONS = ("study_train_size", "study_test_size", "study_bias")
_FIT_OPTIONS = ("method", "n_components", "penalty", "correction", "standardize", "folds", "resampling_study")
_CHOICE_OF_FEATURES = ("drop_features", "keep_features", "features_in")
_TRAINING_EVIDENCE = ("n_permutations", "n_bootstraps", "permute_within", "tfce", "label_atlas", "mesh")
# An option, those that it leaves no part to play, and why.
_CONFLICTS = (
    (
        "apply",
        (*_IMAGE_OPTIONS, *_FIT_OPTIONS, "atlas", "atlas_labels", "measure", *_CHOICE_OF_FEATURES),
        "the model fixes that",
    ),
    ("apply", _TRAINING_EVIDENCE, "that is evidence about a fit, and nothing is fitted"),
    (
        "table",
        (*_IMAGE_OPTIONS, "select", "bids_filter_file", "pattern", "resample", "dask_scheduler"),
        "no image is read",
    ),
    ("table", ("stack", "bids_database_dir"), "the tables hold the features"),
    (
        "stack",
        (
            "select",
            "bids_filter_file",
            "bids_database_dir",
            "pattern",
            "connectivity",
            "measure",
            "dask_scheduler",
        ),
        "the stack holds the features",
    ),
    (
        "masker",
        (*_IMAGE_OPTIONS, "measure", "atlas", "atlas_labels", "table", "apply"),
        "the masker decides what is read",
    ),
    ("pattern", ("bids_database_dir",), "pybids indexes only BIDS names"),
    ("dask_scheduler", ("work_dir",), "the cluster keeps the features"),
    ("atlas", ("min_coverage",), "that sets the default mask"),
)
_NEEDS = {
    **dict.fromkeys(("region_summary", "connectivity"), "atlas"),
    **dict.fromkeys(_STUDY_OPTIONS, "resampling_study"),
    "stack_ids": "stack",
}


def parse(arguments: Sequence[str]) -> dict[str, Any]:
    """The options that were given. Underscores in their names count as hyphens, as in fMRIPrep."""
    spelled = [
        re.sub(r"^--[\w-]+", lambda name: name[0].replace("_", "-"), argument) for argument in arguments
    ]
    parser = build_parser()
    given = vars(parser.parse_intermixed_args(spelled))
    return {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in given.items()
        if value is not None and name not in _ACCEPTED_AND_UNUSED
    }


def to_settings(given: dict[str, Any]) -> Settings:
    if "analysis_level" not in given:
        raise UsageError(
            "Give BIDS_DIR, OUTPUT_DIR and the level (group or participant) first, then the options. "
            "See pedecure --help."
        )
    if given["analysis_level"] not in LEVELS:
        raise UnknownLevelError(
            f"Unknown analysis level '{given['analysis_level']}'. Use group or participant."
        )
    folders = {name: Path(given[name]) for name in ("bids_dir", "output_dir")}
    labels = {name: _labels(name, given.get(name, ())) for name in ("participant_label", "session_label")}
    values: dict[str, Any] = given | folders | labels | {"analysis_level": LEVELS[given["analysis_level"]]}
    settings = Settings(**values)
    # Launchers pass defaults too, so only an option that changes something can conflict.
    changed = [name for name in given if getattr(settings, name) != getattr(Settings, name, None)]
    if settings.apply:  # turning off what is not done anyway asks for nothing
        changed = [name for name in changed if name not in _TRAINING_EVIDENCE or getattr(settings, name)]
    _refuse_conflicts(settings, changed)
    return settings


def require_inputs(settings: Settings) -> None:
    inputs = {name: value if isinstance(value, tuple) else (value,) for name, value in vars(settings).items()}
    for name, values in inputs.items():
        for path in values:
            if (
                isinstance(path, Path)
                and name not in ("output_dir", "work_dir", "bids_database_dir")
                and not path.exists()
                and not path.is_symlink()
            ):
                raise _missing(name, path)


def _missing(name: str, path: Path) -> MissingInputError:
    return MissingInputError(
        f"{'BIDS_DIR' if name == 'bids_dir' else flag(name)} {path} does not exist. Check the path; in a "
        "container, mount its folder (docker -v, apptainer -B) and give the path inside."
    )


def _labels(name: str, values: Sequence[str]) -> tuple[str, ...]:
    """The BIDS execution draft lets a file of labels stand for them."""
    labels = []
    for value in values:
        if not value.lower().endswith(".txt"):
            labels.append(value)
            continue
        if not (path := Path(value)).exists():
            raise _missing(name, path)
        lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
        if not (listed := [line.strip() for line in lines if line.strip()]):
            raise UsageError(f"{flag(name)} {path} lists no label. Write one a line.")
        labels += listed
    return tuple(labels)


def _refuse_conflicts(settings: Settings, changed: Collection[str]) -> None:
    for option, others, reason in _CONFLICTS:
        if option in changed and (clashing := [flag(other) for other in others if other in changed]):
            raise UsageError(f"{some(clashing)} cannot go with {flag(option)}: {reason}. Leave one out.")
    for option, needed in _NEEDS.items():
        if option in changed and needed not in changed:
            raise UsageError(f"{flag(option)} needs {flag(needed)}.")
    if (
        settings.analysis_level == "group"
        and not settings.outcome
        and (settings.nuisance or not settings.apply)
    ):
        raise UsageError("Name the outcome with --outcome, as in: --outcome diagnosis --nuisance age sex.")
    if settings.table and settings.atlas_labels and not (settings.atlas or settings.label_atlas):
        raise UsageError("--atlas-labels needs --atlas.")
    if settings.tfce and settings.n_permutations == 0:
        raise UsageError("--tfce is a permutation test, so it cannot go with --n-permutations 0.")
    terms = [*settings.outcome, *settings.nuisance]
    if repeated := sorted({term for term in terms if terms.count(term) > 1}):
        raise UsageError(
            f"{some(repeated)} is named more than once in --outcome and --nuisance. Name it once."
        )
