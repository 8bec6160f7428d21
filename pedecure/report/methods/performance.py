"""The methods text's account of prediction and intervals, and of validating a saved model in a new cohort."""

from collections.abc import Iterator

from pedecure import __version__
from pedecure.evaluation.evidence import Evidence
from pedecure.evaluation.external import Validation
from pedecure.evaluation.intervals import SHARED_REGRESSION, SHARED_TRAINING
from pedecure.evaluation.performance import Performance
from pedecure.outputs.study import Study
from pedecure.report.findings import TITLES
from pedecure.report.methods.evidence import basis_in_words
from pedecure.report.wording import listed

PERFORMANCE_REFERENCES = {
    "DeLong et al.": "DeLong ER, DeLong DM, Clarke-Pearson DL (1988). Biometrics 44, 837–845.",
}


def performance_sentences(evidence: Evidence, performance: Performance) -> Iterator[str]:
    is_held_out = evidence.sample == "heldout"
    if len(performance.added_value):
        yield (
            "Added value was the gain in cross-validated AUC or R² from adding the score to a least-squares "
            "regression of the outcome on the nuisance terms, numeric ones as splines."
        )
    if predictions := performance.predictions:
        line = next(iter(predictions.calibrations.values()))
        kind = "probabilities came from a logistic" if line.levels else "values came from a linear"
        fitted = "of the other folds" if is_held_out else "of the training sample, and was not refitted"
        yield f"Predicted {kind} regression on the score, which was fitted to the held-out scores {fitted}."
    if len(performance.by_site):
        yield "Each site's result was the score's AUC or plain correlation within that site."
    widened = f" Where a regression was cross-validated, variances were multiplied by {SHARED_REGRESSION:g}."
    if is_held_out:
        widened = (
            f" Variances were multiplied by {SHARED_TRAINING:g}, as the folds share their training data."
        )
    delong = " (for the AUC, DeLong et al. 1988)" if (performance.prediction["metric"] == "auc").any() else ""
    yield (
        f"The 95% intervals of these figures came from each observation's influence on them{delong}, summed "
        f"within any set of dependent observations.{widened}"
    )


def external_sentences(study: Study, validation: Validation) -> Iterator[str]:
    evidence, design = validation.evidence, validation.evidence.design
    trained = f" on {validation.n_trained:,} other observations" if validation.n_trained else ""
    yield (
        f"Using pedecure {__version__}, we applied a {TITLES[evidence.method]} model (for PeDecURe, see "
        f"Weinstein et al. 2023) that had been trained{trained}. Its {study.space.n_features:,} features "
        "were extracted as in training, and centred and scaled by the training sample's figures. "
        "No weight was refitted."
    )
    if "ADJ1" in evidence.scores and design.nuisance:
        yield "The adjusted score (ADJ) had the nuisance effects that were estimated in training subtracted."
    if design.nuisance:
        yield f"Associations with the outcome are partial correlations given {basis_in_words(design)}."
        yield "Remaining dependence on each nuisance term, straight or curved, was given a 95% interval."
    if test := evidence.test:
        several = ", with Bonferroni's correction for the scores of each kind" if design.k > 1 else ""
        yield (
            "The test was two-sided, on the studentised products of the score and the outcome, summed within "
            f"any set of dependent observations{several}. The primary test was that of {test.headline}."
        )
    if "r2" in list(validation.performance.prediction["metric"][:1]):
        yield "A score's R² came from a line that was fitted by cross-validation within this cohort."
    yield from performance_sentences(evidence, validation.performance)
    if len(validation.shift):
        yield f"We compared the two samples on {listed(list(validation.shift['variable']))}."
