"""Directions of greatest variance, for residual components, PCA and AC-PCA."""

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import eigsh

from pedecure.decomposition.arrays import NEGLIGIBLE, Floats

_LARGEST_DIRECT = 300


def leading_axes(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    """The greatest eigenvalues of a symmetric matrix, descending, and their eigenvectors as rows."""
    size = len(matrix)
    count = min(count, size)
    if count == 0:
        return np.empty(0), np.empty((0, size))
    if size <= max(_LARGEST_DIRECT, 20 * count) or not matrix.any():
        values, vectors = eigh(matrix, subset_by_index=(size - count, size - 1), check_finite=False)
    else:
        start = np.random.default_rng(0).standard_normal(size)
        values, vectors = eigsh(matrix, count, which="LA", v0=start, tol=1e-12)
    return values[::-1], vectors.T[::-1]


def principal_axes(scatter: Floats, count: int, avoiding: Floats | None = None) -> Floats:
    """Up to ``count`` directions that have variance, orthogonal to the rows of ``avoiding``."""
    rounding = len(scatter) * np.finfo(float).eps * scatter.trace()
    span = np.empty((0, len(scatter)))
    if avoiding is not None:
        _, sizes, span = np.linalg.svd(avoiding, full_matrices=False)
        span = span[sizes**2 > NEGLIGIBLE * np.square(sizes).sum()]
        # (I − P) C (I − P) as one update of low rank.
        half = span @ scatter
        half -= half @ span.T @ span / 2
        scatter = scatter - np.concatenate([span, half]).T @ np.concatenate([half, span])
    variances, axes = leading_axes(scatter, min(count, len(scatter) - len(span)))
    axes = axes[variances > rounding]
    return axes - axes @ span.T @ span
