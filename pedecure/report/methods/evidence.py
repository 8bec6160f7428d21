"""The methods text's account of validation, inference, maps and the resampling study."""

from collections.abc import Iterator

import pandas as pd

from pedecure.decomposition.design import Design
from pedecure.decomposition.reduction import LARGEST_COMPLETE
from pedecure.evaluation.analysis import Analysis
from pedecure.evaluation.comparison import AUTO, CV, PUBLISHED
from pedecure.evaluation.permutation import MOST_FLIPS
from pedecure.evaluation.plan import Plan
from pedecure.outputs.study import Study
from pedecure.report.findings import TITLES
from pedecure.report.wording import listed

_CITED = TITLES | {
    "pedecure": "PeDecURe (Weinstein et al. 2023)",
    PUBLISHED: "PeDecURe under its published tuning",
    CV: "PeDecURe tuned by cross-validation",
    AUTO: "PeDecURe's whitened fit",
    "ridge": "ridge regression on features with the nuisance terms regressed out",
    "acpca": "AC-PCA (Lin et al. 2016)",
}


def evidence_sentences(study: Study, analysis: Analysis) -> Iterator[str]:
    yield from _validation(study, analysis)
    yield from _test(study, analysis)
    if analysis.plan.design.nuisance:
        yield (
            "Remaining dependence on each nuisance term, straight or curved, was given a 95% interval for "
            "the sampled population, "
            "widened by a factor of √2 because the folds share their errors, and further for unequal "
            "variances or dependent observations."
        )
    for sites in analysis.comparison.sites:
        yield (
            f"Validation was repeated in {len(sites.tuning)} folds that held out whole levels of "
            f"{sites.site.name}, each fit being tuned in the same way."
        )
    others = [
        _CITED[name]
        for name in analysis.performance.prediction["method"].unique()
        if name != analysis.fit.method.name
    ]
    yield f"On the same folds, prediction from PC1 was compared with that from {listed(others)}."
    if analysis.maps.patterns is not None:
        fixed = ", with the nuisance terms held fixed" if analysis.plan.design.nuisance else ""
        yield f"For interpretation, each feature was regressed on the scores{fixed} (Haufe et al. 2014)."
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
    if analysis.fit.method.is_tuned_by_folds(plan.design):
        yield f"Tuning was repeated within each training set, with its {count - 1} folds as the inner folds."
    elif plan.design.nuisance and analysis.fit.components.tuning.get("rule") == "published":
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
    if plan.design.nuisance:
        yield f"Associations with the outcome are partial correlations given {basis_in_words(plan.design)}."
    if any(term.width > 1 for term in plan.design.terms):
        yield "For a term of several columns, the adjusted partial R, which has no sign, is reported."


def basis_in_words(design: Design) -> str:
    curves = [f"natural cubic splines of {listed(design.basis.curved)}"] if design.basis.curved else []
    products = [f"{first} by {second}" for first, second in design.basis.products]
    return listed(
        ["the nuisance terms", *curves, *([f"the interactions {listed(products)}"] if products else [])]
    )


def _test(study: Study, analysis: Analysis) -> Iterator[str]:
    test, plan = analysis.evidence.test, analysis.plan
    if not test:
        yield "No significance test was made."
        return
    given = ", both being freed of those nuisance effects" if plan.design.nuisance else ""
    summed = ", summed within each set of dependent observations" if plan.units is not None else ""
    yield (
        f"The test was one-sided, on the studentised products of the held-out score and the outcome{given}"
        f"{summed}. The primary test was that of the adjusted score{'s' * (plan.design.k > 1)}."
    )
    if test.kind != "permutation":
        yield (
            "Given the size of the study, the statistic was referred to a normal distribution of variance 2, "
            "which allows for the folds sharing their training data."
        )
    else:
        scheme = "the outcome's residuals (Freedman and Lane 1983)" if plan.design.nuisance else "the outcome"
        yield (
            f"It was compared with {len(test.null):,} permutations of {scheme}{_blocks(study, plan)}, "
            f"refitting and retuning in every fold, and with {min(len(test.null), MOST_FLIPS)} random "
            "changes of their signs. The larger p-value was kept."
        )
    if test.kind == "permutation" and plan.units is not None:
        moved = "Groups" if plan.units_are_groups and study.settings.groups else "Participants' sessions"
        yield (
            f"{moved} were exchanged whole with others of the same size, and flipped in sign at random "
            "where those were few."
        )
        if plan.units_that_vary:
            yield "Within each, the outcome's deviations from its mean were reversed at random."
    if plan.design.k > 1:
        yield (
            "The adjusted scores' p-values were corrected for their number by a step-down procedure, and "
            "each component was tested with the earlier ones set aside."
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
