"""One whole analysis of a feature matrix: the fit, and all the evidence about it."""

import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from pedecure.decomposition.arrays import Floats
from pedecure.decomposition.matrix import FeatureMatrix
from pedecure.decomposition.methods import Components, Method
from pedecure.decomposition.model import Adjustment, Projection, project, require_components
from pedecure.decomposition.reduction import LARGEST_COMPLETE, FeatureGram
from pedecure.decomposition.terms import as_terms
from pedecure.errors import DataError
from pedecure.evaluation import importance
from pedecure.evaluation.associations import association_table
from pedecure.evaluation.biased_samples import StudySettings
from pedecure.evaluation.calibration import Calibration
from pedecure.evaluation.comparison import compare
from pedecure.evaluation.correlations import score_frame
from pedecure.evaluation.evidence import Evidence, weigh, with_intervals
from pedecure.evaluation.featurewise.effects import Effects, feature_effects
from pedecure.evaluation.featurewise.enhancement import Enhancement
from pedecure.evaluation.heldout import Validated, validate
from pedecure.evaluation.intervals import Sampling
from pedecure.evaluation.performance import Performance, Predictions, assess, cross_validated_predictions
from pedecure.evaluation.permutation import outcome_test
from pedecure.evaluation.plan import Plan
from pedecure.evaluation.prediction import Predictor
from pedecure.evaluation.resampling_study import ResamplingStudy, resampling_study
from pedecure.evaluation.shift import Summary, summarise
from pedecure.evaluation.sites import SitesHeldOut, sites_held_out

log = logging.getLogger(__name__)
Result = TypeVar("Result")

DEFAULT_COMPONENTS = 3


@dataclass(frozen=True)
class Request:
    """What to compute. A count of None takes the default for the study's size, and 0 turns a step off."""

    method: Method
    standardize: bool = False
    n_components: int | None = None
    n_permutations: int | None = None
    n_subsamples: int | None = None
    sites: Collection[str] = ()
    resampling: StudySettings | None = None
    enhancement: Enhancement | None = None


@dataclass(frozen=True)
class Fit:
    """The fit on everyone, its ``in_sample`` scores by name, and what each fold's fit chose.

    ``adjustment`` gives the adjusted scores, for a method that has them. ``calibrations`` turn this fit's
    scores into predictions, and ``summaries`` describe the sample's variables and held-out scores.
    """

    method: Method
    projection: Projection
    adjustment: Adjustment | None
    components: Components
    fold_tuning: list[dict[str, Any]]
    in_sample: pd.DataFrame
    exact: bool  # False where components after the outcome ones come from a Krylov approximation
    calibrations: dict[str, Calibration]
    summaries: dict[str, Summary]

    @property
    def kinds(self) -> list[str]:
        """``outcome``, ``residual`` and so on, for each component."""
        count = self.components.n_outcome
        return ["outcome"] * count + [self.method.later_kind] * (len(self.components.directions) - count)


@dataclass(frozen=True)
class Maps:
    """What helps to interpret a fit. Each is None if it was not computed.

    ``patterns`` are by the score's name, and ``stability`` is (outcome components, p).
    """

    patterns: dict[str, Floats] | None
    stability: Floats | None
    stability_method: str | None
    effects: Effects | None


@dataclass(frozen=True)
class Comparison:
    """The fit beside the alternatives, on the same folds, and with whole sites held out."""

    associations: pd.DataFrame
    sites: list[SitesHeldOut]


@dataclass(frozen=True)
class Analysis:
    plan: Plan
    fit: Fit
    evidence: Evidence
    performance: Performance
    comparison: Comparison
    maps: Maps
    resampling: ResamplingStudy | None


