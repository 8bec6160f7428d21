"""The methods that PeDecURe is compared with, as scikit-learn transformers with the same ``fit``."""

import warnings
from typing import Any

from pedecure.decomposition.design import Design
from pedecure.decomposition.methods import Acpca, Components, Method, Pca, Pls
from pedecure.decomposition.reduction import FeatureGram
from pedecure.decomposition.terms import as_terms
from pedecure.decomposition.transformer import Decomposition

__all__ = ["ACPCA", "PCA", "PLS"]


class PCA(Decomposition):
    """Principal components, which look at neither the outcome nor the nuisance terms.

    Parameters
    ----------
    n_components : int, default=3
    standardize : bool, default=False
        Scale each feature to unit variance.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Orthonormal loadings.
    mean_, scale_ : ndarray of shape (n_features,)
    """

    _uses_outcome = False

    def _method(self) -> Method:
        return Pca()

    def _design(self, y: Any, nuisance: Any) -> Design:
        return Design((), ())


class PLS(Decomposition):
    """Partial least squares weights, on the outcome coded as in ``PeDecURe``.

    Parameters
    ----------
    n_components : int, default=3
    standardize : bool, default=False
        Scale each feature to unit variance.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        ``PLSRegression(scale=False).x_weights_.T``, up to sign.
    mean_, scale_ : ndarray of shape (n_features,)
    """

    def _method(self) -> Method:
        return Pls()

    def _design(self, y: Any, nuisance: Any) -> Design:
        return Design(self._outcome(y), ())


class ACPCA(Decomposition):
    """PCA adjusted for confounding (Lin et al. 2016): the top eigenvectors of X'(I − λAA')X.

    Parameters
    ----------
    n_components : int, default=3
    penalty : "published" or float, default="published"
        λ, or the least λ on a grid that cuts every component's association with the nuisance terms to 5%
        of PCA's.
    standardize : bool, default=False
        Scale each feature to unit variance.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Orthonormal loadings.
    mean_, scale_ : ndarray of shape (n_features,)
    penalty_ : float
        The λ that was used.
    """

    _uses_outcome = False

    def __init__(
        self, n_components: int = 3, *, penalty: str | float = "published", standardize: bool = False
    ) -> None:
        super().__init__(n_components, standardize=standardize)
        self.penalty = penalty

    def _method(self) -> Method:
        return Acpca(self.penalty)

    def _design(self, y: Any, nuisance: Any) -> Design:
        return Design((), as_terms(nuisance, "nuisance"))

    def _keep(self, components: Components, gram: FeatureGram, design: Design) -> None:
        self.penalty_ = components.tuning["penalty"]
        if not components.tuning.get("goal_reached", True):
            warnings.warn(
                f"No penalty on the grid met AC-PCA's goal; the greatest, {self.penalty_}, was used.",
                stacklevel=3,
            )
