"""What is computed from one block of features. Each function is one pass of ``FeatureMatrix.scan``."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pedecure.decomposition.arrays import Floats, Integers
from pedecure.decomposition.matrix import Block
from pedecure.errors import DataError

_EXACT_IN_FLOAT32 = 2**24


def centred(block: Block, standardize: bool) -> tuple[Floats, Floats]:
    """The block centred in double precision, with its means and scales as two rows."""
    # Subtracting a row first makes a constant feature exactly zero.
    with np.errstate(invalid="ignore"):
        values = np.subtract(block, block[0], dtype=np.float64, order="C")
        shift = values.mean(axis=0)
    if not np.isfinite(shift).all():
        raise DataError("The features hold NaN or infinite values. Leave out those features or participants.")
    values -= shift
    scale = np.ones_like(shift)
    if standardize:
        spread = np.sqrt(np.einsum("ij,ij->j", values, values) / (len(values) - 1))
        scale[spread > 0] = spread[spread > 0]
        values /= scale
    return values, np.stack([block[0] + shift, scale])


def centred_values(block: Block, _: slice, *, standardize: bool) -> tuple[int, Floats]:
    """Means, scales and the centred values, stacked."""
    values, moments = centred(block, standardize)
    return 0, np.concatenate([moments, values])


def inner_products(block: Block, _: slice, *, standardize: bool) -> tuple[Floats, Floats]:
    """XX' up to centring, with the means and scales."""
    if block.dtype == np.uint8 and not standardize:
        active, values = _active_rows(block)
        if int(values.max(initial=0)) ** 2 * block.shape[1] < _EXACT_IN_FLOAT32:
            exact = values.astype(np.float32)
            products = np.zeros((len(block), len(block)))
            products[np.ix_(active, active)] = exact @ exact.T
            means = values.sum(axis=0, dtype=np.uint32) / len(block)
            return products, np.stack([means, np.ones_like(means)])
    values, moments = centred(block, standardize)
    return values @ values.T, moments


def scaling(block: Block, _: slice, *, standardize: bool, sample: Integers) -> tuple[Floats, Floats]:
    """The diagonal of XX' followed by a sample's own XX', in one vector, with the means and scales."""
    values, moments = centred(block, standardize)
    own = values[sample]
    return np.concatenate([np.vecdot(values, values), (own @ own.T).ravel()]), moments


def gram_times(
    block: Block, columns: slice, *, vectors: Floats, mean: Floats, scale: Floats
) -> tuple[Floats, Floats]:
    """V'XX', for vectors (c, n)."""
    values = block.astype(np.float64, order="C")
    values -= mean[columns]
    return (vectors @ values / scale[columns] ** 2) @ values.T, np.empty((0, block.shape[1]))


def weighted_sums(
    block: Block,
    columns: slice,
    *,
    weights: Floats,
    scale: Floats,
    summary: Callable[[Floats], Floats] | None,
) -> tuple[int, Floats]:
    """Sums of the scaled rows. Each row of ``weights`` adds up to zero, which centres the features."""
    if block.dtype == np.uint8:
        active, values = _active_rows(block)
        sums = weights[:, active] @ values.astype(np.float64)
    else:
        sums = weights @ np.subtract(block, block[0], dtype=np.float64)
    sums /= scale[columns]
    return 0, summary(sums) if summary else sums


def projected(
    block: Block, columns: slice, *, mean: Floats, scale: Floats, components: Floats
) -> tuple[Floats, Floats]:
    """The block's share of the scores."""
    return (block - mean[columns]) @ (components[:, columns] / scale[columns]).T, np.empty(
        (0, block.shape[1])
    )


def _active_rows(block: Block) -> tuple[Any, Block]:
    """The rows that are not all zero. In any one part of the brain, most people have no lesion."""
    active = np.flatnonzero(block.max(axis=1))
    return active, block[active]
