"""Each feature's effect and its p-values, from the main test's nuisance basis and rearrangements."""

from dataclasses import dataclass

import numpy as np

from pedecure.decomposition.arrays import Floats, Integers, Mask
from pedecure.decomposition.matrix import FeatureMatrix
from pedecure.decomposition.terms import Term
from pedecure.errors import DataError
from pedecure.evaluation.featurewise.batches import Batches
from pedecure.evaluation.featurewise.covariates import Covariates
from pedecure.evaluation.featurewise.enhancement import Enhancement
from pedecure.evaluation.featurewise.nulls import Null, false_discovery_p, larger_p, share_of_maxima
from pedecure.evaluation.featurewise.stretch import Stretch
from pedecure.evaluation.featurewise.tiles import heights
from pedecure.evaluation.permutation import DEFAULT_PERMUTATIONS, LEVEL
from pedecure.evaluation.plan import Plan

_MAP_VALUES = 2**25  # held at a time for enhancement


@dataclass(frozen=True)
class Effects:
    """The regression of each of p features on the outcome and the nuisance basis.

    Attributes
    ----------
    columns : tuple of str
        Names for the outcome's k columns.
    slopes : (k, p) array
        In the feature's own units, for one unit of each outcome column.
    statistic : (p,) array
        The ordinary t or, for several columns, F.
    df : int
        Its residual degrees of freedom.
    within : bool
        Whether each block, group or person was also given its own mean.
    p, p_fdr, p_fwe : (p,) arrays
        Two-sided: uncorrected, and corrected for the false discovery rate and the family-wise error.
    n_permutations, n_flips : int
        How many times the residuals were shuffled, and how many times their signs were flipped.
    tfce, p_tfce : (p,) arrays or None
        The enhanced statistic, and its p-value corrected for the family-wise error.
    """

    columns: tuple[str, ...]
    slopes: Floats
    statistic: Floats
    df: int
    within: bool
    p: Floats
    p_fdr: Floats
    p_fwe: Floats
    n_permutations: int
    n_flips: int
    tfce: Floats | None = None
    p_tfce: Floats | None = None

    @property
    def signed(self) -> bool:
        return len(self.slopes) == 1

    @property
    def letter(self) -> str:
        """The statistic's name."""
        return "t" if self.signed else "F"

    @property
    def corrected(self) -> Floats:
        """The p-values that decide what is reported: those of enhancement, if it was asked for."""
        return self.p_fwe if self.p_tfce is None else self.p_tfce

    @property
    def surviving(self) -> Mask:
        return self.corrected <= LEVEL

    def table(self, features: Integers | slice = slice(None)) -> dict[str, Floats]:
        """The results for these features, by the names of the outputs' columns."""
        names = ["effect"] if self.signed else [f"effect_{name}" for name in self.columns]
        columns = dict(zip(names, self.slopes, strict=True))
        columns |= {self.letter: self.statistic, "p": self.p, "p_fdr": self.p_fdr, "p_fwe": self.p_fwe}
        if self.tfce is not None and self.p_tfce is not None:
            columns |= {"tfce": self.tfce, "p_tfce": self.p_tfce}
        return {name: values[features] for name, values in columns.items()}


