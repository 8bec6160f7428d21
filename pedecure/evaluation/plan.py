"""The features, the design and the folds that every evaluation shares."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from pedecure.decomposition.arrays import Integers, Mask
from pedecure.decomposition.design import Design
from pedecure.decomposition.folds import assign_folds, design_by_part, members
from pedecure.decomposition.matrix import FeatureMatrix
from pedecure.decomposition.reduction import FeatureGram, reduce_features
from pedecure.errors import DataError

# One to score, one to tune on and one to fit.
FEWEST_FOLDS = 3


@dataclass(frozen=True)
class Plan:
    """Who is held out when. Rows of one of the ``groups`` are dependent; ``blocks`` bound permutations.

    ``people`` says whose each row is, if some have several. Each person lies within one group.
    """

    design: Design
    folds: Integers
    groups: Integers | None = None
    blocks: Integers | None = None
    seed: int = 0
    people: Integers | None = None

    @classmethod
    def make(
        cls,
        design: Design,
        n_folds: int = 10,
        groups: Integers | None = None,
        blocks: Integers | None = None,
        seed: int = 0,
        people: Integers | None = None,
    ) -> Self:
        """Assign the folds, refusing a design that nested cross-validation cannot fit."""
        design.check()
        folds = assign_folds(design, n_folds, groups, np.random.default_rng(seed), FEWEST_FOLDS)
        smallest = design.n - np.sort(np.bincount(folds))[-2:].sum()
        if smallest < design.k + len(design.nuisance) + 2:
            raise DataError(
                f"Too few participants: of {design.n}, nested cross-validation leaves {smallest} to fit "
                f"{len(design.terms)} terms. Add participants or use fewer terms."
            )
        return cls(design, folds, groups, blocks, seed, people)

    @property
    def training(self) -> Mask:
        """The rows outside each fold, (folds, n)."""
        return ~members(self.folds)

    @property
    def permuted_whole(self) -> Integers | None:
        """The sets of rows that permutations keep together: groups or, if those are the blocks, people."""
        blocks = np.zeros(self.design.n) if self.blocks is None else self.blocks
        for units in (self.groups, self.people):
            if units is not None and pd.Series(units).groupby(blocks).nunique().max() > 1:
                return units
        return None

    def random(self, purpose: str) -> np.random.Generator:
        """A stream of its own for each purpose, so that switching one step off changes no other."""
        return np.random.default_rng([self.seed, *purpose.encode()])

    def reduce(self, matrix: FeatureMatrix, standardize: bool, n_components: int) -> FeatureGram:
        needed = partial(design_by_part, self.design, members(self.folds))
        return reduce_features(matrix, standardize, self.design.columns.T, needed, n_components)
