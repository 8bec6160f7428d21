"""The features, the design and the folds that every evaluation shares."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from pedecure.decomposition.arrays import Integers, Mask
from pedecure.decomposition.design import Design
from pedecure.decomposition.folds import assign_folds, members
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
        design.check_beyond_curves()
        return cls(design, folds, groups, blocks, seed, people)

    @property
    def training(self) -> Mask:
        """The rows outside each fold, (folds, n)."""
        return ~members(self.folds)

    @cached_property
    def units(self) -> Integers | None:
        """Sets of dependent rows, numbered from 0: the groups or, if those are the blocks, people."""
        blocks = np.zeros(self.design.n) if self.blocks is None else self.blocks
        for units in (self.groups, self.people):
            if units is not None and pd.Series(units).groupby(blocks).nunique().max() > 1:
                return pd.factorize(units)[0]
        return None

    @property
    def units_are_groups(self) -> bool:
        return (
            self.units is not None
            and self.groups is not None
            and self.units.max() + 1 == len(set(self.groups))
        )

    @property
    def units_that_vary(self) -> int:
        """In how many units the outcome differs from row to row."""
        if self.units is None:
            return 0
        outcome = pd.DataFrame(np.hstack([term.columns for term in self.design.outcome]))
        return int((outcome.groupby(self.units).nunique().max(axis=1) > 1).sum())

    def random(self, purpose: str) -> np.random.Generator:
        """A stream of its own for each purpose, so that switching one step off changes no other."""
        return np.random.default_rng([self.seed, *purpose.encode()])

    def reduce(
        self, matrix: FeatureMatrix, standardize: bool, n_components: int, whitens: bool = True
    ) -> FeatureGram:
        return reduce_features(matrix, standardize, self.design, members(self.folds), n_components, whitens)
