"""The ways to find components. Nothing outside this package asks which one it has."""

from pedecure.decomposition.methods.base import Adjusted, Components, Method
from pedecure.decomposition.methods.baselines import Acpca, Pca, Pls
from pedecure.decomposition.methods.objective import Pedecure
from pedecure.decomposition.methods.regressed_ridge import RegressedRidge
from pedecure.decomposition.methods.whitened import Whitened

__all__ = [
    "METHODS",
    "Acpca",
    "Adjusted",
    "Components",
    "Method",
    "Pca",
    "Pedecure",
    "Pls",
    "RegressedRidge",
    "Whitened",
]

# By the name that --method takes.
METHODS: dict[str, type[Method]] = {method.name: method for method in (Pedecure, Pca, Pls, Acpca)}
