"""What every method provides: its fit, its held-out scores and its description."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from pedecure.decomposition.arrays import Floats, Integers, Mask, nearest_rotation
from pedecure.decomposition.closed_form import Fits
from pedecure.decomposition.curves import Effect, total_effect
from pedecure.decomposition.design import Design
from pedecure.decomposition.folds import Split, splits_within
from pedecure.decomposition.gram import Gram
from pedecure.errors import UsageError, flag, some

_CLEAR_SIGNAL = 0.005


@dataclass(frozen=True)
class Adjusted:
    """One adjusted score for each outcome column: a unit direction (k, r), less the nuisance ``effects``.

    ``gains`` (k,) are as in ``Components``.
    """

    directions: Floats
    effects: tuple[Effect, ...]
    gains: Floats

    def scores(self, gram: Gram, design: Design, rows: Mask) -> Floats:
        """Everyone's scores (n, k), from a fit on these rows."""
        scores = gram.factor @ self.directions.T
        return scores - scores[rows].mean(axis=0) - total_effect(self.effects, design.nuisance)


@dataclass(frozen=True)
class Components:
    """Orthonormal ``directions`` (c, r), fewer than were asked for if the data hold no more.

    The first ``n_outcome`` were fitted to the outcome and take their sign from it. ``tuning`` says what
    was chosen. ``path`` has a value for each candidate under each of its keys, which include ``criterion``.

    Held-out outcome scores are multiplied by ``gain``, for a method whose unit weights give scores of another
    spread in each fold. ``state`` is whatever the method needs to freeze this fit's tuning.
    """

    directions: Floats
    n_outcome: int = 0
    tuning: dict[str, Any] = field(default_factory=dict)
    path: dict[str, Floats] = field(default_factory=dict)
    gain: float = 1.0
    adjusted: Adjusted | None = None
    state: Any = None


class Method(ABC):
    """A way to find components. A subclass needs only ``fit`` and ``published_sentences``."""

    name: ClassVar[str]
    title: ClassVar[str]
    later_kind: ClassVar[str]  # what its components are called, after any outcome components
    options: ClassVar[tuple[str, ...]] = ()  # the settings that its constructor takes
    is_tested: ClassVar[bool] = False  # whether its held-out scores answer a question about the outcome
    whitens: ClassVar[bool] = False  # whether it needs an operator that is fit for ridge regression

    def __init_subclass__(cls) -> None:
        # A shortcut that was written for the parent's fit would test the parent, not this class.
        if "fit" in vars(cls) and "outcome_scores" not in vars(cls):
            cls.outcome_scores = Method.outcome_scores  # type: ignore[method-assign]

    @classmethod
    def from_options(cls, **given: Any) -> "Method":
        """The method with the settings that a user changed, refusing any that it has no use for."""
        if unused := [name for name in given if name not in cls.options]:
            raise UsageError(f"--method {cls.name} has no use for {some(map(flag, unused))}. Leave it out.")
        return cls(**given)

    @abstractmethod
    def fit(
        self, gram: Gram, design: Design, masks: Mask, splits: Sequence[Split], count: int
    ) -> list[Components]:
        """Up to ``count`` components for each training set (s, n). ``splits`` serve to tune them."""

    def outcome_scores(
        self, gram: Gram, design: Design, versions: Floats, training: Mask, folds: Integers
    ) -> Floats:
        """Held-out scores for each version (v, k, n) of the outcome, such as its permutations.

        They are (v, k, n), or (v, 2k, n) if adjusted scores follow the components. The rows outside each
        ``training`` set are scored by the fit on that set. Several components are combined, within their
        span, so that each faces one column of the outcome. This refits for every version; a method may
        override it with a shortcut that gives the same scores.
        """
        pooled, splits = [], splits_within(training, folds)
        for outcome in versions:
            fits = self.fit(gram, design.with_outcome(outcome), training, splits, design.k)
            by_set = []
            for rows, fit in zip(training, fits, strict=True):
                scores = fit.gain * fit.directions @ gram.factor.T
                scores -= scores[:, rows].mean(axis=1, keepdims=True)
                if design.k > 1:
                    scores = nearest_rotation(scores[:, rows] @ outcome[:, rows].T).T @ scores
                if fit.adjusted:
                    adjusted = fit.adjusted.scores(gram, design, rows) * fit.adjusted.gains
                    scores = np.concatenate([scores, adjusted.T])
                by_set.append(scores * ~rows)
            pooled.append(sum(by_set))
        return np.array(pooled)

    @property
    def adjusting(self) -> "Method | None":
        """The method whose adjusted scores are written beside this one's components."""
        return None

    def count_clear(self, gram: Gram, design: Design, training: Mask, fits: Sequence[Components]) -> Integers:
        """How many leading outcome components of each set's fit show a clear signal in its own rows."""
        chances = Fits(gram, design, training).chance_of_outcome_maps()[:, 0, : fits[0].n_outcome]
        return np.cumprod(chances < _CLEAR_SIGNAL, axis=1).sum(axis=1)

    def is_tuned_by_folds(self, design: Design) -> bool:
        """Whether ``fit`` needs splits."""
        return False

    def check(self, design: Design) -> None:  # noqa: B027
        """Refuse a design that this method cannot fit."""

    def frozen(self, components: Components) -> "Method":
        """This method with its tuning fixed at what a fit chose."""
        return self

    @abstractmethod
    def published_sentences(self, start: str, fit: Components, design: Design) -> Iterator[str]:
        """What a methods text says of the published method. The first sentence goes on from ``start``."""

    def extension_sentences(self, fit: Components, design: Design, n_folds: int) -> Iterator[str]:
        """What a methods text says of the steps that this software adds to the published fit."""
        return iter(())


def is_within(value: Any, low: float, high: float) -> bool:
    return isinstance(value, Real) and low <= float(value) <= high


def penalty_in_words(fit: Components) -> str:
    return f"λ = {fit.tuning['penalty']:.3g}".replace("inf", "∞")
