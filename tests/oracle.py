"""The method as its definition reads: dense p × p matrices, loops, and no code shared with the package."""

import numpy as np
import pandas as pd
import scipy.linalg
from scipy.interpolate import BSpline, CubicSpline


def code(variables):
    """Each column of a data frame as a list of unit-variance, orthogonal columns."""
    terms = []
    for _, values in pd.DataFrame(variables).items():
        if pd.api.types.is_numeric_dtype(values):
            columns = values.to_numpy(float)[:, None] - values.mean()
            terms.append(columns / columns.std(ddof=1))
        else:
            columns = pd.get_dummies(values).to_numpy(float)
            basis = scipy.linalg.orth(columns - columns.mean(axis=0), rcond=1e-9)
            if basis.shape[1] == 1:
                basis *= np.sign(basis[:, 0] @ columns[:, -1])
            terms.append(basis * np.sqrt(len(values) - 1))
    return terms


def regress(X, y, nuisance):
    X = X - X.mean(axis=0)
    Y, A = np.hstack(code(y)), np.hstack(code(nuisance))
    B = np.linalg.lstsq(np.hstack([Y, A]), X, rcond=None)[0]
    return X, Y, A, B[: Y.shape[1]], B[Y.shape[1] :]


def signed(vectors, X, Y):
    return vectors * np.sign(vectors @ X.T @ Y[:, 0])[:, None]


def penalized(X, y, nuisance, penalty):
    """Outcome components and eigenvalues."""
    X, Y, A, B_y, B_a = regress(X, y, nuisance)
    star, tilde = X - A @ B_a, X - Y @ B_y
    objective = star.T @ Y @ Y.T @ star - penalty * tilde.T @ A @ A.T @ tilde
    span = scipy.linalg.orth(np.vstack([B_y, B_a]).T, rcond=1e-9)
    values, vectors = np.linalg.eigh(span.T @ objective @ span)
    k = Y.shape[1]
    return signed((span @ vectors).T[::-1][:k], X, Y), values[::-1][:k]


def corrected(X, y, nuisance, t):
    X, Y, A, B_y, B_a = regress(X, y, nuisance)
    k, D, B = Y.shape[1], np.hstack([Y, A]), np.vstack([B_y, B_a])
    E, G = X - D @ B, B @ B.T
    K, df = E @ E.T, len(X) - D.shape[1] - 1
    s = np.trace(K) / df
    N = s * np.linalg.inv(D.T @ D)
    nu = s**2 * (df - 1) * (df + 2) / (np.trace(K @ K) - np.trace(K) ** 2 / df)
    w, U = scipy.linalg.eigh(G[k:, k:], N[k:, k:])
    g = np.maximum(w - 1, 0)
    gamma_1 = U @ np.diag(g / (g**2 + (2 + g) / nu)) @ U.T @ (G - N)[k:, :k]
    gamma = (1 - t) * np.linalg.solve(G[k:, k:], G[k:, :k]) + t * gamma_1
    return signed(np.linalg.svd(Y.T @ Y @ (B_y - gamma.T @ B_a), full_matrices=False)[2], X, Y)


def residual(X, y, nuisance, count):
    X, _, _, B_y, B_a = regress(X, y, nuisance)
    rest = scipy.linalg.null_space(np.vstack([B_y, B_a]), rcond=1e-9)
    vectors = (np.linalg.svd(X @ rest, full_matrices=False)[2] @ rest.T)[:count]
    return np.array([v * np.sign(v[np.abs(v).argmax()]) for v in vectors])


def partial(score, terms, index):
    """Signed partial r of a one-column term, or the adjusted partial R of a wider one."""
    others = np.hstack([np.ones((len(score), 1)), *terms[:index], *terms[index + 1 :]])

    def left(values, design):
        return values - design @ np.linalg.lstsq(design, values, rcond=None)[0]

    if terms[index].shape[1] == 1:
        return np.corrcoef(left(score, others), left(terms[index][:, 0], others))[0, 1]
    full = np.hstack([others, terms[index]])
    variances = [np.sum(left(score, d) ** 2) / (len(score) - d.shape[1]) for d in (full, others)]
    return np.sqrt(max(1 - variances[0] / variances[1], 0))


CANDIDATES = (
    [(0.0, 0.0)] + [(10**e, 0.0) for e in np.arange(-2, 2.1, 0.5)] + [(np.inf, t / 8) for t in range(9)]
)


def first_component(X, y, nuisance, penalty, t):
    return corrected(X, y, nuisance, t)[0] if penalty == np.inf else penalized(X, y, nuisance, penalty)[0][0]


def cv_criterion(X, y, nuisance, splits):
    tested = np.concatenate([test for _, test in splits])
    terms = code(y.iloc[tested]) + code(nuisance.iloc[tested])
    merits = []
    for candidate in CANDIDATES:
        scores = np.concatenate(
            [
                (X[test] - X[train].mean(axis=0))
                @ first_component(X[train], y.iloc[train], nuisance.iloc[train], *candidate)
                for train, test in splits
            ]
        )
        r = [partial(scores, terms, index) for index in range(len(terms))]
        merits.append(r[0] - np.linalg.norm(r[1:]))
    return np.array(merits)


