"""What is computed from one block of features. Each function is one pass of ``FeatureMatrix.scan``."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pedecure.decomposition.arrays import Floats, Integers
from pedecure.decomposition.matrix import Block, column_slices
from pedecure.errors import DataError

_EXACT_IN_FLOAT32 = 2**24
_TILE_VALUES, _FEWEST_TILE_ROWS = 2**15, 32
_ROWS_FOR_AN_ORIGIN = 16
_FEW_WEIGHTS = 32  # with more, arithmetic outweighs fetching the block


def centred(block: Block, standardize: bool) -> tuple[Floats, Floats]:
    """The block centred in double precision, with its means and scales as two rows."""
    # Subtracting a row first makes a constant feature exactly zero.
    with np.errstate(invalid="ignore"):
        values = np.subtract(block, block[0], dtype=np.float64, order="C")
        shift = values.mean(axis=0)
    _require_finite(shift)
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


def inner_products(block: Block, _: slice, *, standardize: bool, quick: bool) -> tuple[Floats, Floats]:
    """XX' up to centring, with the means and scales. If ``quick``, single-precision values stay so."""
    if quick and block.dtype == np.float32 and not standardize and (found := _in_single_precision(block)):
        return found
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


def _in_single_precision(block: Block) -> tuple[Floats, Floats] | None:
    """``inner_products`` in half the time, or None if the values' squares are out of that type's range."""
    with np.errstate(all="ignore"):
        # Any origin near the mean keeps the precision, since the sum over blocks is centred exactly.
        origin = block[:: max(len(block) // _ROWS_FOR_AN_ORIGIN, 1)].mean(axis=0, dtype=np.float64)
        origin = origin.astype(np.float32)
        values = block - origin
        products = values @ values.T
        shift = np.ones(len(block), np.float32) @ values
    if not 1e-25 < products.diagonal().max() < 1e35:
        return None
    means = origin + shift.astype(np.float64) / len(block)
    return products.astype(np.float64), np.stack([means, np.ones_like(means)])


def scaling(block: Block, _: slice, *, standardize: bool, sample: Integers) -> tuple[Floats, Floats]:
    """The diagonal of XX' followed by a sample's own XX', in one vector, with the means and scales."""
    n, first = len(block), block[0].astype(np.float64)
    shift, squares = np.zeros((2, block.shape[1]))
    with np.errstate(invalid="ignore"):
        for _, tile in _tiles(block, first):
            shift += np.ones(len(tile)) @ tile / n
            if standardize:
                squares += np.einsum("ij,ij->j", tile, tile)
    _require_finite(shift)
    spread = np.sqrt(np.maximum(squares - n * shift**2, 0) / (n - 1))
    mean, scale = first + shift, np.where(spread > 0, spread, 1)
    energy = [np.square(tile, out=tile) @ scale**-2 for _, tile in _tiles(block, mean)]
    sampled = (block[sample] - mean) / scale
    return np.concatenate([*energy, (sampled @ sampled.T).ravel()]), np.stack([mean, scale])


def gram_times(block: Block, columns: slice, *, vectors: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """XX'V (n, c), but for centring the result. Each of the ``vectors`` (c, n) adds up to zero."""
    sums = (
        sum(vectors[:, rows] @ tile for rows, tile in _tiles(block, None, len(vectors))) / scale[columns] ** 2
    )
    sums, products = np.ascontiguousarray(sums.T), np.empty(vectors.shape[::-1])
    for rows, tile in _tiles(block, None, len(vectors)):
        np.matmul(tile, sums, out=products[rows])
    return products, np.empty((0, block.shape[1]))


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
    elif len(weights) <= _FEW_WEIGHTS:
        sums = np.zeros((len(weights), block.shape[1]))
        for rows, tile in _tiles(block, block[0].astype(np.float64)):
            sums += weights[:, rows] @ tile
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


def _tiles(block: Block, origin: Floats | None = None, fewest: int = 0) -> Iterator[tuple[slice, Floats]]:
    """A few rows at a time, in double precision and less ``origin``, so that they stay in the cache."""
    for rows in column_slices(len(block), max(_TILE_VALUES // block.shape[1], _FEWEST_TILE_ROWS, fewest)):
        tile = block[rows].astype(np.float64, order="C")
        if origin is not None:
            tile -= origin
        yield rows, tile


def _require_finite(means: Floats) -> None:
    if not np.isfinite(means).all():
        raise DataError("The features hold NaN or infinite values. Leave out those features or participants.")


def _active_rows(block: Block) -> tuple[Any, Block]:
    """The rows that are not all zero. In any one part of the brain, most people have no lesion."""
    active = np.flatnonzero(block.max(axis=1))
    return active, block[active]
