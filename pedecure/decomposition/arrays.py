"""Array types, and linear algebra on stacks of small matrices."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.intp]
Mask = NDArray[np.bool_]

# A map with less than this share of all the maps' squared length is rounding error.
NEGLIGIBLE = 1e-12


def trace(matrices: Floats) -> Floats:
    return np.einsum("...ii->...", matrices)


def trace_of_product(left: Floats, right: Floats) -> Floats:
    return np.einsum("...ij,...ji->...", left, right)


def ratio(numerator: Floats | float, denominator: Floats, defined: Mask | None = None) -> Floats:
    """The quotient, and 0 where it is not ``defined`` (by default, where the denominator is not positive)."""
    defined = denominator > 0 if defined is None else defined
    return np.where(defined, numerator / np.where(defined, denominator, 1.0), 0.0)


def nearest_rotation(matrices: Floats) -> Floats:
    """The orthogonal matrix closest to each square matrix: the solution of the Procrustes problem."""
    if matrices.shape[-1] == 1:
        return np.where(matrices < 0, -1.0, 1.0)
    left, _, right = np.linalg.svd(matrices)
    return left @ right


def orthonormalizing(columns: Floats) -> Floats:
    """The matrix that turns columns (n, c) into orthonormal ones, as many as are independent."""
    scales = ratio(1.0, np.linalg.norm(columns, axis=0))
    _, sizes, axes = np.linalg.svd(np.linalg.qr(columns * scales, mode="r"), full_matrices=False)
    kept = sizes > 1e-7
    return scales[:, None] * axes[kept].T / sizes[kept]
