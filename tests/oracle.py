"""The method as its definition reads: dense p × p matrices, loops, and no code shared with the package."""

import numpy as np
import pandas as pd
import scipy.linalg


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
