"""The outcome components in closed form, for many training sets, outcomes and penalties at once.

Symbols follow docs/method.md. A component is held as coefficients e on the design, its direction being
F'De, so only m × m matrices are solved. Leading axes are s training sets and v versions of the outcome.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from pedecure.decomposition.arrays import Floats, Mask, nearest_rotation, ratio, trace, trace_of_product
from pedecure.decomposition.axes import Axes, leading_several, leading_single
from pedecure.decomposition.design import Columns, Design
from pedecure.decomposition.gram import Gram


class Candidate(NamedTuple):
    """A point on the path: the penalty λ, and beyond λ = ∞ the noise correction t."""

    penalty: float
    correction: float = 0.0


@dataclass(frozen=True)
class Solutions:
    """Unit ``coefficients`` (s, v, candidates, k, m), and which are ``valid`` (s, v, candidates)."""

    coefficients: Floats
    valid: Mask


class Fits:
    """The regression of every feature on the design, within each set of training rows (s, n)."""

    def __init__(self, gram: Gram, design: Design, masks: Mask) -> None:
        self.gram, self.design, self.masks, self.k = gram, design, masks, design.k
        self.coded = design.code(masks)
        self.coded.require_outcome()
        self.maps = self.coded.columns.times(gram.factor)  # F'D, whose rows have length r
        self.map_products = self.maps.products()  # D'KD, (s, v, m, m)
        self.inverse = np.linalg.inv(self.coded.products)  # H = (D'D)⁻¹, (s, v, m, m)

    @cached_property
    def map_scores(self) -> Columns:
        """KD for every participant, about the training mean."""
        return self.maps.times(self.gram.factor.T).centred(self.masks)

    @cached_property
    def score_products(self) -> Floats:
        """D'K²D on the training rows."""
        return self.map_scores.weighted(self.masks).products()

    def solve(self, candidates: Sequence[Candidate]) -> Solutions:
        """Solve for these candidates, of which those with a finite penalty come first."""
        penalties = np.array([penalty for penalty, _ in candidates if penalty < np.inf])
        corrections = np.array([correction for penalty, correction in candidates if penalty == np.inf])
        parts = [self._penalized(penalties)] if len(penalties) else []
        parts += [self._corrected(corrections)] if len(corrections) else []
        coefficients = np.concatenate([part.coefficients for part in parts], axis=2)
        # From coefficients on the weighted maps to coefficients on F'D, one row for each component.
        flat = coefficients.reshape(*coefficients.shape[:2], -1, self.design.m) @ self._weighting
        # Give each unit length, and the sign with which it rises with the first outcome column.
        covariances = flat @ self.map_products
        length = np.sqrt(np.maximum((covariances * flat).sum(axis=-1, keepdims=True), 0))
        flat = ratio(np.where(covariances[..., :1] < 0, -flat, flat), length)
        return Solutions(
            flat.reshape(coefficients.shape), np.concatenate([part.valid for part in parts], axis=2)
        )

    def orientation(self, coefficients: Floats) -> Floats:
        """The rotation (s, v, candidates, k, k) from the outcome's columns to the components."""
        return nearest_rotation(coefficients @ self.map_products[:, :, None, :, : self.k])

    def chance_of_outcome_maps(self) -> Floats:
        """Roughly how often noise alone gives outcome maps as long as these, (s, v, k).

        Entry j sets their j strongest axes aside.
        """
        k = self.k
        level, inverse_dimension, estimable = (values[..., None] for values in self._noise())
        overlaps = (self.inverse @ self.map_products @ self.inverse)[..., :k, :k]
        whitening = np.linalg.inv(np.linalg.cholesky(self.inverse[..., :k, :k]))
        lengths = np.linalg.eigvalsh(whitening @ overlaps @ whitening.mT).cumsum(axis=-1)[..., ::-1] / level
        dimension = 1 / np.maximum(inverse_dimension, 1e-9)
        return np.where(estimable, chdtrc(np.arange(k, 0, -1) * dimension, lengths * dimension), 0.0)

    @cached_property
    def _weighting(self) -> Floats:
        """From D'X to the objective's maps: (Y'Y)B_Y above (A'A)B_A."""
        blocks = self.coded.products.copy()
        blocks[..., : self.k, self.k :] = blocks[..., self.k :, : self.k] = 0
        return blocks @ self.inverse

    @cached_property
    def _overlaps(self) -> Floats:
        """Inner products (s, v, m, m) of the weighted maps with each other: G in docs/method.md."""
        return self._weighting @ self.map_products @ self._weighting.mT

    @cached_property
    def _axes(self) -> Axes:
        return Axes(self._overlaps, self.k, self.gram.factor.shape[1])

    def _penalized(self, penalties: Floats) -> Solutions:
        axes = self._axes
        leading = leading_single if self.k == 1 else leading_several
        vectors = leading(axes.outcome, axes.nuisance_energy, axes.present, penalties)
        enough = axes.present.sum(axis=-1, keepdims=True) >= self.k
        return Solutions(vectors @ axes.basis[:, :, None], np.repeat(enough, len(penalties), axis=-1))

    def _corrected(self, corrections: Floats) -> Solutions:
        k, axes = self.k, self._axes
        valid = np.repeat(axes.present[..., :k].all(axis=-1, keepdims=True), len(corrections), axis=-1)
        slopes = np.repeat(axes.slopes[:, :, None], len(corrections), axis=2)
        if corrections.any():
            unbiased, estimable = self._unbiased_slopes()
            slopes += corrections[:, None, None] * (unbiased - axes.slopes)[:, :, None]
            valid &= estimable[..., None] | (corrections == 0)
        maps = np.concatenate([np.broadcast_to(np.eye(k), (*slopes.shape[:-1], k)), -slopes], axis=-1)
        if k > 1:
            _, rotation = np.linalg.eigh(maps @ self._overlaps[:, :, None] @ maps.mT)
            maps = rotation[..., ::-1].mT @ maps
        return Solutions(maps, valid)

    def _unbiased_slopes(self) -> tuple[Floats, Mask]:
        """Γ₁' (s, v, k, q): the outcome maps' slopes on the nuisance maps, less the share of noise."""
        k = self.k
        level, inverse_dimension, estimable = self._noise()
        # 1. The maps' overlaps G, and the part N that noise alone would give, in units of the noise level.
        observed = self._overlaps / level[..., None, None]  # (s, v, m, m)
        expected = self._weighting @ self.coded.products @ self._weighting.mT
        # 2. Axes U of the nuisance maps along which N is 1, so that each strength w is G over N.
        whitening = np.linalg.inv(np.linalg.cholesky(expected[..., k:, k:]))
        strengths, rotation = np.linalg.eigh(whitening @ observed[..., k:, k:] @ whitening.mT)
        axes = whitening.mT @ rotation  # (s, v, q, q)
        # 3. Divide by what exceeds the noise, g = w − 1, damped where g is no larger than its own error.
        excess = np.maximum(strengths - 1, 0)
        gain = ratio(excess, excess**2 + (2 + excess) * inverse_dimension[..., None])
        # 4. Regress the outcome maps on the nuisance maps, with the noise taken out of both.
        shared = (observed - expected)[..., :k, k:] @ axes  # (s, v, k, q)
        return (shared * gain[..., None, :]) @ axes.mT, estimable

    def _noise(self) -> tuple[Floats, Floats, Mask]:
        """Three arrays (s, v) that describe what the design leaves of the features.

        They are its variance summed over the features (the noise level), the inverse of its effective
        dimension ν, and whether there is enough of it to estimate those two.
        """
        # 1. The level, from the residuals' sum of squares tr(K_E).
        total = self.gram.spread(self.masks)[:, None]
        fitted = self.inverse @ self.map_products
        residual = total - trace(fitted)
        estimable = (residual > 1e-10 * total) & (self.coded.df >= 3)
        df = np.maximum(self.coded.df, 3)
        level = np.where(estimable, residual / df, 1.0)
        if sample := self.gram.noise_sample(self.design.m):
            return level, self._sampled_inverse_dimension(*sample), estimable
        # 2. The dimension, from how far tr(K_E²) exceeds what evenly spread noise would give.
        squares = self.gram.squared_spread(self.masks)[:, None]
        squares = (
            squares
            - 2 * trace_of_product(self.inverse, self.score_products)
            + trace_of_product(fitted, fitted)
        )
        return level, np.maximum(squares - residual**2 / df, 0) / (level**2 * (df - 1) * (df + 2)), estimable

    def _sampled_inverse_dimension(self, rows: np.ndarray, gram: Gram) -> Floats:
        """1/ν from a sample's residuals on the nuisance terms and as much of the outcome as varies there."""
        design = self.design.take(rows)
        coded = design.code(self.masks[:, rows])
        inverses = []
        for index, kept in enumerate(coded.masks):
            columns = coded.columns.dense(index)[:, kept].T
            values = gram.factor[kept] - gram.factor[kept].mean(axis=0)
            values -= columns @ np.linalg.solve(coded.products[index, 0], columns.T @ values)
            products, df = values @ values.T, max(coded.df[index, 0], 3)
            level = products.trace() / df
            excess = max(np.square(products).sum() - df * level**2, 0)
            inverses.append(ratio(excess, level**2 * (df - 1) * (df + 2)))
        return np.array(inverses)[:, None]
