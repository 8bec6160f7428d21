"""What the sidecars say about the settings, the software and the meaning of each component."""

import platform
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pedecure import __version__
from pedecure.evaluation.analysis import Analysis
from pedecure.evaluation.correlations import component_names
from pedecure.outputs.formats import plain
from pedecure.outputs.study import Study
from pedecure.settings import Settings

# These change how a run goes, not what it finds.
_NEUTRAL_OPTIONS = (
    "output_dir",
    "indexed_files",  # paths, which name participants
    "bids_database_dir",
    "dry_run",
    "no_report",
    "overwrite",
    "nprocs",
    "mem_mb",
    "work_dir",
    "dask_scheduler",
    "verbose",
)
_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "nibabel", "nilearn", "formulaic")


@cache
def versions() -> dict[str, str]:
    return {"pedecure": __version__, "python": platform.python_version()} | {
        name: version(name) for name in _LIBRARIES
    }


def identity(settings: Settings) -> dict[str, Any]:
    """The options that make one analysis differ from another."""

    def resolved(value: Any) -> Any:
        if isinstance(value, tuple):
            return [resolved(item) for item in value]
        return value.resolve() if isinstance(value, Path) else value

    return plain(
        {name: resolved(value) for name, value in asdict(settings).items() if name not in _NEUTRAL_OPTIONS}
    )


def resolved_settings(study: Study, analysis: Analysis | None) -> dict[str, Any]:
    """The options with every default filled in.

    Files are named without folders and participants not at all.
    """

    def shareable(value: Any) -> Any:
        if isinstance(value, tuple):
            return [shareable(item) for item in value]
        return value.name if isinstance(value, Path) else value

    settings = {name: shareable(getattr(study.settings, name)) for name in identity(study.settings)}
    del settings["participant_label"]
    settings |= {"name": study.name, "standardize": "yes" if study.standardized else "no"}
    if analysis:
        settings |= {
            "n_components": len(analysis.fit.kinds),
            "folds": len(analysis.plan.training),
            "n_permutations": len(analysis.evidence.test.null) if analysis.evidence.test else 0,
        }
    return settings


def describe_fit(study: Study, analysis: Analysis) -> dict[str, Any]:
    """The keys that every sidecar and the model file carry."""
    direction = "none: the loading of greatest magnitude is positive"
    if analysis.fit.components.n_outcome:
        direction = analysis.plan.design.outcome[0].directions()[0]
    adjusted = analysis.fit.in_sample.columns[len(analysis.fit.kinds) :]
    directions = [words for term in analysis.plan.design.outcome for words in term.directions()]
    return {
        "Method": analysis.fit.method.name,
        "Tuning": analysis.fit.components.tuning or {"rule": "none"},
        "PositiveDirection": direction,
        "ComponentKinds": dict(
            zip(component_names(len(analysis.fit.kinds)), analysis.fit.kinds, strict=True)
        ),
        "AdjustedScores": dict(zip(adjusted, directions, strict=False)),
        "Standardized": study.standardized,
        "TrainingRows": len(study.rows),
        "Selection": dict(study.selection.entities) if study.selection else None,
        "Settings": resolved_settings(study, analysis),
        "Versions": versions(),
    }