def feature_effects(
    matrix: FeatureMatrix, plan: Plan, n_permutations: int | None, enhancement: Enhancement | None = None
) -> Effects:
    """Test every feature.

    Parameters
    ----------
    matrix : FeatureMatrix
        It is scanned in blocks, and never held whole.
    plan : Plan
        Gives the outcome, the nuisance basis, and which rows may change places.
    n_permutations : int or None
        How many shuffles. None takes the default.
    enhancement : Enhancement, optional
        Adds threshold-free cluster enhancement.

    Returns
    -------
    Effects
    """
    basis, count = Covariates(plan), n_permutations or DEFAULT_PERMUTATIONS

    # 1. What the nuisance terms leave of the outcome, (k, n).
    names, columns = zip(*(one for term in plan.design.outcome for one in _columns(term)), strict=True)
    outcome = np.array(columns, dtype=np.float64)
    scale = outcome.std(axis=1, keepdims=True)
    left = basis.residuals((outcome - outcome.mean(axis=1, keepdims=True)) / scale)
    k, df = len(left), basis.df - len(left)
    if df < 1 or np.linalg.matrix_rank(left, tol=1e-6) < k:
        raise DataError("The nuisance terms and blocks leave too little of the outcome. Use fewer.")

    # 2. Each feature's statistic, and what rearranging the outcome makes of it.
    batches, totals = Batches(plan, basis, left, count, matrix.shape[1]), []
    for batch in batches.draw("Permutations of each feature", 2 * count):
        found, results = matrix.scan(batch.test, "Testing each feature")
        totals.append(found)
    tested, lengths, correlations = results[0], results[1], results[2:]

    # 3. The ordinary regression, from each feature's correlations (k, p) with the orthonormal columns.
    orthonormal = batches.observed.columns[..., 0]
    slopes = np.linalg.solve(orthonormal @ left.T, correlations) * lengths / scale
    explained = np.square(correlations).sum(axis=0)
    f = explained / k / (np.maximum(1 - explained, np.finfo(float).eps) / df)
    statistic = heights(f, correlations) if k == 1 else f

    # 4. P-values. The histogram's bins must not put one above its corrected value.
    shuffled = Null.of_batches([one.shuffled for one in totals])
    flipped = Null.of_batches([one.flipped for one in totals])
    stretch = Stretch.estimate(orthonormal, found.energies, basis.residuals, batches.units.codes)
    for_flips = stretch.undone(tested)
    p_fwe = larger_p(
        share_of_maxima(shuffled.maxima, tested), share_of_maxima(flipped.maxima, for_flips), count
    )
    pooled = int(shuffled.counts.sum())
    p = larger_p(shuffled.share_of_values(tested), flipped.share_of_values(for_flips), pooled)
    p = np.minimum(p, p_fwe)

    tfce = p_tfce = None
    if enhancement:
        signed = heights(tested, correlations)
        tfce = np.copysign(enhancement(signed[None])[0], signed)
        p_tfce = _enhanced_p(np.abs(tfce), matrix, batches, enhancement, stretch)
    p_values = p, false_discovery_p(p), p_fwe
    return Effects(
        names, slopes, statistic, df, basis.within, *p_values, count, batches.n_flips, tfce, p_tfce
    )


def _enhanced_p(
    observed: Floats, matrix: FeatureMatrix, batches: Batches, enhancement: Enhancement, stretch: Stretch
) -> Floats:
    """Enhancement needs each rearrangement's whole map, so it takes a few of them at a time."""
    shuffled, flipped = [], []
    for batch in batches.draw("Cluster enhancement", _MAP_VALUES // matrix.shape[1]):
        maps = matrix.scan(batch.maps, "Mapping the permutations")[1]
        for row in range(batch.n_shuffles, len(maps)):
            maps[row] = stretch.of_heights(maps[row])
        maxima = enhancement.maxima(maps)
        shuffled.append(maxima[: batch.n_shuffles])
        flipped.append(maxima[batch.n_shuffles :])
        del maps
    shares = [share_of_maxima(np.hstack(maxima), observed) for maxima in (shuffled, flipped)]
    return larger_p(shares[0], shares[1], batches.count)


def _columns(term: Term) -> list[tuple[str, Floats]]:
    """A term's columns by name. Each level of a category is compared with the first."""
    if term.codes is not None and len(term.levels) == term.width + 1 > 2:
        levels = list(enumerate(term.levels))[1:]
        return [(f"{term.name}_{level}", 1.0 * (term.codes == code)) for code, level in levels]
    if term.width == 1:
        return [(term.name, term.columns[:, 0])]
    return [(f"{term.name}_{number}", column) for number, column in enumerate(term.columns.T, 1)]
