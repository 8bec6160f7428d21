"""Recognising a column that is a term under another name: a site's number, a dummy, age in months."""

from math import lgamma
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_FIRST_ROWS = 24  # enough to clear nearly every real feature, without a look at the other rows
_FEWEST_ROWS = 10
_CHANCE = 1e-4  # with which a shuffled column would follow the term as well
_SAME_QUANTITY = 0.9995  # the correlation of a quantity with itself, rounded or in other units


def recodes(values: NDArray[Any], term: pd.Series) -> NDArray[np.bool_]:
    """Which columns of ``values`` (n_rows, n_columns) follow from the term alone.

    Such a column has one value for each level of a categorical term. It rises or falls with a numeric one.
    """
    is_categorical = isinstance(term.dtype, pd.CategoricalDtype)
    codes = (term.cat.codes if is_categorical else term).to_numpy(dtype=float)
    order = np.argsort(codes, kind="stable")
    spread = order[:: max(1, len(order) // _FIRST_ROWS)]
    found = np.zeros(values.shape[1], dtype=bool)
    suspects = _follows(values[spread].astype(float), codes[spread], is_categorical)
    for column in np.flatnonzero(suspects):
        rows = order[np.isfinite(values[order, column])]
        cells = values[rows, column].astype(float)
        found[column] = (
            len(rows) >= _FEWEST_ROWS
            and _follows(cells[:, None], codes[rows], is_categorical)[0]
            and not _may_be_chance(cells, codes[rows], is_categorical)
        )
    return found


def _follows(values: NDArray[np.float64], codes: NDArray[np.float64], is_categorical: bool) -> NDArray[Any]:
    """For rows in the order of the term's ``codes``. A missing cell counts against nothing."""
    steps = np.diff(values, axis=0)
    is_function = ~(np.abs(steps[np.diff(codes) == 0]) > 0).any(axis=0)
    if is_categorical:
        return is_function
    is_monotone = ~(steps > 0).any(axis=0) | ~(steps < 0).any(axis=0)
    centred, term = values - values.mean(axis=0), codes - codes.mean()
    lengths = np.linalg.norm(centred, axis=0) * np.linalg.norm(term)
    return (is_function & is_monotone) | (np.abs(term @ centred) > _SAME_QUANTITY * lengths)


def _may_be_chance(cells: NDArray[np.float64], codes: NDArray[np.float64], is_categorical: bool) -> bool:
    """A column that is nearly constant, or a term with few repeats, follows by chance alone."""
    counts = np.unique(cells, return_counts=True)[1]
    # There are n! / (n1! n2! ...) ways to shuffle the column, of which two are monotone.
    log_shuffles = _log_arrangements(counts)
    # With categories, as many fit as there are ways to hand its values to the levels.
    log_fitting = len(np.unique(codes)) * np.log(len(counts)) if is_categorical else np.log(2)
    return bool(log_fitting - log_shuffles > np.log(_CHANCE))


def _log_arrangements(counts: NDArray[np.intp]) -> float:
    return lgamma(counts.sum() + 1) - sum(lgamma(count + 1) for count in counts)
