"""The methods text's account of validation, inference, maps and the resampling study."""

from collections.abc import Iterator

import pandas as pd

from pedecure.decomposition.reduction import LARGEST_COMPLETE
from pedecure.evaluation.analysis import Analysis
from pedecure.evaluation.comparison import CV, PUBLISHED
from pedecure.evaluation.plan import Plan
from pedecure.outputs.study import Study
from pedecure.report.findings import TITLES, listed

_CITED = TITLES | {
    "pedecure": "PeDecURe (Weinstein et al. 2023)",
    PUBLISHED: "PeDecURe under its published tuning",
    CV: "PeDecURe tuned by cross-validation",
    "acpca": "AC-PCA (Lin et al. 2016)",
}


def evidence_sentences(study: Study, analysis: Analysis) -> Iterator[str]:
    yield from _validation(study, analysis)
    yield from _test(study, analysis)
    if analysis.plan.design.nuisance:
        yield (
            "Remaining dependence on each nuisance term was given a 95% interval for the sampled population, "
            "widened by a factor of √2 because the folds share their errors, and further for unequal "
            "variances or dependent observations."
        )
    if len(analysis.evidence.curvature):
        terms = listed(list(analysis.evidence.curvature["variable"].unique()))
        yield f"Held-out scores were checked for quadratic and cubic dependence on {terms}."
    if analysis.comparison.sites is not None:
        for site, folds in analysis.comparison.sites.groupby("held_out", sort=False)["folds"].first().items():
            yield f"Validation was repeated in {folds} folds that held out whole levels of {site}."
    others = [
        _CITED[name]
        for name in analysis.comparison.prediction["method"].unique()
        if name != analysis.fit.method.name
    ]
    yield f"On the same folds, prediction from PC1 was compared with that from {listed(others)}."
    if analysis.maps.patterns is not None:
        yield (
            "For interpretation, each feature was regressed on the outcome component scores (Haufe et al. "
            "2014)."
        )
    if analysis.maps.stability_method:
        how = analysis.maps.stability_method.replace("jackknife", "a jackknife")
        frozen = ", with the tuning held fixed" if analysis.fit.components.tuning else ""
        yield f"Stability was each weight's mean over its standard error, from {how}{frozen}."
    yield f"The random seed was {analysis.plan.seed}."


def study_sentences(analysis: Analysis) -> Iterator[str]:
    if not (found := analysis.resampling):
        return
    pool = "" if analysis.fit.exact else f" from a random {LARGEST_COMPLETE:,} observations"
    yield (
        f"In a resampling study modelled on that of PeDecURe's authors, we drew {found.replicates:,} pairs "
        f"of disjoint samples{pool}: a test sample of {found.test_size}, in which the outcome's groups (a "
        "median split, if numeric) were matched on the nuisance terms, and a training sample of "
        f"{found.train_size}, drawn with logistic weights (slope {found.bias:g}) that confound the outcome "
        "with those terms. Every method was fitted and tuned on the training sample, and the partial "
        "correlations of its first three components were computed in both."
    )


def _validation(study: Study, analysis: Analysis) -> Iterator[str]:
    plan, count = analysis.plan, len(analysis.plan.training)
    whole = f", keeping {_groups(study)} together" if plan.groups is not None else ""
    yield (
        f"Associations were computed from held-out scores, pooled over {count} cross-validation folds "
        f"balanced on {plan.design.outcome[0].name}{whole}."
    )
    rule = analysis.fit.components.tuning.get("rule") if plan.design.nuisance else None
    if rule == "cv":
        yield f"Tuning was repeated within each training set, with its {count - 1} folds as the inner folds."
    elif rule == "published":
        yield "Tuning was repeated within each training set."
    if len(analysis.fit.kinds) > analysis.fit.components.n_outcome:
        yield (
            "Each fold's components, other than outcome ones, were matched in order and sign to the full "
            "fit's."
        )
    if analysis.fit.components.n_outcome > 1:
        yield (
            "Of a fold's outcome components, only those with a clear signal in its training set were "
            "rotated towards the full fit's."
        )
    if len(plan.design.terms) > 1:
        yield "Associations are partial correlations given all other terms."
    if any(term.width > 1 for term in plan.design.terms):
        yield "For a term of several columns, the adjusted partial R, which has no sign, is reported."


def _test(study: Study, analysis: Analysis) -> Iterator[str]:
    test, plan = analysis.evidence.test, analysis.plan
    if not test:
        yield "No significance test was made."
    elif test.kind == "permutation":
        scheme = (
            "the outcome's residuals on the nuisance terms (Freedman and Lane 1983)"
            if plan.design.nuisance
            else "the outcome"
        )
        tuned = plan.design.nuisance and analysis.fit.components.tuning["rule"] != "fixed"
        pooled = ", taken over all outcome columns together," if plan.design.k > 1 else ""
        yield (
            f"The held-out association with the outcome{pooled} was tested, one-sided, against "
            f"{len(test.null):,} permutations of {scheme}{_blocks(study, plan)}, refitting "
            f"{'and retuning ' if tuned else ''}in every fold."
        )
        if (units := plan.permuted_whole) is not None:
            moved = "Groups" if units is plan.groups and study.settings.groups else "Participants' sessions"
            yield (
                f"{moved} were exchanged whole with others of the same size, and flipped in sign at "
                "random where those were few."
            )
    else:
        clustered = ", clustered by group" if plan.groups is not None else ""
        yield (
            "The association with the outcome was tested by fitting on half the folds and applying a "
            f"one-sided robust t test{clustered} to the other {test.n:,} observations."
        )


def _groups(study: Study) -> str:
    sessions = len({row.participant for row in study.rows}) < len(study.rows)
    groups = [f"each level of {study.settings.groups}"] if study.settings.groups else []
    return listed(groups + ["each participant's sessions"] * sessions)


def _blocks(study: Study, plan: Plan) -> str:
    """Unless the user named a column, the blocks are those of the site terms, which are constant in each."""
    if plan.blocks is None:
        return ""
    sites = [
        term.name
        for term in plan.design.nuisance
        if pd.DataFrame(term.columns).groupby(plan.blocks).nunique().max(axis=None) == 1
    ]
    return f" within levels of {study.settings.permute_within or listed(sites)}"
