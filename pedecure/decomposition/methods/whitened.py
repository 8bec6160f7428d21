"""This project's default fit: PeDecURe's maps, combined in a norm that allows for shared variation.

It gives two scores. The component needs only the features; the adjusted score also takes away the effect of
a person's nuisance values. docs/method.md numbers the steps.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from pedecure.decomposition.arrays import NEGLIGIBLE, Floats, Integers, Mask
from pedecure.decomposition.cross_fit import LEAKAGE_COST, Recipe, recipes
from pedecure.decomposition.design import Design
from pedecure.decomposition.folds import Split, splits_within, training_sets
from pedecure.decomposition.gram import Gram
from pedecure.decomposition.methods.base import Adjusted, Components, Method
from pedecure.decomposition.ridge import SHRINKAGES, Ridge, for_each_shrinkage
from pedecure.decomposition.variance import principal_axes
from pedecure.errors import DataError

_COMPONENT, _ADJUSTED = 0, 1
_NEGLIGIBLE_SHARE = 0.01
_LEAST_STRENGTH = 0.01
_CLEAR_STANDARD_ERRORS = 4


@dataclass(frozen=True, eq=False)
class Tuning:
    """What cross-fitting chose on ``n`` rows: the ``recipe`` for each of these ``shrinkages``."""

    shrinkages: Floats
    recipe: Recipe
    n: int


@dataclass(frozen=True)
class Whitened(Method):
    """``fixed`` replaces the cross-fitting, and is what ``frozen`` sets."""

    name: ClassVar[str] = "pedecure"
    title: ClassVar[str] = "PeDecURe"
    later_kind: ClassVar[str] = "residual"
    is_tested: ClassVar[bool] = True
    whitens: ClassVar[bool] = True

    fixed: Tuning | None = None

    @property
    def adjusting(self) -> Method:
        return self

    def is_tuned_by_folds(self, design: Design) -> bool:
        return True

    def fit(
        self, gram: Gram, design: Design, masks: Mask, splits: Sequence[Split], count: int
    ) -> list[Components]:
        design.code(masks).require_outcome()
        nuisance, k = design.curved.columns, design.k
        shrinkages = self.fixed.shrinkages if self.fixed else SHRINKAGES

        def work(ridge: Ridge, at: slice) -> list[tuple[Recipe, Floats]]:
            found = [self.fixed.recipe.at(at)] * len(masks) if self.fixed else recipes(ridge, masks, splits)
            return [(one, _decoders(ridge, rows, one)) for rows, one in zip(masks, found, strict=True)]

        targets, sets = np.hstack([nuisance, design.columns[:k].T]), training_sets(masks, splits)
        batches = for_each_shrinkage(work, gram, shrinkages, targets, nuisance.shape[1], sets)
        fits = []
        for rows, results in zip(masks, zip(*batches, strict=True), strict=True):
            recipe = Recipe.joined([recipe for recipe, _ in results])
            tuning = self.fixed or Tuning(shrinkages, recipe, int(rows.sum()))
            decoders = np.concatenate([decoders for _, decoders in results])
            fits.append(_components(gram, design, rows, tuning, decoders, count))
        return fits

    def outcome_scores(
        self, gram: Gram, design: Design, versions: Floats, training: Mask, folds: Integers
    ) -> Floats:
        if self.fixed:
            return Method.outcome_scores(self, gram, design, versions, training, folds)
        nuisance, splits = design.curved.columns, splits_within(training, folds)

        def work(ridge: Ridge, _: slice) -> list[tuple[Recipe, Floats]]:
            found = zip(training, recipes(ridge, training, splits), strict=True)
            return [(one, _left_out_scores(ridge, rows, one)) for rows, one in found]

        # Each column of each version is an outcome of its own.
        targets = np.hstack([nuisance, versions.reshape(-1, design.n).T])
        sets = training_sets(training, splits)
        batches = for_each_shrinkage(work, gram, SHRINKAGES, targets, nuisance.shape[1], sets)
        pooled = np.zeros((2, design.n, targets.shape[1] - nuisance.shape[1]))
        for rows, results in zip(training, zip(*batches, strict=True), strict=True):
            weights = Recipe.joined([recipe for recipe, _ in results]).weights(int(rows.sum()))
            scores = np.concatenate([scores for _, scores in results])
            pooled[:, ~rows] = np.einsum("asc,asfc->sfc", weights, scores)
        by_version = pooled.reshape(2, design.n, -1, design.k).transpose(2, 0, 3, 1)
        return by_version.reshape(len(versions), 2 * design.k, design.n)

    def frozen(self, components: Components) -> Self:
        """Shrinkages with next to no share in the blend are left out, since each costs a fit."""
        tuning: Tuning = components.state
        shares = tuning.recipe.shares(tuning.n)[:, _COMPONENT].max(axis=1)
        kept = np.flatnonzero(shares > _NEGLIGIBLE_SHARE)
        return replace(self, fixed=Tuning(tuning.shrinkages[kept], tuning.recipe.at(kept), tuning.n))

    def count_clear(self, gram: Gram, design: Design, training: Mask, fits: Sequence[Components]) -> Integers:
        strengths = np.array([fit.tuning["strengths"] for fit in fits])
        return np.sum(
            strengths * np.sqrt(training.sum(axis=1, keepdims=True)) > _CLEAR_STANDARD_ERRORS, axis=1
        )

    def published_sentences(self, start: str, fit: Components, design: Design) -> Iterator[str]:
        yield (
            f"{start} an extension of penalized decomposition using residuals (PeDecURe; Weinstein et al. "
            "2023). The published method regresses each feature on the outcome and the nuisance terms, and "
            "combines the resulting maps into weights whose score tracks the outcome and not the nuisance "
            "terms. Scores are the weighted sum of the original centred features, so scoring needs neither "
            "outcome nor nuisance values. The authors' objective and tuning were used only as a comparison."
        )

    def extension_sentences(self, fit: Components, design: Design, n_folds: int) -> Iterator[str]:
        yield (
            "In place of the published objective, the maps were whitened by the features' own covariance, "
            f"as in ridge regression, at {len(SHRINKAGES)} strengths from {SHRINKAGES.min():g} to "
            f"{SHRINKAGES.max():g} times the features' total variance. The strengths were blended according "
            f"to their scores' correlation with the outcome in {n_folds}-fold cross-validation."
        )
        if design.nuisance:
            yield (
                "The same cross-validated scores determined how much of each nuisance map to subtract, a "
                f"unit of nuisance variance costing {LEAKAGE_COST:g} times as much as a unit of noise."
            )
        if curved := design.curved.curved:
            yield f"In that fit, natural cubic splines allowed a curved effect of {', '.join(curved)}."
        if len(fit.directions) > fit.n_outcome:
            yield (
                f"The components after PC{fit.n_outcome} were residual: the directions of greatest variance "
                "orthogonal to the outcome components and all fitted effects. They carry no outcome signal."
            )


def _decoders(ridge: Ridge, rows: Mask, recipe: Recipe) -> Floats:
    """Directions (a, 2, r, k): of y − Q(β + γ) for the components, and of y − Qβ for adjusted scores."""
    directions = ridge.decoders(rows, np.concatenate([recipe.cancel, np.zeros_like(recipe.cancel)], axis=2))
    return np.stack(np.split(directions, 2, axis=2), axis=1)


def _left_out_scores(ridge: Ridge, rows: Mask, recipe: Recipe) -> Floats:
    """Both scores (a, 2, f, c) of the f rows outside a training set."""
    scores, nuisance_scores, _ = ridge.leave_out(rows)
    nuisance = ridge.targets[:, : ridge.q]
    nuisance = nuisance[~rows] - nuisance[rows].mean(axis=0)
    return np.stack([scores - nuisance_scores @ recipe.cancel, scores - nuisance @ recipe.slopes], axis=1)


def _components(
    gram: Gram, design: Design, rows: Mask, tuning: Tuning, decoders: Floats, count: int
) -> Components:
    """Blend one training set's decoders over α, and add the residual components."""
    recipe, k = tuning.recipe, design.k
    weights, shares = recipe.weights(tuning.n), recipe.shares(tuning.n)
    blended = np.einsum("ask,asrk->skr", weights, decoders)
    lengths = np.linalg.norm(blended, axis=-1)
    if not lengths.all() or blended.shape[-1] < k:
        raise DataError(
            "The features leave no outcome component to find. They must vary between participants, in at "
            "least as many ways as the outcome has columns."
        )
    units = blended / lengths[..., None]
    slopes = np.einsum("ak,aqk->qk", weights[:, _ADJUSTED], recipe.slopes) / lengths[_ADJUSTED]
    adjusted = Adjusted(units[_ADJUSTED], design.curved.effects(slopes, rows), lengths[_ADJUSTED])

    # Several outcome columns give orthonormal components, the best predicted first.
    signal = np.maximum((shares * recipe.signal).sum(axis=0)[_COMPONENT], _LEAST_STRENGTH)
    rotation, strengths, directions = np.linalg.svd(signal[:, None] * units[_COMPONENT], full_matrices=False)
    directions *= np.where(rotation[0] < 0, -1, 1)[:, None]
    if count > k:
        maps = design.columns_within(rows) @ gram.factor
        avoided = np.concatenate([directions, maps / (np.linalg.norm(maps) + NEGLIGIBLE)])
        directions = np.concatenate([directions, principal_axes(gram.scatter(rows), count - k, avoided)])

    path = {
        "shrinkage": tuning.shrinkages,
        "criterion": recipe.signal[:, _COMPONENT].mean(axis=1),
        "share": shares[:, _COMPONENT].mean(axis=1),
        "adjusted_criterion": recipe.signal[:, _ADJUSTED].mean(axis=1),
        "adjusted_share": shares[:, _ADJUSTED].mean(axis=1),
    }
    typical = float(np.exp(path["share"] @ np.log(tuning.shrinkages)))
    chosen: dict[str, Any] = {"rule": "auto", "penalty": "auto", "correction": 0.0, "shrinkage": typical}
    if k > 1:
        chosen["strengths"] = strengths.tolist()
    gain = float(lengths[_COMPONENT].mean())
    return Components(directions[:count], min(k, count), chosen, path, gain, adjusted, tuning)
