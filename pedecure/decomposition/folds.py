"""Seeded folds that are balanced on the outcome and keep groups whole."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pedecure.decomposition.arrays import Floats, Integers, Mask
from pedecure.decomposition.design import Design
from pedecure.errors import DataError

_RANK_BINS = 4


@dataclass(frozen=True)
class Split:
    """Rows to fit on and rows to score, which together tune the training set numbered ``parent``."""

    train: Mask
    test: Integers
    parent: int = 0

    @property
    def positions(self) -> Integers:
        """Where the rows to score stand among all those outside ``train``."""
        return np.searchsorted(np.flatnonzero(~self.train), self.test)


def assign_folds(
    design: Design, count: int, groups: Integers | None, random: np.random.Generator, fewest: int = 2
) -> Integers:
    """Each row's fold. There are fewer than ``count`` when a class has fewer members or groups."""
    values, are_classes = _strata(design)
    units = np.arange(design.n) if groups is None else groups
    classes = values.astype(np.intp) if are_classes else np.zeros(design.n, dtype=np.intp)
    sizes = np.bincount(np.unique(units * design.n + classes) % design.n)
    if (possible := sizes.min()) < fewest:
        term = design.outcome[0]
        rare = np.argmax(classes == sizes.argmin())
        level = f"{term.columns[rare, 0]:g}" if term.codes is None else term.levels[term.codes[rare]]
        raise DataError(
            f"Too few participants: cross-validation needs at least {fewest} "
            f"{'participants' if groups is None else 'groups'}"
            f"{' in each class of the outcome' if are_classes else ''}, and there are only {possible}"
            f"{f' where {term.name} is {level}' if are_classes else ''}. "
            "Add participants, or correct, leave out or merge the rare class."
        )
    count = min(count, possible)
    order = np.lexsort((random.random(design.n), values))
    if groups is not None:
        if not are_classes:
            classes[order] = np.arange(design.n) * _RANK_BINS // design.n
        return _deal_groups(classes, groups, count, random)
    rounds = np.tile(np.arange(count), (-(-design.n // count), 1))
    folds = np.empty(design.n, dtype=np.intp)
    folds[order] = (rounds if are_classes else random.permuted(rounds, axis=1)).ravel()[: design.n]
    return folds


def splits_within(masks: Mask, folds: Integers) -> list[Split]:
    """Leave out each fold in turn from each training set (s, n)."""
    return [
        Split(rows & (folds != fold), np.flatnonzero(rows & (folds == fold)), parent)
        for parent, rows in enumerate(masks)
        for fold in np.unique(folds[rows])
    ]


def by_training_set(splits: Sequence[Split]) -> list[tuple[Mask, list[Split]]]:
    """Each distinct training set with the splits that use it.

    Leaving out folds a then b trains on the same rows as b then a, so that set need be fitted only once.
    """
    uses: dict[bytes, list[Split]] = {}
    for split in splits:
        uses.setdefault(np.packbits(split.train).tobytes(), []).append(split)
    return [(same[0].train, same) for same in uses.values()]


def training_sets(masks: Mask, splits: Sequence[Split]) -> Mask:
    """These sets of rows (s, n), and those that tune them."""
    return np.vstack([masks, *(train for train, _ in by_training_set(splits))])


def members(folds: Integers) -> Mask:
    """The rows of each fold, (folds, n)."""
    return np.arange(folds.max() + 1)[:, None] == folds


def _strata(design: Design) -> tuple[Floats, bool]:
    """What to balance on, in a form that no change of units, sign or reference level alters."""
    term = design.outcome[0]
    values = term.columns[:, 0]
    if term.codes is not None or len(np.unique(values)) == 2:
        return pd.factorize(values if term.codes is None else term.codes)[0], True
    return values * np.sign(values[np.argmax(values != values[0])] - values[0]), False


def _deal_groups(classes: Integers, groups: Integers, count: int, random: np.random.Generator) -> Integers:
    """Give each group, largest first, to the fold that holds least of its classes."""
    groups = pd.factorize(groups)[0]
    content = np.zeros((groups.max() + 1, classes.max() + 1))
    np.add.at(content, (groups, classes), 1)
    sizes = content.sum(axis=1)
    content /= np.maximum(content.sum(axis=0), 1)
    held = np.zeros((count, content.shape[1]))
    fold_of_group = np.empty(len(content), dtype=np.intp)
    for group in np.lexsort((random.random(len(content)), -sizes)):
        fold = np.argmin(held @ (content[group] + 1e-9))  # the small term breaks ties by size
        held[fold] += content[group]
        fold_of_group[group] = fold
    return fold_of_group[groups]
