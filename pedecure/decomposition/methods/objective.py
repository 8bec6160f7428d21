"""PeDecURe as its authors define it: the components that maximise the penalized objective."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from pedecure.decomposition import tuning
from pedecure.decomposition.arrays import Floats, Integers, Mask
from pedecure.decomposition.closed_form import Candidate, Fits
from pedecure.decomposition.design import Design
from pedecure.decomposition.folds import Split, splits_within
from pedecure.decomposition.gram import Gram
from pedecure.decomposition.methods.base import Components, Method, is_within, penalty_in_words
from pedecure.decomposition.methods.whitened import Whitened
from pedecure.decomposition.variance import principal_axes
from pedecure.errors import UsageError

_VALUES_PER_BATCH = 2**15  # of permuted outcomes, so that the arrays stay in the cache


@dataclass(frozen=True)
class Pedecure(Method):
    name: ClassVar[str] = "pedecure"
    title: ClassVar[str] = "PeDecURe"
    later_kind: ClassVar[str] = "residual"
    options: ClassVar[tuple[str, ...]] = ("penalty", "correction")
    is_tested: ClassVar[bool] = True

    penalty: str | float = "cv"
    correction: float = 0.0

    @classmethod
    def from_options(cls, **given: Any) -> Method:
        """The penalty ``auto``, which is the default, stands for the whitened fit."""
        penalty, correction = given.get("penalty", "auto"), given.get("correction", 0.0)
        if penalty == "auto" and correction:
            raise UsageError("A correction applies only with the penalty inf, not 'auto'.")
        return Whitened() if penalty == "auto" else cls(penalty, correction)

    def __post_init__(self) -> None:
        if self.penalty not in ("cv", "published") and not is_within(self.penalty, 0, np.inf):
            raise UsageError(
                f"The penalty must be 'auto', 'cv', 'published' or a number from 0 to inf, "
                f"not {self.penalty!r}."
            )
        if not is_within(self.correction, 0, 1):
            raise UsageError(f"The correction must be a number from 0 to 1, not {self.correction!r}.")
        if self.correction and self.penalty != np.inf:
            raise UsageError(f"A correction applies only with the penalty inf, not {self.penalty!r}.")

    def check(self, design: Design) -> None:
        if self.penalty == "published" and design.k > 1:
            raise UsageError(
                "The published tuning is defined for one outcome column only. Use 'auto', 'cv' or a number."
            )

    def fit(
        self, gram: Gram, design: Design, masks: Mask, splits: Sequence[Split], count: int
    ) -> list[Components]:
        fits = Fits(gram, design, masks)
        tuned = self._tune(fits, splits)
        rule = self.penalty if isinstance(self.penalty, str) else "fixed"
        penalties, corrections = np.array(tuned.path).T
        found = []
        # Index 0 takes the only version of the outcome: the observed one.
        for index, directions in enumerate(fits.maps.combine(tuned.coefficients)[:, 0]):
            if count > design.k:
                scatter = gram.scatter(masks[index])
                residual = principal_axes(scatter, count - design.k, avoiding=fits.maps.dense(index))
                directions = np.concatenate([directions, residual])
            chosen = {"rule": rule, **tuned.path[tuned.choice[index, 0]]._asdict()}
            path = {"penalty": penalties, "correction": corrections, "criterion": tuned.criterion[index, 0]}
            found.append(Components(directions[:count], min(design.k, count), chosen, path))
        return found

    def outcome_scores(
        self, gram: Gram, design: Design, versions: Floats, training: Mask, folds: Integers
    ) -> Floats:
        size = max(_VALUES_PER_BATCH // (design.k * (design.n + design.m**2)), 1)
        batches = (design.with_versions(versions[at : at + size]) for at in range(0, len(versions), size))
        return np.concatenate([self._pooled(Fits(gram, one, training), folds) for one in batches])

    def _pooled(self, fits: Fits, folds: Integers) -> Floats:
        training = fits.masks
        coefficients = self._tune(fits, splits_within(training, folds)).coefficients[:, :, None]
        facing = (fits.orientation(coefficients).mT @ coefficients)[:, :, 0]
        return np.einsum("svkn,sn->vkn", fits.map_scores.combine(facing), ~training)

    @property
    def adjusting(self) -> Method:
        return Whitened()

    def is_tuned_by_folds(self, design: Design) -> bool:
        return self.penalty == "cv" and bool(design.nuisance)

    def frozen(self, components: Components) -> Self:
        return replace(self, penalty=components.tuning["penalty"], correction=components.tuning["correction"])

    def _tune(self, fits: Fits, splits: Sequence[Split]) -> tuning.Tuned:
        self.check(fits.design)
        if self.penalty == "published":
            return tuning.published(fits)
        if self.penalty != "cv":
            return tuning.fixed(fits, Candidate(float(self.penalty), float(self.correction)))
        if not fits.design.nuisance:
            return tuning.fixed(fits, Candidate(0.0))
        return tuning.cross_validated(fits, splits)

    def published_sentences(self, start: str, fit: Components, design: Design) -> Iterator[str]:
        yield (
            f"{start} penalized decomposition using residuals (PeDecURe; Weinstein et al. 2023). It finds "
            "feature weights that maximize the squared covariance of the outcome with the features freed of "
            "nuisance effects, less λ times that of the nuisance terms with the features freed of outcome "
            "effects. Scores are the weighted sum of the original centred features, so scoring needs "
            "neither outcome nor nuisance values."
        )
        if not design.nuisance:
            yield "With no nuisance term, nothing was penalized."
        elif self.penalty == "published":
            yield (
                f"{penalty_in_words(fit)} was chosen from 0, 0.1, …, 10 by the in-sample rule of the "
                "authors' R package."
            )
        elif self.penalty != "cv":
            yield f"The penalty was fixed at {penalty_in_words(fit)}."
        yield (
            "The software is an independent implementation, whose first component for one outcome column "
            "agrees with the authors' R package at the same λ and coding."
        )

    def extension_sentences(self, fit: Components, design: Design, n_folds: int) -> Iterator[str]:
        correction = "a correction, from t = 0 to 1, for the noise in the estimated nuisance effects"
        if design.nuisance and self.penalty == "cv":
            joint = ", or of their joint one if greater" if design.entangled else ""
            yield (
                f"The penalty was chosen by {n_folds}-fold cross-validation, not by the "
                "published rule, to maximize the held-out partial correlation with the outcome less the "
                f"root of the summed partial R² of the nuisance terms{joint}. The candidates ran from "
                f"λ = 0 to ∞, and then through {correction}. The fit on all participants chose "
                f"{penalty_in_words(fit)} and t = {fit.tuning['correction']:g}."
            )
        elif design.nuisance and self.correction:
            yield f"We applied {correction}, fixed at t = {self.correction:g}."
        if len(fit.directions) > fit.n_outcome:
            yield (
                f"The objective does not determine components after PC{fit.n_outcome}. These residual "
                "components were the directions of greatest variance orthogonal to all fitted effects, and "
                "carry no outcome signal."
            )
