"""The objective's eigenproblem, in a basis that makes each further penalty nearly free."""

import numpy as np

from pedecure.decomposition.arrays import NEGLIGIBLE, Floats, Mask, ratio, trace


class Axes:
    """An orthonormal basis of the maps in which the penalty is diagonal.

    The first k axes span what the outcome maps have beyond the nuisance maps; the other q are the nuisance
    maps' principal axes. ``basis`` (m, m) gives each from the maps, ``outcome`` (k, m) the outcome maps on
    them, and ``slopes`` is Γ₀'. An axis is not ``present`` where the maps have too low a rank.
    """

    def __init__(self, overlaps: Floats, k: int, dimension: int) -> None:
        floor = NEGLIGIBLE * trace(overlaps)[..., None]
        # 1. The nuisance maps' principal axes, and the outcome maps' coordinates on them.
        energy, rotation = np.linalg.eigh(overlaps[..., k:, k:])
        has_nuisance = energy > floor
        nuisance_axes = rotation * ratio(1.0, np.sqrt(np.abs(energy)), has_nuisance)[..., None, :]
        shared = overlaps[..., :k, k:] @ nuisance_axes
        self.slopes = shared @ nuisance_axes.mT

        # 2. Axes for what is left of the outcome maps, as far as the features have room for them.
        distinct_energy, distinct_rotation = np.linalg.eigh(overlaps[..., :k, :k] - shared @ shared.mT)
        room = dimension - has_nuisance.sum(axis=-1, keepdims=True)
        has_distinct = (distinct_energy > floor) & (np.arange(k, 0, -1) <= room)
        distinct_length = np.sqrt(np.abs(distinct_energy)) * has_distinct
        distinct_axes = ratio(distinct_rotation, distinct_length[..., None, :]).mT

        # 3. Both kinds side by side, the outcome's first.
        self.present = np.concatenate([has_distinct, has_nuisance], axis=-1)
        self.nuisance_energy = np.concatenate(
            [np.zeros_like(distinct_energy), energy * has_nuisance], axis=-1
        )
        self.outcome = np.concatenate([distinct_rotation * distinct_length[..., None, :], shared], axis=-1)
        self.basis = np.zeros_like(overlaps)
        self.basis[..., :k, :k], self.basis[..., :k, k:] = distinct_axes, -distinct_axes @ self.slopes
        self.basis[..., k:, k:] = nuisance_axes.mT


def leading_single(outcome: Floats, energy: Floats, present: Mask, penalties: Floats) -> Floats:
    """The top eigenvector of aa' − λ diag(d), which is a / (μ + λd) at the root μ of Σ a² / (μ + λd) = 1."""
    present = present[:, :, None]
    outcome = ratio(outcome, size := np.linalg.norm(outcome, axis=-1, keepdims=True))
    # A weight of exactly zero would hide its axis from the root, although that axis may be the answer.
    outcome = np.where(present & (np.abs(outcome) < 1e-14), 1e-14, outcome)
    energy = ratio(energy[:, :, None], size**2)
    least = energy.min(axis=-1, keepdims=True, where=present, initial=np.finfo(float).max)
    poles = np.where(present, penalties[:, None] * np.where(present, energy - least, 0), 1.0)
    # The axes go first: NumPy sums over a short last axis slowly.
    weights, poles = (np.ascontiguousarray(np.moveaxis(part, -1, 0)) for part in (outcome**2, poles))
    root = np.maximum((weights - poles).max(axis=0), 1e-30)
    for _ in range(200):  # Newton's method on the reciprocal, which is concave, climbs to the root
        gaps = root + poles
        parts = weights / gaps
        total = parts.sum(axis=0)
        if total.max() < 1 + 1e-14:
            break
        root += np.maximum(total - 1, 0) * total / ((parts / gaps).sum(axis=0) + 1e-300)
    return (outcome / np.moveaxis(root + poles, 0, -1))[..., None, :]


def leading_several(outcome: Floats, energy: Floats, present: Mask, penalties: Floats) -> Floats:
    """The top k eigenvectors of a'a − λ diag(d), with absent axes pushed below all others."""
    diagonal = penalties[:, None] * energy[:, :, None]
    below = diagonal.max(axis=-1, keepdims=True) + np.square(outcome).sum(axis=(-2, -1))[..., None, None]
    diagonal = np.where(present[:, :, None], diagonal, 2 * below)
    objective = (outcome.mT @ outcome)[:, :, None] - diagonal[..., None] * np.eye(energy.shape[-1])
    return np.linalg.eigh(objective)[1][..., : -outcome.shape[-2] - 1 : -1].mT
