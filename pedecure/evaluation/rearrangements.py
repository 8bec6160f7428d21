"""Random rearrangements of the outcome that keep blocks, and sets of dependent rows, intact."""

from math import lgamma, log

import numpy as np
import pandas as pd

from pedecure.decomposition.arrays import Floats, Integers
from pedecure.evaluation.plan import Plan
from pedecure.evaluation.statistic import unit_sums

_FEWEST_TO_EXCHANGE, _PEERS_IN_A_STRATUM = 10, 20


class Shuffler:
    """Called with values (k, n) and a generator, it returns one rearrangement of them.

    Independent rows swap places within their block, among those for whom the nuisance terms predict a similar
    outcome, since the outcome's spread tends to follow that prediction.

    A unit of dependent rows, such as a person's sessions,
    has two parts. Its mean swaps with those of other units of the same size and blocks, and also changes
    sign at random if there are few of those. Its deviations from that mean stay with it, and are reversed at
    random: for a pair of rows, that swaps them.
    """

    def __init__(self, plan: Plan) -> None:
        n = plan.design.n
        blocks = np.zeros(n, dtype=np.intp) if plan.blocks is None else plan.blocks
        self._has_units = plan.units is not None
        self._units = np.arange(n) if plan.units is None else plan.units
        self._sizes = np.bincount(self._units)
        self._varying = plan.units_that_vary
        kinds = blocks
        if self._has_units:
            in_order = np.lexsort((blocks, self._units))
            signatures = [part.tobytes() for part in np.split(blocks[in_order], np.cumsum(self._sizes)[:-1])]
            kinds = pd.factorize(np.array(signatures, dtype=object))[0]
        basis = plan.design.basis.columns
        predicted = unit_sums(basis @ (basis.T @ plan.design.columns[0]), plan.units) / self._sizes
        if {term.sources for term in plan.design.outcome} & {term.sources for term in plan.design.nuisance}:
            predicted[:] = 0  # the outcome is computed from a nuisance term, so strata would hold it fixed
        # Rounding keeps equal predictions tied, and so in one stratum.
        by_kind = pd.Series(predicted.round(8)).groupby(kinds)
        count = np.maximum(by_kind.transform("size") // _PEERS_IN_A_STRATUM, 1)
        strata = ((by_kind.rank() - 0.5) / by_kind.transform("size") * count).astype(int)
        self._peers = list(strata.groupby([kinds, strata], sort=False).indices.values())

    @property
    def log_count(self) -> float:
        """The logarithm of about how many different statistics the rearrangements can give."""
        flipped = [len(units) * self._is_flipped(units) for units in self._peers]
        # Changing every sign at once turns the scores too, and so changes nothing.
        between = sum(lgamma(len(units) + 1) for units in self._peers) + log(2) * (
            sum(flipped) - all(flipped)
        )
        return max(between, log(2) * (self._varying - 1))

    def _is_flipped(self, peers: Integers) -> bool:
        return self._has_units and len(peers) < _FEWEST_TO_EXCHANGE

    def flipped(self, values: Floats, random: np.random.Generator) -> Floats:
        """The values with each unit's sign changed at random, which keeps everyone's own spread."""
        return values * random.choice([-1, 1], len(self._sizes))[self._units]

    def __call__(self, values: Floats, random: np.random.Generator) -> Floats:
        means = unit_sums(values, self._units) / self._sizes if self._has_units else values
        moved = np.empty_like(means)
        for units in self._peers:
            moved[:, units] = means[:, random.permutation(units)]
            if self._is_flipped(units):
                moved[:, units] *= random.choice([-1, 1], len(units))
        if not self._has_units:
            return moved
        signs = random.choice([-1, 1], len(self._sizes))[self._units]
        return moved[:, self._units] + signs * (values - means[:, self._units])
