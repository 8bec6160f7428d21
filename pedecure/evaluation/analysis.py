"""One whole analysis of a feature matrix: the fit, and all the evidence about it."""

import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np
import pandas as pd

from pedecure.decomposition.arrays import Floats
from pedecure.decomposition.matrix import FeatureMatrix
from pedecure.decomposition.methods import Components, Method, Pedecure
from pedecure.decomposition.model import Projection, project, require_components
from pedecure.decomposition.reduction import LARGEST_COMPLETE, FeatureGram
from pedecure.errors import DataError
from pedecure.evaluation import importance, leakage
from pedecure.evaluation.biased_samples import StudySettings
from pedecure.evaluation.comparison import compare
from pedecure.evaluation.correlations import association_table
from pedecure.evaluation.heldout import Validated, validate
from pedecure.evaluation.permutation import OutcomeTest, outcome_test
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
    study: StudySettings | None = None


@dataclass(frozen=True)
class Analysis:
    """Scores are (n, c); ``patterns`` and ``stability`` are (outcome components, p)."""

    method: Method
    plan: Plan
    projection: Projection
    components: Components
    fold_components: list[Components]
    in_sample: Floats
    held_out: Floats
    associations: pd.DataFrame
    prediction: pd.DataFrame
    test: OutcomeTest | None
    leakage: pd.DataFrame
    curvature: pd.DataFrame
    overlap: pd.DataFrame
    confounding: pd.DataFrame
    sites: pd.DataFrame | None
    patterns: Floats | None
    stability: Floats | None
    stability_method: str | None
    study: ResamplingStudy | None
    exact: bool  # False where components after the outcome ones come from a Krylov approximation

    @property
    def kinds(self) -> list[str]:
        """``outcome``, ``residual`` and so on, for each component."""
        count = self.components.n_outcome
        return ["outcome"] * count + [self.method.later_kind] * (self.in_sample.shape[1] - count)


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
    projected = dict(zip(methods, project(gram, [own.whole for own in methods.values()]), strict=True))
    methods = {name: replace(own, whole=projected[name][1]) for name, own in methods.items()}
    chosen = methods[method.name]
    n_outcome = chosen.whole.n_outcome
    leading = chosen.held_out[:, : max(n_outcome, 1)]

    test = stability = None
    if isinstance(method, Pedecure) and request.n_permutations != 0:
        test = _if_possible("the test", lambda: outcome_test(method, gram, plan, request.n_permutations))
    if n_outcome and request.n_subsamples != 0:
        stability = _if_possible(
            "stability maps", lambda: importance.stability(chosen, gram, plan, request.n_subsamples)
        )
    first_scores = {name: (own.held_out[:, 0], own.whole.n_outcome > 0) for name, own in methods.items()}
    return Analysis(
        method=method,
        plan=plan,
        projection=projected[method.name][0],
        components=chosen.whole,
        fold_components=list(chosen.by_fold),
        in_sample=chosen.in_sample,
        held_out=chosen.held_out,
        associations=_associations(methods, plan, test),
        prediction=prediction_table(first_scores, row_means, plan),
        test=test,
        leakage=leakage.leakage_intervals(leading, plan),
        curvature=leakage.curvature(leading, design),
        overlap=leakage.overlap(design),
        confounding=leakage.confounding(design),
        sites=_sites(chosen, gram, plan, request.sites, leading.shape[1]),
        patterns=importance.patterns(gram, chosen.in_sample[:, :n_outcome]) if n_outcome else None,
        stability=stability[0] if stability else None,
        stability_method=stability[1] if stability else None,
        study=_study(gram, plan, request, request.study) if request.study else None,
        exact=gram.complete,
    )


def _associations(methods: dict[str, Validated], plan: Plan, test: OutcomeTest | None) -> pd.DataFrame:
    """The chosen method comes first, and alone has in-sample rows and a p-value."""
    tables = [association_table(own.held_out, plan.design, name, "heldout") for name, own in methods.items()]
    if test and plan.design.k == 1:
        tables[0].loc[0, "p"] = test.p
    name, chosen = next(iter(methods.items()))
    tables.insert(1, association_table(chosen.in_sample, plan.design, name, "insample"))
    return pd.concat(tables, ignore_index=True)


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


def _study(gram: FeatureGram, plan: Plan, request: Request, settings: StudySettings) -> ResamplingStudy:
    """It may spend the matrix, so it comes last."""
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
    return resampling_study(request.method, gram, plan, settings)


def _if_possible(what: str, compute: Callable[[], Result]) -> Result | None:
    """Run a step that needs more of the sample than the fit does."""
    try:
        return compute()
    except DataError as error:
        log.warning("Skipped %s. %s", what, error)
        return None
