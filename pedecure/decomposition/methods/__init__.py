"""The ways to find components. Nothing outside this package asks which one it has."""

from pedecure.decomposition.methods.base import Components, Method
from pedecure.decomposition.methods.baselines import Acpca, Pca, Pls
from pedecure.decomposition.methods.objective import Pedecure

__all__ = ["METHODS", "Acpca", "Components", "Method", "Pca", "Pedecure", "Pls"]

# By the name that --method takes.
METHODS: dict[str, type[Method]] = {method.name: method for method in (Pedecure, Pca, Pls, Acpca)}