def problem(seed, n, p, sites=3, classes=2):
    """Features with effects of a confounded outcome, age and site."""
    random = np.random.default_rng(seed)
    age, site = random.normal(60, 10, n), random.permutation(np.arange(n) % sites)
    risk = (age - 60) / 10 + random.normal(size=n)
    level = risk.argsort().argsort() * classes // n if classes else risk
    effects = np.column_stack([level, level**2 * (classes > 2), age / 10, site == 1])
    X = 5 + random.normal(size=(n, p)) * random.uniform(0.5, 2, p) + effects @ random.normal(size=(4, p)) / 2
    y = pd.Series([f"g{value}" for value in level] if classes else level, name="group")
    return X, y, pd.DataFrame({"age": age, "site": [f"s{value}" for value in site]})


def spline_basis(values):
    """A natural cubic spline of 4 degrees of freedom, from SciPy's interpolating splines."""
    knots = np.quantile(values, np.linspace(0.05, 0.95, 5))
    curves, inside = (
        CubicSpline(knots, np.eye(len(knots)), bc_type="natural"),
        np.clip(values, knots[0], knots[-1]),
    )
    return (curves(inside) + curves(inside, 1) * (np.asarray(values) - inside)[:, None])[:, 1:]


def curved(nuisance):
    """Each column of a data frame as columns: a spline for a number, and indicators for anything else."""
    return [
        spline_basis(values.to_numpy(float))
        if pd.api.types.is_numeric_dtype(values)
        else pd.get_dummies(values).to_numpy(float)[:, 1:]
        for _, values in nuisance.items()
    ]


def wide_basis(nuisance):
    """For one number followed by one category, in a sample that has room for their product."""
    number, category = curved(nuisance)
    if len(nuisance) >= 50:  # a cubic spline with the same five knots and no straight tails
        values = nuisance.iloc[:, 0].to_numpy(float)
        knots = np.r_[[values.min()] * 4, np.quantile(values, np.linspace(0.05, 0.95, 5)), [values.max()] * 4]
        number = BSpline.design_matrix(values, knots, 3).toarray()[:, 1:]
    return np.hstack([number, category, nuisance.iloc[:, [0]].to_numpy(float) * category])


def left_by(design, values):
    design = np.column_stack([np.ones(len(values)), design])
    return values - design @ np.linalg.lstsq(design, values, rcond=None)[0]


def studentised(scores, outcome, basis, units=None):
    products = pd.Series(left_by(basis, scores) * left_by(basis, outcome))
    products = products if units is None else products.groupby(units).sum()
    return products.sum() / np.sqrt(np.sum(products**2))


def whitened(X, y, A, folds, variance):
    """The weights of PC1 and ADJ1 as blended, and ADJ1's slopes on the columns A.

    ``variance`` is tr(K)/n of the whole sample.
    """
    n, y = len(y), (y - y.mean()) / y.std()
    Q = scipy.linalg.orth(A - A.mean(axis=0), rcond=1e-9) * np.sqrt(n)

    def decoders(rows, alpha):
        centred, D = (values[rows] - values[rows].mean(axis=0) for values in (X, np.column_stack([y, Q])))
        M = np.linalg.inv(centred @ centred.T + alpha * np.eye(len(D)))
        beta = np.linalg.pinv(D[:, 1:].T @ M @ D[:, 1:], 1e-10) @ D[:, 1:].T @ M @ D[:, 0]
        return centred.T @ M @ np.column_stack([D[:, 0] - D[:, 1:] @ beta, D[:, 1:]])

    candidates = {10: [], 0: []}
    for alpha in variance * np.array([100, 30, 10, 3, 1, 0.3, 0.1, 0.03]):
        Z = np.empty((n, 1 + Q.shape[1]))
        for fold in np.unique(folds):
            train = folds != fold
            Z[~train] = (X[~train] - X[train].mean(axis=0)) @ decoders(train, alpha)
        design = np.column_stack([np.ones(n), y, Q])
        slopes = np.linalg.lstsq(design, Z, rcond=None)[0]
        S, R = slopes[2:], np.cov((Z - design @ slopes).T, bias=True)
        L = S.T @ S
        for cost, found in candidates.items():
            c = np.r_[1, -np.linalg.solve(cost * L[1:, 1:] + R[1:, 1:], cost * L[1:, 0])]
            sigma = np.sqrt((slopes[1] @ c) ** 2 + c @ R @ c)
            found.append(
                (slopes[1] @ c / sigma, decoders(np.ones(n, bool), alpha) @ c / sigma, Q @ S @ c / sigma)
            )
    blends = []
    for found in candidates.values():
        r, weights, effects = map(np.array, zip(*found, strict=True))
        shares = np.exp(np.sqrt(n) * r) / np.exp(np.sqrt(n) * r).sum()
        blends.append((shares @ weights, shares @ effects))
    (component, _), (adjusted, effect) = blends
    return component, adjusted, np.linalg.lstsq(A - A.mean(axis=0), effect, rcond=1e-9)[0]
