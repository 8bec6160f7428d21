"""What makes a method a scikit-learn transformer."""

from contextlib import nullcontext, suppress
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from pedecure.decomposition.arrays import Floats
from pedecure.decomposition.design import Design
from pedecure.decomposition.folds import Split, training_sets
from pedecure.decomposition.matrix import FeatureMatrix, MemoryMatrix
from pedecure.decomposition.methods import Components, Method
from pedecure.decomposition.model import Adjustment, Projection, project, require_components
from pedecure.decomposition.reduction import FeatureGram, reduce_features
from pedecure.decomposition.terms import as_terms
from pedecure.errors import DataError, UsageError
from pedecure.resources import limited_threads

_FEW_VALUES = 2**17


class Decomposition(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """What the four estimators share: ``fit``, ``transform`` and the fitted attributes."""

    # A pipeline routes nuisance here without being asked to, since leaving it out would go unnoticed.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"nuisance": True}
    _uses_outcome: ClassVar[bool] = True

    def __init__(self, n_components: int = 3, *, standardize: bool = False) -> None:
        self.n_components = n_components
        self.standardize = standardize

    def fit(self, X: Any, y: Any = None, nuisance: Any = None, groups: Any = None) -> Self:
        """Find the components.

        Parameters
        ----------
        X : array, data frame or Dask array of shape (n_samples, n_features)
        y : array, series or data frame of shape (n_samples,) or (n_samples, n_outcomes)
            Numbers are numeric terms; text, booleans and categories are categorical, the first level
            being the reference. PCA and AC-PCA ignore it.
        nuisance : array, data frame or dict with n_samples rows, optional
            Coded like ``y``. A dict's value may be a term of several columns. PCA and PLS ignore it.
        groups : array of shape (n_samples,), optional
            Rows of one group stay in one fold while tuning.

        Returns
        -------
        self
        """
        check_scalar(self.n_components, "n_components", Integral, min_val=1)
        check_scalar(self.standardize, "standardize", (bool, np.bool_))
        method, matrix = self._method(), self._matrix(X, reset=True)
        design = self._design(y, nuisance)
        n, p = matrix.shape
        if design.terms:
            if design.n != n:
                raise DataError(
                    f"X has {n} rows but the variables have {design.n}. Give one row per participant."
                )
            design.check()
        everyone = np.ones((1, n), dtype=bool)
        splits = []
        if method.is_tuned_by_folds(design):
            splits = self._splits(design, y, groups)
        parts = training_sets(everyone, splits)

        # On small matrices, waking BLAS's threads costs more than they save.
        with limited_threads(1) if n * p < _FEW_VALUES else nullcontext():
            gram = reduce_features(matrix, self.standardize, design, parts, self.n_components, method.whitens)
            (components,) = method.fit(gram, design, everyone, splits, self.n_components)
            where = f"{n} samples of n_features={p}"
            require_components(self.n_components, len(components.directions), where)
            ((projection, components),), adjustment = project(gram, [components], components.adjusted)
            if method.adjusting and not adjustment:
                # A sample that is too small for folds still has the components of a fixed penalty.
                with suppress(DataError):
                    splits = splits or self._splits(design, y, groups)
                    adjustment = _adjustment(method.adjusting, gram, design, splits)
        self._adjustment = adjustment
        self.mean_, self.scale_, self.components_ = projection.mean, projection.scale, projection.components
        self._n_features_out = len(self.components_)
        self._keep(components, gram, design)
        return self

    def transform(self, X: Any) -> Floats:
        """Score participants. This needs neither their outcome nor their nuisance values.

        Parameters
        ----------
        X : array, data frame or Dask array of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        check_is_fitted(self)
        return Projection(self.mean_, self.scale_, self.components_).scores(self._matrix(X, reset=False))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self._uses_outcome
        return tags

    def _matrix(self, X: Any, reset: bool) -> FeatureMatrix:
        if hasattr(X, "dask") and hasattr(X, "rechunk"):
            from pedecure.decomposition.dask_matrix import DaskMatrix

            matrix = DaskMatrix.from_array(X)
            validate_data(self, matrix.array, reset=reset, skip_check_array=True)
            return matrix
        # Values keep their type and are checked block by block, so that a large X is never copied.
        fewest = 2 if reset else 1
        return MemoryMatrix(
            validate_data(self, X, reset=reset, ensure_all_finite=False, ensure_min_samples=fewest)
        )

    def _outcome(self, y: Any) -> Any:
        if y is None:
            raise UsageError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        return as_terms(y, "y")

    def _method(self) -> Method:
        raise NotImplementedError

    def _design(self, y: Any, nuisance: Any) -> Design:
        raise NotImplementedError

    def _splits(self, design: Design, y: Any, groups: Any) -> list[Split]:
        return []

    def _keep(self, components: Components, gram: FeatureGram, design: Design) -> None:
        """Store the fitted attributes that are this method's own."""


def _adjustment(method: Method, gram: FeatureGram, design: Design, splits: list[Split]) -> Adjustment | None:
    """The adjusted scores of another method than the one that found the components."""
    everyone = np.ones((1, design.n), dtype=bool)
    gram = gram.for_whitening(design, training_sets(everyone, splits))
    (fit,) = method.fit(gram, design, everyone, splits, design.k)
    return project(gram, [], fit.adjusted)[1]
