"""The poster's experiment: train every method on confounded samples, and test it on balanced ones."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pedecure.decomposition.arrays import Floats, Integers
from pedecure.decomposition.curves import total_effect
from pedecure.decomposition.design import Design
from pedecure.decomposition.folds import assign_folds, splits_within
from pedecure.decomposition.methods import Method
from pedecure.decomposition.partials import Regression
from pedecure.decomposition.reduction import FeatureGram
from pedecure.errors import DataError
from pedecure.evaluation.biased_samples import BiasedSampler, StudySettings
from pedecure.evaluation.confounding import confounding
from pedecure.evaluation.correlations import component_names
from pedecure.evaluation.plan import Plan
from pedecure.evaluation.prediction import auc
from pedecure.progress import tracked
from pedecure.resources import in_threads, limited_threads

TOP_SHARE = 0.05
_COMPONENTS = 3
_SAMPLES = ("train", "test")
_LOADINGS_PER_PASS = 2**25
_ATTEMPTS = 20


@dataclass(frozen=True)
class ResamplingStudy:
    """``correlations``: replicate, method, sample, component, variable, partial_r.
    ``confounding``: replicate, sample, variable, r. ``auc``: replicate, method, component, auc (for two
    levels). ``top_share``: per method, how often each feature was among the top 5% of its first score's
    loadings in magnitude. That score is PC1, or ADJ1 for a method that has nothing else.
    """

    replicates: int
    train_size: int
    test_size: int
    bias: float
    correlations: pd.DataFrame
    confounding: pd.DataFrame
    auc: pd.DataFrame
    top_share: dict[str, Floats]


@dataclass(frozen=True)
class _Replicate:
    correlations: Floats  # (methods, samples, components, terms)
    confounding: Floats  # (samples, nuisance terms)
    auc: Floats  # (methods, 2), of PC1 and ADJ1
    first_directions: Floats  # (methods, r)


def resampling_study(
    methods: dict[str, tuple[Method, Floats]], gram: FeatureGram, plan: Plan, settings: StudySettings
) -> ResamplingStudy:
    """``methods`` has each method with its directions in the fit on everyone, which settle the signs."""
    design, sampler, fits = plan.design, BiasedSampler(plan, settings), list(methods.values())
    # Threads would only queue for the interpreter on matrices this small.
    with limited_threads(1):
        streams = tracked(
            plan.random("study").spawn(settings.replicates), settings.replicates, "Resampling study"
        )
        found = [_replicate(fits, gram, plan, sampler, random) for random in streams]

    number, terms = range(1, settings.replicates + 1), [term.name for term, _ in design.reported]
    directions = np.stack([one.first_directions for one in found], axis=1)
    return ResamplingStudy(
        settings.replicates,
        sampler.train_size,
        sampler.test_size,
        settings.bias,
        _long(
            [one.correlations for one in found],
            "partial_r",
            replicate=number,
            method=methods,
            sample=_SAMPLES,
            component=[*component_names(_COMPONENTS), "ADJ1"],
            variable=terms,
        ),
        _long(
            [one.confounding for one in found],
            "r",
            replicate=number,
            sample=_SAMPLES,
            variable=[term.name for term in design.nuisance],
        ),
        _long([one.auc for one in found], "auc", replicate=number, method=methods, component=("PC1", "ADJ1")),
        {name: _top_share(gram, one) for name, one in zip(methods, directions, strict=True)},
    )


def _replicate(
    fits: list[tuple[Method, Floats]],
    gram: FeatureGram,
    plan: Plan,
    sampler: BiasedSampler,
    random: np.random.Generator,
) -> _Replicate:
    """A draw that cannot be fitted, such as one with almost no cases, is made again."""
    for _ in range(_ATTEMPTS):
        try:
            return _fit_and_test(fits, gram, plan, sampler.draw(random), random)
        except DataError as error:
            cause = error
    raise DataError(
        f"The resampling study's training samples cannot be fitted. Raise --study-train-size. {cause}"
    )


def _fit_and_test(
    fits: list[tuple[Method, Floats]],
    gram: FeatureGram,
    plan: Plan,
    samples: tuple[Integers, Integers],
    random: np.random.Generator,
) -> _Replicate:
    train = samples[0]
    designs = [plan.design.take(rows) for rows in samples]
    small, to_whole = gram.of_rows(train)
    everyone = np.ones((1, len(train)), dtype=bool)
    groups = None if plan.groups is None else plan.groups[train]
    splits = splits_within(everyone, assign_folds(designs[0], plan.folds.max() + 1, groups, random))
    # Each method has a row for each component and a last for ADJ1. A score that it lacks stays zero.
    directions = np.zeros((len(fits), _COMPONENTS + 1, gram.factor.shape[1]))
    offsets = [np.zeros((len(fits), _COMPONENTS + 1, len(rows))) for rows in samples]
    for index, (method, reference) in enumerate(fits):
        found = directions[index]
        (fit,) = method.fit(small, designs[0], everyone, splits, _COMPONENTS)
        found[: len(fit.directions)] = fit.directions @ to_whole
        # Signs that do not come from the outcome follow the fit on everyone.
        later = slice(fit.n_outcome, min(len(reference), _COMPONENTS))
        found[later] *= np.where(np.vecdot(found[later], reference[later]) < 0, -1, 1)[:, None]
        if fit.adjusted:
            found[-1] = fit.adjusted.directions[0] @ to_whole
            for offset, design in zip(offsets, designs, strict=True):
                offset[index, -1] = np.asarray(total_effect(fit.adjusted.effects, design.nuisance))[:, 0]
    scores = [
        directions @ gram.factor[rows].T - offset for rows, offset in zip(samples, offsets, strict=True)
    ]
    correlations = np.stack(
        [_partials(one, design, plan) for one, design in zip(scores, designs, strict=True)], axis=1
    )
    outcome = designs[1].outcome[0].columns
    two_level = plan.design.k == 1 and len(np.unique(plan.design.outcome[0].columns)) == 2
    # PCA's sign is arbitrary, so the training sample says which way PC1 predicts.
    firsts = [0, _COMPONENTS]
    signs = np.sign(scores[0][:, firsts] @ designs[0].columns[0])
    areas = np.full(signs.shape, np.nan)
    for at in zip(*np.nonzero(signs * two_level), strict=True):
        areas[at] = auc(signs[at] * scores[1][:, firsts][at], outcome[:, 0] == outcome.max())
    first = np.where(directions[:, 0].any(axis=1, keepdims=True), directions[:, 0], directions[:, -1])
    return _Replicate(correlations, np.stack([confounding(design)["r"] for design in designs]), areas, first)


def _partials(scores: Floats, design: Design, plan: Plan) -> Floats:
    """(methods, components, terms); NaN for a component or a term that this sample lacks."""
    regression = Regression.of_scores(design, scores.reshape(-1, design.n))
    slices = [at for _, at in plan.design.reported]
    defined = [(regression.width(at) > 0) & (regression.energy > 0) & (regression.df > 0) for at in slices]
    figures = [np.where(known, regression.r(at), np.nan) for at, known in zip(slices, defined, strict=True)]
    return np.stack(figures, axis=-1).reshape(*scores.shape[:2], -1)


def _top_share(gram: FeatureGram, directions: Floats) -> Floats:
    p = gram.matrix.shape[1]
    below = p - max(round(TOP_SHARE * p), 1)

    def in_top(loadings: Floats) -> np.ndarray:
        sizes = np.abs(loadings)
        return sizes >= np.partition(sizes, below)[below]

    counts = np.zeros(p)
    batches = np.array_split(directions, -(-len(directions) // max(_LOADINGS_PER_PASS // p, 1)))
    for batch in tracked(batches, len(batches), "Ranking the loadings"):
        for hits in in_threads(in_top, gram.loadings(batch)):
            counts += hits
    return counts / len(directions)


def _long(values: list, name: str, **axes: Iterable[object]) -> pd.DataFrame:
    index = pd.MultiIndex.from_product([list(labels) for labels in axes.values()], names=list(axes))
    return pd.Series(np.ravel(values), index, name=name).dropna().reset_index()
