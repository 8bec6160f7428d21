"""The whole app as one Python function."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pedecure.cli.arguments import parse
from pedecure.cli.main import execute


def run(
    bids_dir: str | os.PathLike[str],
    output_dir: str | os.PathLike[str],
    analysis_level: str = "group",
    *,
    masker: Any = None,
    **options: Any,
) -> Path:
    """Run pedecure as the command line would, and return the output folder.

    Each keyword is an option with underscores for hyphens: ``outcome="diagnosis"``,
    ``nuisance=["age", "sex"]``, ``select={"label": "GM"}``, ``no_report=True``. A mistake raises a
    ``PedecureError``, whose ``exit_code`` is the command line's. Messages go to the ``pedecure`` logger.

    ``masker`` is a fitted ``NiftiMasker``, ``NiftiLabelsMasker``, ``NiftiMapsMasker`` or
    ``NiftiSpheresMasker``, in place of ``mask``, ``atlas`` and ``smoothing_fwhm``.
    """
    arguments = [argument for name, value in options.items() for argument in _arguments(name, value)]
    given = parse(arguments) | {
        "bids_dir": bids_dir,
        "output_dir": output_dir,
        "analysis_level": analysis_level,
    }
    if masker is not None:
        from pedecure.features.volumes.named_masker import NamedMasker

        given["masker"] = NamedMasker.of(masker)
    execute(given)
    return Path(output_dir)


def _arguments(name: str, value: Any) -> list[str]:
    if value is None or isinstance(value, bool):
        if name == "standardize" and value is not None:
            return [f"--standardize={'yes' if value else 'no'}"]
        return [f"--{name}"] if value else []
    if isinstance(value, Mapping):
        value = [f"{key}={'none' if item is None else item}" for key, item in value.items()]
    values = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return [f"--{name}={item}" for item in values]
