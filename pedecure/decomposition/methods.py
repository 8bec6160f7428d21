"""Each method's components for many training sets of one Gram operator."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from pedecure.decomposition import tuning
from pedecure.decomposition.arrays import Floats, Mask
from pedecure.decomposition.closed_form import Candidate, Fits
from pedecure.decomposition.design import Design
from pedecure.decomposition.folds import Split
from pedecure.decomposition.gram import Gram
from pedecure.decomposition.variance import leading_axes, principal_axes
from pedecure.errors import UsageError

ACPCA_GRID = (0.0, *(10 ** (step / 4) for step in range(-16, 5)))
_ACPCA_SHARE = 0.05


@dataclass(frozen=True)
class Components:
    """Orthonormal ``directions`` (c, r), fewer than were asked for if the data hold no more.

    The first ``n_outcome`` were fitted to the outcome and take their sign from it. ``tuning`` says what
    was chosen, and ``criterion`` how each candidate scored.
    """

    directions: Floats
    n_outcome: int = 0
    tuning: dict[str, Any] = field(default_factory=dict)
    criterion: dict[Candidate, float] = field(default_factory=dict)


class Method(ABC):
    """A way to find components."""

    name: ClassVar[str]
    title: ClassVar[str]
    later_kind: ClassVar[str]  # what its components are called, after any outcome components

    @abstractmethod
    def fit(
        self, gram: Gram, design: Design, masks: Mask, splits: Sequence[Split], count: int
    ) -> list[Components]:
        """The components of each training set (s, n). ``splits`` are for tuning by cross-validation."""

    def check(self, design: Design) -> None:  # noqa: B027
        """Refuse a design that this method cannot fit."""

    def frozen(self, components: Components) -> "Method":
        """This method with its tuning fixed at what a fit chose."""
        return self


@dataclass(frozen=True)
class Pedecure(Method):
    name: ClassVar[str] = "pedecure"
    title: ClassVar[str] = "PeDecURe"
    later_kind: ClassVar[str] = "residual"

    penalty: str | float = "cv"
    correction: float = 0.0

    def __post_init__(self) -> None:
        if self.penalty not in ("cv", "published") and not _is_within(self.penalty, 0, np.inf):
            raise UsageError(
                f"The penalty must be 'cv', 'published' or a number from 0 to inf, not {self.penalty!r}."
            )
        if not _is_within(self.correction, 0, 1):
            raise UsageError(f"The correction must be a number from 0 to 1, not {self.correction!r}.")
        if self.correction and self.penalty != np.inf:
            raise UsageError(f"A correction applies only with the penalty inf, not {self.penalty!r}.")

    def check(self, design: Design) -> None:
        if self.penalty == "published" and design.k > 1:
            raise UsageError(
                "The published tuning is defined for one outcome column only. Use 'cv' or a number."
            )

    def tune(self, fits: Fits, splits: Sequence[Split]) -> tuning.Tuned:
        self.check(fits.design)
        if self.penalty == "cv":
            return (
                tuning.cross_validated(fits, splits)
                if fits.design.nuisance
                else tuning.fixed(fits, Candidate(0.0))
            )
        if self.penalty == "published":
            return tuning.published(fits)
        return tuning.fixed(fits, Candidate(float(self.penalty), float(self.correction)))

    def fit(
        self, gram: Gram, design: Design, masks: Mask, splits: Sequence[Split], count: int
    ) -> list[Components]:
        fits = Fits(gram, design, masks)
        tuned = self.tune(fits, splits)
        found = []
        for index, directions in enumerate(fits.maps.combine(tuned.coefficients)[:, 0]):
            if count > design.k:
                maps = np.concatenate([fits.maps.outcome[index, 0], fits.maps.nuisance[index]])
                residual = principal_axes(gram.scatter(masks[index]), count - design.k, maps)
                directions = np.concatenate([directions, residual])
            chosen = tuned.path[tuned.choice[index, 0]]
            rule = self.penalty if isinstance(self.penalty, str) else "fixed"
            criterion = dict(zip(tuned.path, tuned.criterion[index, 0].tolist(), strict=True))
            found.append(
                Components(
                    directions[:count], min(design.k, count), {"rule": rule, **chosen._asdict()}, criterion
                )
            )
        return found

    def frozen(self, components: Components) -> "Pedecure":
        return Pedecure(components.tuning["penalty"], components.tuning["correction"])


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


class Pls(_OneSetAtATime):
    name, title, later_kind = "pls", "PLS", "deflated"

    def fit_rows(self, gram: Gram, design: Design, rows: Mask, count: int) -> Components:
        """Deflating the features by earlier scores gives the same weights as deflating the outcome alone."""
        outcome = Design(design.outcome, ()).code(rows[None]).dense()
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


@dataclass(frozen=True)
class Acpca(_OneSetAtATime):
    name: ClassVar[str] = "acpca"
    title: ClassVar[str] = "AC-PCA"
    later_kind: ClassVar[str] = "adjusted variance"

    penalty: str | float = "published"

    def __post_init__(self) -> None:
        if self.penalty != "published" and not _is_within(self.penalty, 0, np.finfo(float).max):
            raise UsageError(
                f"AC-PCA's penalty must be 'published' or a finite number ≥ 0, not {self.penalty!r}."
            )

    def check(self, design: Design) -> None:
        if not design.nuisance:
            raise UsageError("AC-PCA needs at least one nuisance term. Name one, or use PCA.")

    def fit_rows(self, gram: Gram, design: Design, rows: Mask, count: int) -> Components:
        self.check(design)
        maps = Design((), design.nuisance).code(rows[None]).dense() @ gram.factor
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

    def frozen(self, components: Components) -> "Acpca":
        return Acpca(components.tuning["penalty"])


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


def _is_within(value: Any, low: float, high: float) -> bool:
    return isinstance(value, Real) and low <= float(value) <= high


METHODS: dict[str, type[Method]] = {method.name: method for method in (Pedecure, Pca, Pls, Acpca)}
