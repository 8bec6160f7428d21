"""The methods as scikit-learn transformers."""

import logging
import warnings
from contextlib import nullcontext, suppress
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state, check_scalar
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from pedecure.decomposition.arrays import Floats
from pedecure.decomposition.design import Design
from pedecure.decomposition.folds import Split, assign_folds, splits_within, training_sets
from pedecure.decomposition.matrix import FeatureMatrix, MemoryMatrix
from pedecure.decomposition.methods import Acpca, Components, Method, Pca, Pedecure, Pls
from pedecure.decomposition.model import Adjustment, Projection, project, require_components
from pedecure.decomposition.reduction import FeatureGram, reduce_features
from pedecure.decomposition.terms import as_terms
from pedecure.errors import DataError, UsageError
from pedecure.resources import limited_threads

log = logging.getLogger(__name__)

_FEW_VALUES = 2**17


class _Decomposition(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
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


class PeDecURe(_Decomposition):
    """Penalized decomposition using residuals: components that track an outcome and not nuisance variables.

    Parameters
    ----------
    n_components : int, default=3
        One per outcome column is an outcome component. The rest are residual: they describe the variance
        that the variables leave, and carry no outcome signal.
    penalty : "auto", "cv", "published" or float, default="auto"
        ``"auto"`` is this package's whitened fit, in which numeric nuisance terms are splines, unless named
        as in ``"linear(age)"``. The others maximise the authors' objective: ``"cv"`` chooses its penalty and
        a noise correction from held-out scores, ``"published"`` is the R package's in-sample rule, and a
        number, up to ``inf``, is used as it is.
    correction : float, default=0
        The noise correction, from 0 to 1, with ``penalty=inf``. Together they refit what ``"cv"`` chose.
    standardize : bool, default=False
        Scale each feature to unit variance.
    cv : int, splitter or iterable of (train, test), default=10
        An int makes that many folds, balanced on the outcome, or fewer if a class is smaller.
    random_state : int, RandomState or None, default=0
        Seeds the folds.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Orthonormal loadings.
    mean_, scale_ : ndarray of shape (n_features,)
    n_outcome_components_ : int
    adjusted_components_ : ndarray of shape (n_outcome_columns, n_features)
        The unit loadings of ``adjusted_scores``.
    penalty_ : float or "auto"
    correction_ : float
    eigenvalues_ : ndarray of shape (n_components,)
        The objective at each component; with the penalty ``"auto"`` or ``inf``, its outcome part alone.
    tuning_path_ : dict of ndarray
        The ``criterion`` of each candidate, with its ``penalty`` and ``correction`` or, under ``"auto"``,
        its ``shrinkage`` and its ``share`` in the blend.
    """

    def __init__(
        self,
        n_components: int = 3,
        *,
        penalty: str | float = "auto",
        correction: float = 0.0,
        standardize: bool = False,
        cv: Any = 10,
        random_state: Any = 0,
    ) -> None:
        super().__init__(n_components, standardize=standardize)
        self.penalty = penalty
        self.correction = correction
        self.cv = cv
        self.random_state = random_state

    def adjusted_scores(self, X: Any, nuisance: Any = None) -> Floats:
        """Score participants, and take away the effect of their nuisance values.

        These scores keep what the outcome's pattern shares with a nuisance pattern, which ``transform`` has
        to give up. They come from the whitened fit, whatever the penalty.

        Parameters
        ----------
        X : array, data frame or Dask array of shape (n_samples, n_features)
        nuisance : array, data frame or dict with n_samples rows
            The terms that ``fit`` was given. A level that it never saw gets the training average.

        Returns
        -------
        ndarray of shape (n_samples, n_outcome_columns)
        """
        adjustment, terms = self._fitted_adjustment(), as_terms(nuisance, "nuisance")
        if len(terms) == len(adjustment.effects) and not hasattr(nuisance, "keys"):  # matched by position
            terms = tuple(replace(t, name=e.name) for t, e in zip(terms, adjustment.effects, strict=True))
        scores = adjustment.adjusted(adjustment.projection.scores(self._matrix(X, reset=False)), terms)
        for sentence in adjustment.unseen(terms):
            log.warning("%s", sentence)
        return scores

    @property
    def adjusted_components_(self) -> Floats:
        return self._fitted_adjustment().projection.components

    def _fitted_adjustment(self) -> Adjustment:
        check_is_fitted(self)
        if not self._adjustment:
            raise NotFittedError("Adjusted scores need cross-validation, for which the sample was too small.")
        return self._adjustment

    def _method(self) -> Method:
        return Pedecure.from_options(penalty=self.penalty, correction=self.correction)

    def _design(self, y: Any, nuisance: Any) -> Design:
        return Design.of(self._outcome(y), as_terms(nuisance, "nuisance"))

    def _splits(self, design: Design, y: Any, groups: Any) -> list[Split]:
        rows = np.arange(design.n)
        check_consistent_length(rows, groups)
        if not isinstance(self.cv, Integral):
            pairs = self.cv.split(rows[:, None], y, groups) if hasattr(self.cv, "split") else self.cv
            splits = [Split(np.isin(rows, rows[train]), rows[test]) for train, test in pairs]
            if not splits or any(split.train[split.test].any() for split in splits):
                raise DataError(
                    "cv must give splits, each of which tests only rows that it does not train on."
                )
            return splits
        count = check_scalar(self.cv, "cv", Integral, min_val=2)
        seed = self.random_state
        seed = seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)
        codes = None if groups is None else pd.factorize(np.asarray(groups).ravel())[0]
        if codes is not None and codes.min() < 0:
            raise DataError("groups holds missing values. Give each such participant a group of their own.")
        folds = assign_folds(design, count, codes, np.random.default_rng(int(seed)))
        return splits_within(np.ones((1, design.n), dtype=bool), folds)

    def _keep(self, components: Components, gram: FeatureGram, design: Design) -> None:
        self.n_outcome_components_ = components.n_outcome
        self.penalty_, self.correction_ = components.tuning["penalty"], components.tuning["correction"]
        self.tuning_path_ = components.path

        k, products = design.k, design.columns @ design.columns.T
        slopes = np.linalg.solve(products, design.columns @ (gram.factor @ components.directions.T))
        self.eigenvalues_ = np.square(products[:k, :k] @ slopes[:k]).sum(axis=0)
        if self.penalty_ not in ("auto", np.inf):
            self.eigenvalues_ -= self.penalty_ * np.square(products[k:, k:] @ slopes[k:]).sum(axis=0)


class PCA(_Decomposition):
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


class PLS(_Decomposition):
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


class ACPCA(_Decomposition):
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


def _adjustment(method: Method, gram: FeatureGram, design: Design, splits: list[Split]) -> Adjustment | None:
    """The adjusted scores of another method than the one that found the components."""
    everyone = np.ones((1, design.n), dtype=bool)
    gram = gram.for_whitening(design, training_sets(everyone, splits))
    (fit,) = method.fit(gram, design, everyone, splits, design.k)
    return project(gram, [], fit.adjusted)[1]
