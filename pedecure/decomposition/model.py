"""A fitted decomposition in terms of the features: all that scoring a new participant needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pedecure.decomposition import passes
from pedecure.decomposition.arrays import Floats
from pedecure.decomposition.curves import Effect, total_effect
from pedecure.decomposition.matrix import FeatureMatrix
from pedecure.decomposition.methods import Adjusted, Components
from pedecure.decomposition.reduction import FeatureGram
from pedecure.decomposition.terms import Term
from pedecure.errors import DataError, some


@dataclass(frozen=True)
class Projection:
    """Scores are ``(x − mean) / scale`` times the unit ``components`` (c, p)."""

    mean: Floats
    scale: Floats
    components: Floats

    def scores(self, matrix: FeatureMatrix) -> Floats:
        """(n, c)."""
        function = partial(passes.projected, mean=self.mean, scale=self.scale, components=self.components)
        with np.errstate(invalid="ignore"):
            scores, _ = matrix.scan(function, "Scoring")
        if not np.isfinite(scores).all():
            raise DataError("The features hold NaN or infinite values, so they cannot be scored.")
        return scores


@dataclass(frozen=True)
class Adjustment:
    """Adjusted scores: those of the ``projection`` (k, p), less each nuisance term's effect."""

    projection: Projection
    effects: tuple[Effect, ...]

    def terms_among(self, terms: Sequence[Term]) -> list[Term]:
        """The terms that it was trained on, found by name, in the order of training."""
        by_name = {term.name: term for term in terms}
        if absent := [effect.name for effect in self.effects if effect.name not in by_name]:
            raise DataError(f"The adjusted scores need the nuisance values of training: {some(absent)}.")
        return [by_name[effect.name] for effect in self.effects]

    def unseen(self, terms: Sequence[Term]) -> list[str]:
        """A sentence for each term that has levels which training never saw."""
        pairs = zip(self.effects, self.terms_among(terms), strict=True)
        return [
            f"The model never saw {effect.name} {some(levels)}, so there it takes the training average."
            for effect, term in pairs
            if (levels := effect.unseen(term))
        ]

    def adjusted(self, plain_scores: Floats, terms: Sequence[Term]) -> Floats:
        """From the projection's scores (n, k) and the same people's nuisance terms."""
        if any(len(term.columns) != len(plain_scores) for term in terms):
            raise DataError(f"X has {len(plain_scores)} rows, so the nuisance values need as many.")
        return plain_scores - total_effect(self.effects, self.terms_among(terms))


def project(
    gram: FeatureGram, fits: Sequence[Components], adjusted: Adjusted | None = None
) -> tuple[list[tuple[Projection, Components]], Adjustment | None]:
    """Turn directions into loadings, in one pass, and give both their final signs.

    A component that takes no sign from the outcome has its loading of greatest magnitude positive.
    """
    last = [adjusted.directions] if adjusted else []
    stacked = gram.loadings(np.concatenate([*(fit.directions for fit in fits), *last]))
    *each, rest = np.split(stacked, np.cumsum([len(fit.directions) for fit in fits]))
    projected = []
    for fit, loadings in zip(fits, each, strict=True):
        signs = np.sign(np.take_along_axis(loadings, np.abs(loadings).argmax(axis=1)[:, None], axis=1))
        signs[: fit.n_outcome] = 1
        loadings *= signs
        projection = Projection(gram.mean, gram.scale, loadings)
        projected.append((projection, replace(fit, directions=fit.directions * signs)))
    return projected, Adjustment(
        Projection(gram.mean, gram.scale, rest), adjusted.effects
    ) if adjusted else None


def require_components(asked: int, available: int, where: str = "these data") -> None:
    if available < asked:
        raise DataError(
            f"n_components is {asked}, but {where} hold only {available}: there are too few participants or "
            "independent features for more. Ask for fewer components."
        )