def analyse(matrix: FeatureMatrix, plan: Plan, request: Request, row_means: Floats) -> Analysis:
    """``row_means`` is each participant's plain mean of the features, for a baseline."""
    design, method = plan.design, request.method
    count = request.n_components or max(DEFAULT_COMPONENTS, design.k)
    gram = plan.reduce(matrix, request.standardize, count, method.whitens)
    log.info("Fitting %s, and again without each of %d folds.", method.title, len(plan.training))
    chosen = validate(method, gram, plan, count)
    require_components(request.n_components or 1, chosen.count, "the training folds")
    if chosen.count < count:
        log.info("The data hold only %d components in every fold, not %d.", chosen.count, count)

    methods = compare(chosen, gram, plan, residuals=request.resampling is not None)
    # The components and the adjusted scores may come from two fits.
    adjusting = next((name for name, one in methods.items() if one.method == method.adjusting), method.name)
    methods, projection, adjustment = _with_loadings(methods, gram, adjusting)
    chosen, fits = methods[method.name], [methods[name] for name in dict.fromkeys([method.name, adjusting])]
    in_sample = score_frame(chosen.in_sample, fits[-1].adjusted_in_sample)
    held_out = score_frame(chosen.held_out, fits[-1].adjusted_held_out)
    n_leading = max(chosen.whole.n_outcome, 1)
    leading = [*held_out.columns[:n_leading], *held_out.columns[chosen.count :]]

    test = None
    if method.is_tested and request.n_permutations != 0:
        test = _if_possible("the test", lambda: outcome_test(fits, plan, request.n_permutations))
    evidence = weigh(held_out, leading, design, plan.groups, method.name, "heldout", test)
    rivals = _rival_scores(methods)
    sites = _sites(fits, plan, request.sites, n_leading)
    predictions = cross_validated_predictions(held_out, plan) if chosen.whole.n_outcome else None
    performance = assess(
        evidence,
        plan.groups,
        plan.training,
        signed=chosen.whole.n_outcome > 0,
        row_means=row_means,
        rivals=_predictors(rivals, methods, design.k),
        sites=[(one.site, one.scores) for one in sites],
        predictions=predictions,
    )
    fold_tuning = [fit.tuning for fit in chosen.by_fold]
    for_model = _for_the_model(evidence, predictions, fits)
    return Analysis(
        plan,
        Fit(method, projection, adjustment, chosen.whole, fold_tuning, in_sample, gram.complete, *for_model),
        evidence,
        performance,
        _comparison(evidence, rivals, plan, sites),
        _maps(chosen, gram, plan, request, in_sample[leading]),
        _resampling(methods, gram, plan, request, request.resampling) if request.resampling else None,
    )


def _with_loadings(
    methods: dict[str, Validated], gram: FeatureGram, adjusting: str
) -> tuple[dict[str, Validated], Projection, Adjustment | None]:
    """The methods with their final signs, the first one's loadings, and those of the adjusted scores."""
    # In a large study the whitened fits may have an operator of their own.
    sharing = [name for name, one in methods.items() if one.gram is gram]
    source = methods[adjusting]
    adjusted = source.whole.adjusted if adjusting in sharing else None
    projected, adjustment = project(gram, [methods[name].whole for name in sharing], adjusted)
    if adjusting not in sharing:
        assert isinstance(source.gram, FeatureGram)
        adjustment = project(source.gram, [], source.whole.adjusted)[1]
    signed = {name: methods[name].signed(fit) for name, (_, fit) in zip(sharing, projected, strict=True)}
    return methods | signed, projected[0][0], adjustment


def _rival_scores(methods: dict[str, Validated]) -> dict[str, pd.DataFrame]:
    """Held-out scores of each method but the first. Adjusted scores that it borrowed are shown once."""
    first, *others = methods
    frames = {}
    for name in others:
        one, is_borrowed = methods[name], methods[name].method == methods[first].method.adjusting
        frames[name] = score_frame(one.held_out, one.adjusted_held_out[:, : 0 if is_borrowed else None])
    return frames


