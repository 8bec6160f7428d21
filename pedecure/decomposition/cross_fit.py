"""Learning from cross-fitted scores how to combine the decoders: steps 2 to 5 of the whitened fit.

Shapes: a values of α, q nuisance columns, and c outcome columns, each of which is a problem of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from pedecure.decomposition.arrays import Floats, Integers, Mask, ratio
from pedecure.decomposition.folds import Split, by_training_set
from pedecure.decomposition.ridge import Ridge
from pedecure.errors import DataError

# λ: how much more a unit of nuisance in PC1 costs than a unit of noise.
LEAKAGE_COST = 10.0


@dataclass(frozen=True)
class Recipe:
    """How one training set makes its two scores from the decoders' scores z (outcome) and Z (nuisance).

    At each α the component is z − Z·``cancel``, and the adjusted score is z − Q·``slopes``. The first axis of
    ``signal`` and ``spread`` tells the two apart, in that order.
    """

    cancel: Floats  # γ, (a, q, c)
    slopes: Floats  # (a, q, c)
    signal: Floats  # the cross-fitted correlation with the outcome, (a, 2, c)
    spread: Floats  # σ, (a, 2, c)

    @classmethod
    def joined(cls, batches: Sequence[Self]) -> Self:
        """One recipe from those for batches of α."""
        return cls(*(np.concatenate([getattr(one, part.name) for one in batches]) for part in fields(cls)))

    def at(self, alphas: slice | Integers) -> Self:
        """The recipe for some of the values of α."""
        return type(self)(*(getattr(self, part.name)[alphas] for part in fields(self)))

    def shares(self, n: int) -> Floats:
        """Each α's share in the blend (a, 2, c). One that is a standard error worse counts 1/e as much."""
        shares = np.exp(np.sqrt(n) * (self.signal - self.signal.max(axis=0)))
        return shares / shares.sum(axis=0)

    def weights(self, n: int) -> Floats:
        """What each α's score is multiplied by (a, 2, c), so that the blend's spread is about 1."""
        return ratio(self.shares(n), self.spread)


def recipes(ridge: Ridge, masks: Mask, splits: Sequence[Split]) -> list[Recipe]:
    """A recipe for each training set (s, n), from the scores of the rows that its ``splits`` leave out."""
    nuisance, outcomes = np.split(ridge.targets, [ridge.q], axis=1)
    pools = [_Pool() for _ in masks]
    for train, uses in by_training_set(splits):
        outcome_scores, nuisance_scores, _ = ridge.leave_out(train)
        for split in uses:
            at = split.positions
            pools[split.parent].add(
                nuisance[split.test], outcomes[split.test], nuisance_scores[:, at], outcome_scores[:, at]
            )
    if (fewest := min(pool.count for pool in pools)) < ridge.q + 3:
        raise DataError(
            f"Too few participants: cross-validation scores {fewest}, and needs {ridge.q + 3} for these "
            "terms. Add participants, use fewer terms, or let cv test more rows."
        )
    return [_recipe(pool, ridge.q) for pool in pools]


class _Pool:
    """Sums of products over the cross-fitted rows, which is all that the regression needs of them."""

    def __init__(self) -> None:
        self.sums: list[Floats] = []
        self.count = 0

    def add(self, nuisance: Floats, y: Floats, nuisance_scores: Floats, z: Floats) -> None:
        # The columns that every outcome shares: [1 Q Z], (a, rows, 1 + 2q).
        q = nuisance.shape[1]
        shared = np.ones((*z.shape[:2], 1 + 2 * q))
        shared[..., 1 : 1 + q], shared[..., 1 + q :] = nuisance, nuisance_scores
        sums = [shared.mT @ shared, shared.mT @ y, shared.mT @ z]
        sums += [np.einsum("rc,rc->c", y, y), np.einsum("rc,arc->ac", y, z), np.einsum("arc,arc->ac", z, z)]
        for total, more in zip(self.sums, sums, strict=False):
            total += more
        self.sums = self.sums or sums
        self.count += len(y)

    def covariances(self) -> tuple[Floats, ...]:
        """Of [Q Z] with itself, with y and with z; then of y with y, y with z and z with z."""
        shared, with_y, with_z, yy, yz, zz = (total / self.count for total in self.sums)
        means, y_mean, z_mean = shared[:, 1:, :1], with_y[:, :1], with_z[:, :1]
        return (
            shared[:, 1:, 1:] - means * means.mT,
            with_y[:, 1:] - means * y_mean,
            with_z[:, 1:] - means * z_mean,
            yy - y_mean**2,
            yz[:, None] - y_mean * z_mean,
            zz[:, None] - z_mean**2,
        )


