"""The usual alternative: regress the nuisance terms out of the features, then ridge regression."""

from collections.abc import Iterator, Sequence

import numpy as np

from pedecure.decomposition.arrays import Floats, Mask, ratio
from pedecure.decomposition.curves import Expansion
from pedecure.decomposition.design import Design
from pedecure.decomposition.folds import Split, by_training_set, training_sets
from pedecure.decomposition.gram import Gram
from pedecure.decomposition.methods.base import Adjusted, Components, Method
from pedecure.decomposition.ridge import SHRINKAGES, Ridge, for_each_shrinkage


class RegressedRidge(Method):
    """It has an adjusted score and no components, since it needs each new person's nuisance values.

    The nuisance terms are straight lines, and α is the one that predicts the left-out rows best.
    """

    name, title, later_kind = "ridge", "Regress out, then ridge", ""
    whitens = True

    def fit(
        self, gram: Gram, design: Design, masks: Mask, splits: Sequence[Split], count: int
    ) -> list[Components]:
        straight = Expansion(design.nuisance, design.n, [None] * len(design.nuisance))
        nuisance, outcome = straight.columns, design.columns[: design.k].T

        def work(ridge: Ridge, _: slice) -> tuple[Floats, Floats]:
            # Ridge on regressed features has the same weights as ridge with unpenalized covariates.
            errors = np.zeros((len(ridge.alphas), len(masks), design.k))
            for train, uses in by_training_set(splits):
                scores, _nuisance_scores, beta = ridge.leave_out(train)
                left_out = ridge.targets[~train] - train @ ridge.targets / train.sum()
                misses = left_out[:, ridge.q :] - left_out[:, : ridge.q] @ beta - scores
                for split in uses:
                    errors[:, split.parent] += np.square(misses[:, split.positions]).sum(axis=1)
            nothing = np.zeros((len(ridge.alphas), ridge.q, design.k))
            return errors, np.stack([ridge.decoders(rows, nothing) for rows in masks], axis=1)

        targets, sets = np.hstack([nuisance, outcome]), training_sets(masks, splits)
        batches = for_each_shrinkage(work, gram, SHRINKAGES, targets, nuisance.shape[1], sets)
        errors, decoders = map(np.concatenate, zip(*batches, strict=True))
        fits = []
        for index, rows in enumerate(masks):
            directions = decoders[errors[:, index].argmin(axis=0), index, :, np.arange(design.k)]
            lengths = np.linalg.norm(directions, axis=1)
            directions = ratio(directions, lengths[:, None])
            centred = nuisance[rows] - nuisance[rows].mean(axis=0)
            scores = (gram.factor @ directions.T)[rows]
            slopes = np.linalg.pinv(centred.T @ centred, 1e-10, hermitian=True) @ (centred.T @ scores)
            adjusted = Adjusted(directions, straight.effects(slopes, rows), lengths)
            fits.append(Components(directions[:0], adjusted=adjusted))
        return fits

    def published_sentences(self, start: str, fit: Components, design: Design) -> Iterator[str]:
        yield f"{start} ridge regression on features from which the nuisance terms were regressed out."