def _predictors(
    rivals: dict[str, pd.DataFrame], methods: dict[str, Validated], k: int
) -> dict[tuple[str, str], Predictor]:
    return {
        (name, score): Predictor(
            frame[[score]].to_numpy(), k == 1 and (score == "ADJ1" or methods[name].whole.n_outcome > 0)
        )
        for name, frame in rivals.items()
        for score in ("PC1", "ADJ1")
        if score in frame
    }


def _comparison(
    evidence: Evidence, rivals: dict[str, pd.DataFrame], plan: Plan, sites: list[SitesHeldOut]
) -> Comparison:
    design, sampling = plan.design, Sampling(plan.groups, held_out=True)
    tables = [
        with_intervals(association_table(frame, design, name, "heldout"), frame, design, sampling)
        for name, frame in rivals.items()
    ]
    return Comparison(pd.concat([evidence.associations, *tables], ignore_index=True), sites)


def _for_the_model(
    evidence: Evidence, predictions: Predictions | None, fits: list[Validated]
) -> tuple[dict[str, Calibration], dict[str, Summary]]:
    """What the held-out scores showed, in the units of the whole fit's scores, whose weights are unit."""
    gains = {"PC1": fits[0].whole.gain}
    if adjusted := fits[-1].whole.adjusted:
        gains["ADJ1"] = float(adjusted.gains[0])
    lines = predictions.calibrations if predictions else {}
    scores = as_terms({name: evidence.scores[name] / gain for name, gain in gains.items()}, "")
    return (
        {name: line.for_scores_over(gains[name]) for name, line in lines.items()},
        summarise([*evidence.design.terms, *scores]),
    )


def _maps(chosen: Validated, gram: FeatureGram, plan: Plan, request: Request, scores: pd.DataFrame) -> Maps:
    effects = None
    if request.n_permutations != 0:
        test = partial(feature_effects, gram.matrix, plan, request.n_permutations, request.enhancement)
        effects = _if_possible("the tests of each feature", test)
    if not chosen.whole.n_outcome:
        return Maps(None, None, None, effects)
    stability = None
    if request.n_subsamples != 0:
        stability = _if_possible(
            "stability maps", lambda: importance.stability(chosen, gram, plan, request.n_subsamples)
        )
    ratios, how = stability or (None, None)
    return Maps(importance.patterns(gram, plan, scores), ratios, how, effects)


def _sites(fits: list[Validated], plan: Plan, names: Collection[str], count: int) -> list[SitesHeldOut]:
    results = (
        _if_possible(f"holding out each {site.name}", partial(sites_held_out, fits, plan, site, count))
        for site in plan.design.nuisance
        if site.name in names
    )
    return [found for found in results if found]


def _resampling(
    methods: dict[str, Validated], gram: FeatureGram, plan: Plan, request: Request, settings: StudySettings
) -> ResamplingStudy:
    fits = {name: (one.method, one.whole.directions) for name, one in methods.items()}
    if not gram.complete:
        log.info("The resampling study draws from a random %d of the participants.", LARGEST_COMPLETE)
        pool = np.sort(plan.random("pool").permutation(plan.design.n)[:LARGEST_COMPLETE])
        matrix = gram.matrix.select(
            np.isin(np.arange(plan.design.n), pool), np.ones(gram.matrix.shape[1], dtype=bool)
        )
        plan = Plan(
            plan.design.take(pool),
            plan.folds[pool],
            None if plan.groups is None else plan.groups[pool],
            seed=plan.seed,
        )
        gram = plan.reduce(matrix, request.standardize, DEFAULT_COMPONENTS)
        # These directions only settle signs, so it is enough that they give the same scores in the pool.
        fits = {name: (one.method, one.in_sample[pool].T @ gram.factor) for name, one in methods.items()}
    return resampling_study(fits, gram, plan, settings)


def _if_possible(what: str, compute: Callable[[], Result]) -> Result | None:
    """Run a step that needs more of the sample than the fit does."""
    try:
        return compute()
    except DataError as error:
        log.warning("Skipped %s. %s", what, error)
        return None