def _recipe(pool: _Pool, q: int) -> Recipe:
    # Each name is a covariance: of the nuisance Q, its decoders' scores Z, the outcome y and its score z.
    # Arrays are (a, q, q), (a, q, c) or (a, 1, c).
    shared, with_y, with_z, yy, yz, zz = pool.covariances()

    # 1. Make Q's columns orthonormal on these rows. That drops any level which they lack.
    variances, axes = np.linalg.eigh(shared[0, :q, :q])
    whitening = axes * ratio(1.0, np.sqrt(np.abs(variances)), variances > 1e-8)
    qZ, qy, qz = (whitening.T @ part for part in (shared[:, :q, q:], with_y[:, :q], with_z[:, :q]))

    # 2. Regress z and Z on y and Q: first their slopes on y given Q, then z's slopes on Q given y.
    explained = _dot(qy, qy)
    y_left = yy - explained
    y_left = np.where(y_left > 1e-10 * yy, y_left, 0)
    z_on_y, Z_on_y = ratio(yz - _dot(qy, qz), y_left), ratio(with_y[:, q:] - qZ.mT @ qy, y_left)
    z_on_q = qz - qy * z_on_y

    # 3. The residuals' covariance R. Z's own block is `noise` less a part along Z_on_y.
    leakage = qZ.mT @ qZ
    noise = shared[:, q:, q:] - leakage
    z_noise = zz - _dot(qz, qz) - y_left * z_on_y**2
    cross_noise = with_z[:, q:] - qZ.mT @ qz - y_left * Z_on_y * z_on_y

    # 4. γ = (λL + R)⁻¹λS'(z's slopes), where S = qZ − qy·Z_on_y' holds Z's slopes on Q and L = S'S.
    cancel = _solve_updated(
        LEAKAGE_COST * leakage + noise,
        Z_on_y,
        (LEAKAGE_COST * explained - y_left) / 2 * Z_on_y - LEAKAGE_COST * qZ.mT @ qy,
        LEAKAGE_COST * (qZ.mT @ z_on_q - Z_on_y * _dot(qy, z_on_q)),
    )

    # 5. Each score's slope on the outcome and its noise, were the outcome independent of the nuisance.
    lost = _dot(cancel, Z_on_y)
    component_noise = z_noise + _dot(cancel, noise @ cancel - 2 * cross_noise) - y_left * lost**2
    effect = np.concatenate([z_on_y - lost, z_on_y], axis=1) * np.sqrt(np.abs(yy))
    spread = np.sqrt(effect**2 + np.maximum(np.concatenate([component_noise, z_noise], axis=1), 0))
    return Recipe(cancel, whitening @ z_on_q, ratio(effect, spread), spread)


def _solve_updated(matrix: Floats, u: Floats, w: Floats, sides: Floats) -> Floats:
    """Solve (matrix + uw' + wu')x = side for each column of u, w and ``sides``.

    Woodbury's identity lets thousands of permuted outcomes share the one inverse.
    """
    # The small addition is for decoders that coincide, as when there are fewer features than terms.
    size = np.einsum("aii->a", matrix)[:, None, None] + 1e-200
    inverse = np.linalg.inv(matrix + 1e-11 * size * np.eye(matrix.shape[-1]))
    iu, iw, plain = inverse @ u, inverse @ w, inverse @ sides
    diagonal, uu, ww = 1 + _dot(w, iu), _dot(u, iu), _dot(w, iw)
    determinant, along_u, along_w = diagonal**2 - uu * ww, _dot(u, plain), _dot(w, plain)
    update = iu * (diagonal * along_w - ww * along_u) + iw * (diagonal * along_u - uu * along_w)
    return plain - ratio(update, determinant, determinant != 0)


def _dot(left: Floats, right: Floats) -> Floats:
    """Column by column: (a, q, c) twice gives (a, 1, c)."""
    return np.einsum("aqc,aqc->ac", left, right)[:, None]
