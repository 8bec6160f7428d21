"""PeDecURe as a scikit-learn transformer."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from pedecure.decomposition.arrays import Floats
from pedecure.decomposition.design import Design
from pedecure.decomposition.folds import Split, assign_folds, splits_within
from pedecure.decomposition.methods import Components, Method, Pedecure
from pedecure.decomposition.model import Adjustment
from pedecure.decomposition.reduction import FeatureGram
from pedecure.decomposition.terms import as_terms
from pedecure.decomposition.transformer import Decomposition
from pedecure.errors import DataError

log = logging.getLogger(__name__)


class PeDecURe(Decomposition):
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
        adjustment = self._fitted_adjustment()
        names = [effect.name for effect in adjustment.effects]
        is_named = isinstance(nuisance, Mapping | pd.DataFrame)
        by_name = {str(name): values for name, values in nuisance.items()} if is_named else {}
        terms = as_terms(
            {name: by_name[name] for name in names if name in by_name} if is_named else nuisance, ""
        )
        if not is_named and len(terms) == len(names):  # arrays are matched by position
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
