"""The methods that PeDecURe is compared with: PCA, PLS and AC-PCA."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from pedecure.decomposition.arrays import Floats, Mask
from pedecure.decomposition.design import Design
from pedecure.decomposition.folds import Split
from pedecure.decomposition.gram import Gram
from pedecure.decomposition.methods.base import Components, Method, is_within, penalty_in_words
from pedecure.decomposition.variance import leading_axes, principal_axes
from pedecure.errors import UsageError

ACPCA_GRID = (0.0, *(10 ** (step / 4) for step in range(-16, 5)))
_ACPCA_SHARE = 0.05


class _OneSetAtATime(Method):
    def fit(
        self, gram: Gram, design: Design, masks: Mask, splits: Sequence[Split], count: int
    ) -> list[Components]:
        return [self.fit_rows(gram, design, rows, count) for rows in masks]

    @abstractmethod
    def fit_rows(self, gram: Gram, design: Design, rows: Mask, count: int) -> Components: ...


class Pca(_OneSetAtATime):
    name, title, later_kind = "pca", "PCA", "variance"

    def fit_rows(self, gram: Gram, design: Design, rows: Mask, count: int) -> Components:
        return Components(principal_axes(gram.scatter(rows), count))

    def published_sentences(self, start: str, fit: Components, design: Design) -> Iterator[str]:
        yield (
            f"{start} principal component analysis (PCA), which uses neither the outcome nor any nuisance "
            "term."
        )


class Pls(_OneSetAtATime):
    name, title, later_kind = "pls", "PLS", "deflated"

    def fit_rows(self, gram: Gram, design: Design, rows: Mask, count: int) -> Components:
        """Deflating the features by earlier scores gives the same weights as deflating the outcome alone."""
        outcome = Design(design.outcome, ()).columns_within(rows)
        directions, scores = np.empty((0, gram.factor.shape[1])), np.empty((0, len(rows)))
        floor = None
        for _ in range(min(count, gram.factor.shape[1])):
            maps = (outcome - outcome @ scores.T @ scores) @ gram.factor
            _, sizes, axes = np.linalg.svd(maps - maps @ directions.T @ directions, full_matrices=False)
            floor = floor or 1e-13 * sizes[0]
            if sizes[0] <= floor:
                break
            score = gram.factor @ axes[0]
            score = (score - score[rows].mean()) * rows
            sign = 1 if outcome[0] @ score >= 0 else -1
            score -= scores @ score @ scores
            directions = np.vstack([directions, sign * axes[0]])
            scores = np.vstack([scores, score / np.linalg.norm(score)])
        return Components(directions, min(design.k, len(directions)))

    def published_sentences(self, start: str, fit: Components, design: Design) -> Iterator[str]:
        yield (
            f"{start} partial least squares (PLS) with deflation, which does not adjust for any nuisance "
            "term."
        )


@dataclass(frozen=True)
class Acpca(_OneSetAtATime):
    name: ClassVar[str] = "acpca"
    title: ClassVar[str] = "AC-PCA"
    later_kind: ClassVar[str] = "adjusted variance"
    options: ClassVar[tuple[str, ...]] = ("penalty",)

    penalty: str | float = "published"

    def __post_init__(self) -> None:
        if self.penalty != "published" and not is_within(self.penalty, 0, np.finfo(float).max):
            raise UsageError(
                f"AC-PCA's penalty must be 'published' or a finite number ≥ 0, not {self.penalty!r}."
            )

    def check(self, design: Design) -> None:
        if not design.nuisance:
            raise UsageError("AC-PCA needs at least one nuisance term. Name one, or use PCA.")

    def fit_rows(self, gram: Gram, design: Design, rows: Mask, count: int) -> Components:
        self.check(design)
        maps = Design((), design.nuisance).columns_within(rows) @ gram.factor
        scatter = gram.scatter(rows)
        rounding = len(scatter) * np.finfo(float).eps * scatter.trace()
        # Directions without variance have eigenvalue 0, which would outrank penalized ones.
        null = (
            _null_axes(scatter, rounding)
            if count + len(maps) >= min(rows.sum() - 1, len(scatter))
            else maps[:0]
        )

        def solve(penalty: float) -> tuple[Floats, float]:
            pushed = np.concatenate(
                [maps * np.sqrt(penalty), null * np.sqrt(1 + penalty * np.square(maps).sum())]
            )
            _, axes = leading_axes(scatter - pushed.T @ pushed, min(count, len(scatter) - len(null)))
            variances = np.vecdot(axes @ scatter, axes)
            axes, variances = axes[variances > rounding], variances[variances > rounding]
            return axes, (np.square(axes @ maps.T).sum(axis=1) / variances).max(initial=0)

        if not isinstance(self.penalty, str):
            return Components(solve(self.penalty)[0], 0, {"rule": "fixed", "penalty": float(self.penalty)})
        return _least_sufficient_penalty(solve)

    def frozen(self, components: Components) -> Self:
        return replace(self, penalty=components.tuning["penalty"])

    def published_sentences(self, start: str, fit: Components, design: Design) -> Iterator[str]:
        yield (
            f"{start} principal component analysis adjusted for confounding (AC-PCA; Lin et al. 2016), which "
            "does not use the outcome."
        )
        goal = "cut every component's dependence on the nuisance terms to 5% of the greatest without penalty"
        if self.penalty != "published":
            yield f"The penalty was fixed at {penalty_in_words(fit)}."
        elif fit.tuning["goal_reached"]:
            yield f"{penalty_in_words(fit)} was the least on a grid from 0 to 10 that {goal}."
        else:
            yield f"No λ on a grid from 0 to 10 {goal}, so the greatest was used."


def _least_sufficient_penalty(solve: Callable[[float], tuple[Floats, float]]) -> Components:
    axes, leakage = solve(penalty := 0.0)
    goal = _ACPCA_SHARE * leakage
    for larger in ACPCA_GRID[1:]:
        if leakage <= goal:
            break
        axes, leakage = solve(penalty := larger)
    return Components(
        axes, 0, {"rule": "published", "penalty": penalty, "goal_reached": bool(leakage <= goal)}
    )


def _null_axes(scatter: Floats, rounding: float) -> Floats:
    variances, axes = np.linalg.eigh(scatter)
    return axes.T[variances <= rounding]
