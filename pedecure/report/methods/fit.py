"""The methods text's account of the fit: what is published, and what this software adds."""

from collections.abc import Iterator

from pedecure import __version__
from pedecure.decomposition.methods import Acpca, Pca, Pedecure
from pedecure.evaluation.analysis import Analysis


def published_sentences(analysis: Analysis) -> Iterator[str]:
    method, tuning, count = analysis.method, analysis.components.tuning, len(analysis.kinds)
    start = f"Using pedecure {__version__}, we extracted {count} component{'s' * (count > 1)} by"
    if isinstance(method, Pedecure):
        yield (
            f"{start} penalized decomposition using residuals (PeDecURe; Weinstein et al. 2023). It finds "
            "feature weights that maximize the squared covariance of the outcome with the features freed of "
            "nuisance effects, less λ times that of the nuisance terms with the features freed of outcome "
            "effects. Scores are the weighted sum of the original centred features, so scoring needs "
            "neither outcome nor nuisance values."
        )
        if not analysis.plan.design.nuisance:
            yield "With no nuisance term, nothing was penalized."
        elif tuning["rule"] == "published":
            yield (
                f"λ = {tuning['penalty']:g} was chosen from 0, 0.1, …, 10 by the in-sample rule of the "
                "authors' R package."
            )
        elif tuning["rule"] == "fixed":
            yield f"The penalty was fixed at λ = {_penalty(analysis)}."
        yield (
            "The software is an independent implementation, whose first component for one outcome column "
            "agrees with the authors' R package at the same λ and coding."
        )
    elif isinstance(method, Acpca):
        yield (
            f"{start} principal component analysis adjusted for confounding (AC-PCA; Lin et al. 2016), which "
            "does not use the outcome."
        )
        if tuning["rule"] == "fixed":
            yield f"The penalty was fixed at λ = {_penalty(analysis)}."
        else:
            goal = (
                "cut every component's dependence on the nuisance terms to 5% of the greatest without penalty"
            )
            yield (
                f"λ = {_penalty(analysis)} was the least on a grid from 0 to 10 that {goal}."
                if tuning["goal_reached"]
                else f"No λ on a grid from 0 to 10 {goal}, so the greatest was used."
            )
    elif isinstance(method, Pca):
        yield (
            f"{start} principal component analysis (PCA), which uses neither the outcome nor any nuisance "
            "term."
        )
    else:
        yield (
            f"{start} partial least squares (PLS) with deflation, which does not adjust for any nuisance "
            "term."
        )


def extension_sentences(analysis: Analysis) -> Iterator[str]:
    tuning, design = analysis.components.tuning, analysis.plan.design
    yield "The following steps are the software's own, and not part of the published method."
    yield (
        "In each fit, terms were centred and scaled to unit variance, and a term of several columns was "
        "orthogonalized."
    )
    if isinstance(analysis.method, Pedecure) and design.nuisance:
        correction = "a correction, from t = 0 to 1, for the noise in the estimated nuisance effects"
        if tuning["rule"] == "cv":
            joint = ", or of their joint one if greater" if design.entangled else ""
            yield (
                f"The penalty was chosen by {len(analysis.plan.training)}-fold cross-validation, not by the "
                "published rule, to maximize the held-out partial correlation with the outcome less the "
                f"root of the summed partial R² of the nuisance terms{joint}. The candidates ran from "
                f"λ = 0 to ∞, and then through {correction}. The fit on all participants chose "
                f"λ = {_penalty(analysis)} and t = {tuning['correction']:g}."
            )
        elif tuning["correction"]:
            yield f"We applied {correction}, fixed at t = {tuning['correction']:g}."
    if "residual" in analysis.kinds:
        yield (
            f"The objective does not determine components after PC{analysis.components.n_outcome}. These "
            "residual components were the directions of greatest variance orthogonal to all fitted effects, "
            "and carry no outcome signal."
        )
    if not analysis.exact:
        yield (
            "Given the size of the data, residual, PCA, AC-PCA and later PLS components were Krylov-subspace "
            "approximations, and the noise correction's effective dimension was estimated on a subsample."
        )


def _penalty(analysis: Analysis) -> str:
    return f"{analysis.components.tuning['penalty']:.3g}".replace("inf", "∞")
