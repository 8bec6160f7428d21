"""One whole analysis of a feature matrix: the fit, and all the evidence about it."""

import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from pedecure.decomposition.arrays import Floats
from pedecure.decomposition.matrix import FeatureMatrix
from pedecure.decomposition.methods import Components, Method
from pedecure.decomposition.model import Projection, project, require_components
from pedecure.decomposition.reduction import LARGEST_COMPLETE, FeatureGram
from pedecure.errors import DataError
from pedecure.evaluation import importance
from pedecure.evaluation.biased_samples import StudySettings
from pedecure.evaluation.comparison import compare
from pedecure.evaluation.correlations import association_table
from pedecure.evaluation.evidence import Evidence, weigh
from pedecure.evaluation.heldout import Validated, validate
from pedecure.evaluation.permutation import outcome_test
from pedecure.evaluation.plan import Plan
from pedecure.evaluation.prediction import prediction_table
from pedecure.evaluation.resampling_study import ResamplingStudy, resampling_study
from pedecure.evaluation.sites import sites_held_out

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


@dataclass(frozen=True)
class Fit:
    """The fit on everyone, its ``in_sample`` scores (n, c), and what each fold's fit chose."""

    method: Method
    projection: Projection
    components: Components
    fold_tuning: list[dict[str, Any]]
    in_sample: Floats
    exact: bool  # False where components after the outcome ones come from a Krylov approximation

    @property
    def kinds(self) -> list[str]:
        """``outcome``, ``residual`` and so on, for each component."""
        count = self.components.n_outcome
        return ["outcome"] * count + [self.method.later_kind] * (self.in_sample.shape[1] - count)


@dataclass(frozen=True)
class Maps:
    """Values (outcome components, p) that help to interpret a fit. Each is None if it was not computed."""

    patterns: Floats | None
    stability: Floats | None
    stability_method: str | None


@dataclass(frozen=True)
class Comparison:
    """The fit beside the alternatives, on the same folds, and with whole sites held out."""

    associations: pd.DataFrame
    prediction: pd.DataFrame
    sites: pd.DataFrame | None


@dataclass(frozen=True)
class Analysis:
    plan: Plan
    fit: Fit
    evidence: Evidence
    comparison: Comparison
    maps: Maps
    resampling: ResamplingStudy | None


def analyse(matrix: FeatureMatrix, plan: Plan, request: Request, row_means: Floats) -> Analysis:
    """``row_means`` is each participant's plain mean of the features, for a baseline."""
    design, method = plan.design, request.method
    count = request.n_components or max(DEFAULT_COMPONENTS, design.k)
    gram = plan.reduce(matrix, request.standardize, count)
    log.info("Fitting %s, and again without each of %d folds.", method.title, len(plan.training))
    chosen = validate(method, gram, plan, count)
    require_components(request.n_components or 1, chosen.count, "the training folds")
    if chosen.count < count:
        log.info("The data hold only %d components in every fold, not %d.", chosen.count, count)

    methods = compare(chosen, gram, plan)
    projection, signed = zip(*project(gram, [one.whole for one in methods.values()]), strict=True)
    methods = {name: replace(methods[name], whole=fit) for name, fit in zip(methods, signed, strict=True)}
    chosen = methods[method.name]
    n_leading = max(chosen.whole.n_outcome, 1)

    test = None
    if method.is_tested and request.n_permutations != 0:
        test = _if_possible("the test", lambda: outcome_test(method, gram, plan, request.n_permutations))
    fold_tuning = [fit.tuning for fit in chosen.by_fold]
    first_scores = {name: (one.held_out[:, 0], one.whole.n_outcome > 0) for name, one in methods.items()}
    rivals = [association_table(one.held_out, design, name, "heldout") for name, one in methods.items()]
    return Analysis(
        plan,
        Fit(method, projection[0], chosen.whole, fold_tuning, chosen.in_sample, gram.complete),
        weigh(chosen.held_out, n_leading, design, plan.groups, method.name, "heldout", test),
        Comparison(
            pd.concat(rivals, ignore_index=True),
            prediction_table(first_scores, row_means, plan),
            _sites(chosen, gram, plan, request.sites, n_leading),
        ),
        _maps(chosen, gram, plan, request.n_subsamples),
        _resampling(methods, gram, plan, request, request.resampling) if request.resampling else None,
    )


def _maps(chosen: Validated, gram: FeatureGram, plan: Plan, n_subsamples: int | None) -> Maps:
    if not (count := chosen.whole.n_outcome):
        return Maps(None, None, None)
    stability = None
    if n_subsamples != 0:
        stability = _if_possible(
            "stability maps", lambda: importance.stability(chosen, gram, plan, n_subsamples)
        )
    return Maps(importance.patterns(gram, chosen.in_sample[:, :count]), *(stability or (None, None)))


def _sites(
    chosen: Validated, gram: FeatureGram, plan: Plan, names: Collection[str], count: int
) -> pd.DataFrame | None:
    sites = [term for term in plan.design.nuisance if term.name in names]
    tables = [
        _if_possible(
            f"holding out each {site.name}", partial(sites_held_out, chosen, gram, plan, site, count)
        )
        for site in sites
    ]
    found = [table for table in tables if table is not None]
    return pd.concat(found, ignore_index=True) if found else None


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
