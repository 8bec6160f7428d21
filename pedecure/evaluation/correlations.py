"""Partial and marginal correlations of scores with variables."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from pedecure.decomposition.arrays import Floats
from pedecure.decomposition.design import Design
from pedecure.decomposition.partials import Regression
from pedecure.decomposition.terms import as_terms
from pedecure.errors import DataError


def partial_correlations(scores: Any, y: Any, nuisance: Any = None) -> pd.DataFrame:
    """Correlate each score with each variable, given all the other variables and on its own.

    Parameters
    ----------
    scores : array or data frame of shape (n_samples,) or (n_samples, n_components)
    y, nuisance : array, series, data frame or dict with n_samples rows
        Terms, as in ``PeDecURe.fit``.

    Returns
    -------
    DataFrame
        A row per component and variable: ``component``, ``variable``, ``n``, ``partial_r``, ``partial_p``,
        ``marginal_r`` and ``marginal_p``. A term of several columns gets its adjusted R, which has no
        sign, and an F test. Nuisance terms that largely predict each other also get a joint row,
        ``all nuisance``.

    Notes
    -----
    Every term is a straight line here, as in the authors' R package; the app's own tables allow for curves.

    The two-sided tests hold only for participants who took no part in the fit. On training scores they
    call pure noise significant, and pooled cross-validated scores are not independent either.
    """
    design = Design(as_terms(y, "y"), as_terms(nuisance, "nuisance"))
    design.check()
    values = np.asarray(scores, dtype=np.float64).reshape(len(scores), -1)
    if len(values) != design.n or not np.isfinite(values).all():
        raise DataError(f"scores must be finite and have a row for each of the {design.n} participants.")
    table = correlation_table(values, design)
    if isinstance(scores, pd.DataFrame):
        table["component"] = np.repeat(scores.columns, len(design.reported))
    return table


def component_names(count: int) -> list[str]:
    return [f"PC{number}" for number in range(1, count + 1)]


def adjusted_names(count: int) -> list[str]:
    return [f"ADJ{number}" for number in range(1, count + 1)]


def score_frame(components: Floats, adjusted: Floats) -> pd.DataFrame:
    """Columns of values for components (n, c) and adjusted scores (n, k), by name."""
    names = component_names(components.shape[1]) + adjusted_names(adjusted.shape[1])
    return pd.DataFrame(np.hstack([components, adjusted]), columns=names)


def correlation_table(scores: Floats, design: Design) -> pd.DataFrame:
    """``partial_correlations`` for scores (n, c) and a design that is ready."""
    joint = Regression.of_scores(design, scores.T)
    figures = []
    for term, columns in design.reported:
        alone = Regression.of_scores(Design((term,), ()), scores.T)
        figures.append([*_estimate(joint, columns), *_estimate(alone, slice(0, term.width))])
    table = pd.DataFrame(
        np.array(figures).transpose(2, 0, 1).reshape(-1, 4),
        columns=["partial_r", "partial_p", "marginal_r", "marginal_p"],
    )
    table.insert(0, "component", np.repeat(component_names(scores.shape[1]), len(design.reported)))
    table.insert(1, "variable", [term.name for term, _ in design.reported] * scores.shape[1])
    table.insert(2, "n", design.n)
    return table


def _estimate(regression: Regression, columns: slice) -> tuple[Floats, Floats]:
    """The correlation and its p-value. With one column, F is the square of t."""
    width, df = regression.width(columns), regression.df
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = np.divide(regression.explained(columns), width) / (regression.unexplained / df)
    return regression.r(columns), fdtrc(width, df, statistic)
