"""The whole app as one Python function."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pedecure.cli.arguments import parse
from pedecure.cli.main import execute

if TYPE_CHECKING:
    from bids import BIDSLayout


def run(
    bids_dir: "str | os.PathLike[str] | BIDSLayout",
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

    ``bids_dir`` may be a pybids ``BIDSLayout``, and then only the files that it has indexed are used.
    ``masker`` is a fitted ``NiftiMasker``, ``NiftiLabelsMasker``, ``NiftiMapsMasker`` or
    ``NiftiSpheresMasker``, in place of ``mask``, ``atlas`` and ``smoothing_fwhm``.
    """
    arguments = [argument for name, value in options.items() for argument in _arguments(name, value)]
    given = parse(arguments) | {
        "bids_dir": bids_dir,
        "output_dir": output_dir,
        "analysis_level": analysis_level,
    }
    if not isinstance(bids_dir, str | os.PathLike):
        from pedecure.dataset.index import files_of

        given |= {"bids_dir": str(bids_dir.root), "indexed_files": files_of(bids_dir)}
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
        value = [
            f"{key}={'none' if item is None else item}"
            for key, items in value.items()
            for item in _listed(items)
        ]
    return [f"--{name}={item}" for item in _listed(value)]


def _listed(value: Any) -> Iterable[Any]:
    return value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
