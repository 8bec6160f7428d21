"""The studentised statistic, which keeps its meaning when spreads are unequal or rows are dependent."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import fdtrc

from pedecure.decomposition.arrays import Floats, Integers, ratio


def unit_sums(values: Floats, units: Integers | None) -> Floats:
    """Values (..., n) summed within each unit of dependent rows. Units are numbered from 0."""
    if units is None:
        return values
    sums: Floats
    if values.size <= 4 * len(units):
        sums = np.array([np.bincount(units, row) for row in values.reshape(-1, len(units))])
    else:
        sums = values.reshape(-1, len(units)) @ csr_array(
            (np.ones(len(units)), (np.arange(len(units)), units))
        )
    return sums.reshape(*values.shape[:-1], -1)


def studentised(scores: Floats, outcome: Floats, units: Integers | None) -> Floats:
    """T = Σ se / √Σ (se)² over the last axis, for residuals s of scores and e of the outcome."""
    products = unit_sums(scores * outcome, units)
    return ratio(products.sum(axis=-1), np.sqrt(np.vecdot(products, products)))


def independent_p(scores: Floats, columns: Floats, units: Integers | None, df: int) -> Floats:
    """Two-sided p-values (c,) for whether scores (c, n), which no fit has seen, go with columns (w, n).

    Both are residuals on a basis that left ``df`` degrees of freedom. This is Hotelling's test that their
    products have mean zero: with one column, a t test.
    """
    found = []
    for score in scores:
        products = unit_sums(score * columns, units)
        totals, count = products.sum(axis=1), products.shape[1]
        weights, _, width, _ = np.linalg.lstsq(products @ products.T, totals, rcond=1e-10)
        # Taking out the basis made the products' spread too small by the share of rows that it used.
        statistic = min(totals @ weights * df / len(score), count * (1 - 1e-12))
        spare = min(count, df) - width
        is_defined = width > 0 and spare > 0
        found.append(
            fdtrc(width, spare, spare / width * statistic / (count - statistic)) if is_defined else np.nan
        )
    return np.maximum(found, np.finfo(float).tiny)
