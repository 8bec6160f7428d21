"""A fitted decomposition in terms of the features: all that scoring a new participant needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pedecure.decomposition import passes
from pedecure.decomposition.arrays import Floats
from pedecure.decomposition.matrix import FeatureMatrix
from pedecure.decomposition.methods import Components
from pedecure.decomposition.reduction import FeatureGram
from pedecure.errors import DataError


@dataclass(frozen=True)
class Projection:
    """Scores are ``(x − mean) / scale`` times the orthonormal ``components`` (c, p)."""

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


def project(gram: FeatureGram, fits: Sequence[Components]) -> list[tuple[Projection, Components]]:
    """Turn directions into loadings, in one pass, and give both their final signs.

    A component that takes no sign from the outcome has its loading of greatest magnitude positive.
    """
    stacked = gram.loadings(np.concatenate([fit.directions for fit in fits]))
    ends = np.cumsum([len(fit.directions) for fit in fits])
    projected = []
    for fit, loadings in zip(fits, np.split(stacked, ends[:-1]), strict=True):
        signs = np.sign(np.take_along_axis(loadings, np.abs(loadings).argmax(axis=1)[:, None], axis=1))
        signs[: fit.n_outcome] = 1
        loadings *= signs
        projection = Projection(gram.mean, gram.scale, loadings)
        projected.append((projection, replace(fit, directions=fit.directions * signs)))
    return projected


def require_components(asked: int, available: int, where: str = "these data") -> None:
    if available < asked:
        raise DataError(
            f"n_components is {asked}, but {where} hold only {available}: there are too few participants or "
            "independent features for more. Ask for fewer components."
        )
