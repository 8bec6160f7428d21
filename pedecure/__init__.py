"""Brain patterns that track an outcome and not nuisance variables."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"
__all__ = [
    "PeDecURe",
    "PedecureError",
    "Results",
    "evaluate",
    "load_model",
    "load_results",
    "partial_correlations",
    "run",
]

if TYPE_CHECKING:
    from pedecure.cli.api import run
    from pedecure.decomposition.estimators import PeDecURe
    from pedecure.errors import PedecureError
    from pedecure.evaluation.correlations import partial_correlations
    from pedecure.outputs.model_file import load_model
    from pedecure.outputs.results import Results, load_results
    from pedecure.workflow.in_memory import evaluate

# Imported on first use, so that `pedecure --help` does not wait for NumPy.
_HOMES = {
    "PeDecURe": "decomposition.estimators",
    "PedecureError": "errors",
    "Results": "outputs.results",
    "evaluate": "workflow.in_memory",
    "load_model": "outputs.model_file",
    "load_results": "outputs.results",
    "partial_correlations": "evaluation.correlations",
    "run": "cli.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pedecure' has no attribute {name!r}")
    return getattr(import_module(f"pedecure.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
