"""The app's whole analysis, for features and variables that are already in memory."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from pedecure.dataset.phenotypes.levels import is_site_name
from pedecure.decomposition.arrays import Floats, Integers
from pedecure.decomposition.design import Design
from pedecure.decomposition.matrix import MemoryMatrix
from pedecure.decomposition.methods import METHODS
from pedecure.decomposition.terms import as_terms
from pedecure.errors import DataError, UsageError, some, suggestion
from pedecure.evaluation.analysis import Analysis, Request, analyse
from pedecure.evaluation.plan import Plan
from pedecure.outputs.evidence_tables import (
    describe_test,
    feature_vectors,
    fitted_tables,
    predictions_and_folds,
    site_scores,
)
from pedecure.outputs.results import Results
from pedecure.resources import available_cpus, limited_threads


def evaluate(
    X: Any,
    y: Any,
    nuisance: Any = None,
    groups: Any = None,
    *,
    sites: str | list[str] | None = None,
    method: str = "pedecure",
    penalty: str | float = "auto",
    standardize: bool = False,
    n_components: int | None = None,
    folds: int = 10,
    n_permutations: int | None = None,
    n_bootstraps: int | None = None,
    random_seed: int = 0,
) -> Results:
    """Fit, cross-validate and test, as the command line does once it has read and screened the features.

    Parameters
    ----------
    X : array or data frame of shape (n_samples, n_features)
        With no missing value. A data frame's index and columns label the results.
    y, nuisance : array, series, data frame or dict with n_samples rows
        Terms, as in ``PeDecURe.fit``. Rows are matched by position.
    groups : array of shape (n_samples,), optional
        Rows of one group, such as a family or one person's sessions, are dependent. They stay in one fold.
    sites : str or list of str, optional
        The nuisance terms that are sites, which get results with whole sites held out. By default, those
        that are named like a site or a scanner.
    standardize : bool, default=False
        Scale each feature to unit variance, as the command line does for regions and tables.
    method, penalty, n_components, folds, n_permutations, n_bootstraps, random_seed
        As the command line's options of the same names. A count of 0 turns its step off.

    Returns
    -------
    Results
    """
    _require_counts(folds=(folds, 3), random_seed=(random_seed, 0), n_components=(n_components, 1))
    _require_counts(n_permutations=(n_permutations, 0), n_bootstraps=(n_bootstraps, 0))
    if method not in METHODS:
        raise UsageError(f"There is no method '{method}'. {suggestion(method, METHODS)}")
    if y is None:
        raise UsageError("evaluate needs an outcome, y.")
    values = _features(X)
    design = Design.of(as_terms(y, "y"), as_terms(nuisance, "nuisance"))
    if design.n != len(values):
        raise DataError(f"X has {len(values)} rows but y has {design.n}. Give one row per participant.")
    design, site_names = _with_sites(design, sites)
    design.check()
    # Sites differ in variance as well as mean, so nobody is permuted into another site.
    strata = [np.asarray(term.codes) for term in design.nuisance if term.name in site_names]
    blocks = pd.factorize(pd.MultiIndex.from_arrays(strata))[0] if strata else None
    plan = Plan.make(design, folds, _group_codes(groups, design.n), blocks, random_seed)

    chosen = METHODS[method].from_options(**({} if penalty == "auto" else {"penalty": penalty}))
    request = Request(chosen, standardize, n_components, n_permutations, n_bootstraps, site_names)
    with limited_threads(available_cpus()):
        analysis = analyse(MemoryMatrix(values), plan, request, values.mean(axis=1, dtype=np.float64))
    labelled = isinstance(X, pd.DataFrame)
    return _results(analysis, *((X.index, X.columns) if labelled else map(pd.RangeIndex, values.shape)))


def _results(analysis: Analysis, rows: pd.Index, features: pd.Index) -> Results:
    scores = [analysis.evidence.scores.add_suffix("_heldout"), analysis.fit.in_sample.add_suffix("_insample")]
    vectors: dict[str, Mapping[str, Floats]] = {**feature_vectors(analysis)}
    if effects := analysis.maps.effects:
        vectors["effects"] = effects.table()
    tables = fitted_tables(analysis) | {
        suffix: pd.DataFrame(one, features) for suffix, one in vectors.items()
    }
    tables["scores"] = pd.concat(scores, axis=1).assign(**predictions_and_folds(analysis)).set_axis(rows)
    tables["sitescores"] = site_scores(analysis, pd.DataFrame({"row": list(rows)}))
    return Results.of(tables, describe_test(analysis.evidence))


def _features(X: Any) -> Floats:
    try:
        values = X.to_numpy(dtype=float, na_value=np.nan) if isinstance(X, pd.DataFrame) else np.asarray(X)
        values = values if values.dtype.kind in "fiu" else values.astype(float)
    except (ValueError, TypeError) as error:
        raise DataError(f"X must hold only numbers ({error}). Make a column of ids the index.") from error
    if values.ndim != 2 or not values.size:
        raise DataError(f"X has shape {values.shape}. Give a row per participant and a column per feature.")
    if len(bad := np.flatnonzero(~np.isfinite(values.sum(axis=1, dtype=np.float64)))):
        names = X.index[bad] if isinstance(X, pd.DataFrame) else bad
        raise DataError(
            f"X has NaN or infinite values in the rows {some(names)}. Fill them or leave them out."
        )
    return values


def _with_sites(design: Design, sites: str | list[str] | None) -> tuple[Design, list[str]]:
    """The design with its site terms as categories, even if they came as numeric codes, and their names."""
    by_name = {term.name: term for term in design.nuisance}
    if sites is None:
        names = [
            name for name, term in by_name.items() if is_site_name(name) and (term.levels or term.width == 1)
        ]
    else:
        names = [sites] if isinstance(sites, str) else list(sites)
    for name in names:
        if name not in by_name:
            raise UsageError(f"sites names '{name}', which is no nuisance term. Add it to nuisance.")
        if not by_name[name].levels:
            (by_name[name],) = as_terms({name: [f"{code:.12g}" for code in by_name[name].columns[:, 0]]}, "")
    return replace(design, nuisance=tuple(by_name.get(term.name, term) for term in design.nuisance)), names


def _group_codes(groups: Any, n: int) -> Integers | None:
    if groups is None:
        return None
    codes = pd.factorize(np.asarray(groups).ravel())[0]
    if len(codes) != n or codes.min() < 0:
        raise DataError(f"groups needs a value for each of the {n} rows. Give a lone person their own group.")
    return codes


def _require_counts(**counts: tuple[int | None, int]) -> None:
    """Each is given with its least value."""
    for name, (count, least) in counts.items():
        if count is not None and not (isinstance(count, Integral) and count >= least):
            raise UsageError(f"{name} must be a whole number of at least {least}, not {count!r}.")
