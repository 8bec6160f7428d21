"""The methods text's account of the fit: what is published, and what this software adds."""

from collections.abc import Iterator

from pedecure import __version__
from pedecure.decomposition.design import Design
from pedecure.evaluation.analysis import Fit
from pedecure.evaluation.plan import Plan


def published_sentences(fit: Fit, design: Design) -> Iterator[str]:
    count = len(fit.kinds)
    start = f"Using pedecure {__version__}, we extracted {count} component{'s' * (count > 1)} by"
    return fit.method.published_sentences(start, fit.components, design)


def extension_sentences(fit: Fit, plan: Plan) -> Iterator[str]:
    yield (
        "The following steps are the software's own, and not part of the published method. In each fit, "
        "terms were centred and scaled to unit variance, and a term of several columns was orthogonalized."
    )
    yield from fit.method.extension_sentences(fit.components, plan.design, len(plan.training))
    if fit.adjustment and plan.design.nuisance:
        yield (
            "A second, adjusted score (ADJ) came from the software's whitened fit: a cross-validated blend "
            "of ridge regressions of the outcome on the features, with the nuisance terms as covariates. The "
            "effect of each person's nuisance values, estimated from cross-validated scores, was subtracted."
        )
    if not fit.exact:
        yield (
            "Given the size of the data, residual, PCA, AC-PCA and later PLS components were Krylov-subspace "
            "approximations, only the features' leading directions were whitened, and the noise correction's "
            "effective dimension was estimated on a subsample."
        )
