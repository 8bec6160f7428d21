"""The methods text: the data and the fit, with the published method set apart from this software's additions."""

import re
from collections.abc import Iterable, Iterator, Sequence
from logging import LogRecord

from pedecure import __version__
from pedecure.decomposition.methods import Acpca, Pca, Pedecure
from pedecure.decomposition.terms import Term
from pedecure.evaluation.analysis import Analysis
from pedecure.outputs.study import Study
from pedecure.report.findings import listed
from pedecure.report.methods_evidence import evidence_sentences, study_sentences
from pedecure.scan import UNKNOWN_SPACE

# A heading and its paragraphs.
Section = tuple[str, list[str]]

_REFERENCES = {
    "Freedman and Lane": "Freedman D, Lane D (1983). Journal of Business and Economic Statistics 1, 292–298.",
    "Haufe et al.": "Haufe S et al. (2014). NeuroImage 87, 96–110.",
    "Lin et al.": "Lin Z et al. (2016). Proceedings of the National Academy of Sciences 113, 14662–14667.",
    "Weinstein et al.": "Weinstein SM, Davatzikos C, Doshi J, Linn KA, Shinohara RT (2023). Biostatistics. "
    "doi:10.1093/biostatistics/kxac031",
}


def methods_text(study: Study, analysis: Analysis, messages: Sequence[LogRecord]) -> list[Section]:
    def paragraphs(*groups: Iterable[str]) -> list[str]:
        return [text for sentences in groups if (text := " ".join(sentences))]

    sections = [
        ("Data", paragraphs(_sample(study, analysis), _features(study, messages))),
        ("Published method", paragraphs(_published(analysis))),
        (
            "Extensions of the pedecure software",
            paragraphs(_extensions(analysis), evidence_sentences(study, analysis), study_sentences(analysis)),
        ),
    ]
    whole = " ".join(text for _, texts in sections for text in texts)
    return [*sections, ("References", [entry for cited, entry in _REFERENCES.items() if cited in whole])]


def as_markdown(sections: Sequence[Section]) -> str:
    """With whatever in a user's names would be taken for markup escaped."""
    markup = re.compile(r"[\\`*<\[$~&]|(?<![^\W_])_|_(?![^\W_])")
    blocks = ["# Methods"]
    for heading, texts in sections:
        blocks += [f"## {heading}", *(markup.sub(r"\\\g<0>", " ".join(text.split())) for text in texts)]
    return "\n\n".join(blocks) + "\n"


def _sample(study: Study, analysis: Analysis) -> Iterator[str]:
    design, people = analysis.plan.design, len({row.participant for row in study.rows})
    sessions = f", with {design.n:,} sessions as separate observations" if design.n > people else ""
    yield f"We analysed {people:,} participants{sessions}."
    if study.settings.where:
        yield f"The sample was restricted to {study.settings.where}."
    if study.excluded:
        unit = "sessions or participants" if any(row.session for row in study.excluded) else "participants"
        yield f"Excluded {unit} numbered {len(study.excluded):,}."
    for role, terms in (("outcome", design.outcome), ("nuisance term", design.nuisance)):
        names = listed(list(map(_described, terms))) if terms else ""
        yield (
            f"The {role}{'s were' if terms[1:] else ' was'} {names}." if terms else f"No {role} was modelled."
        )


def _described(term: Term) -> str:
    if len(term.levels) > 5:
        return f"{term.name} ({len(term.levels)} categories)"
    if term.levels:
        return f"{term.name} ({listed(list(term.levels[1:]))} versus {term.levels[0]})"
    return f"{term.name} ({'numeric' if term.width == 1 else f'{term.width} numeric columns'})"


def _features(study: Study, messages: Sequence[LogRecord]) -> Iterator[str]:
    space, settings = study.space, study.settings
    source = f" from {listed([path.name for path in settings.table])}" if settings.table else ""
    template = f" in {space.template} space" if space.template != UNKNOWN_SPACE and not space.names else ""
    yield f"The features were {space.n_features:,} {'measures' if space.unit == 'features' else space.unit}{source}{template}."
    if settings.connectivity and settings.atlas:
        yield (
            f"They were correlations (Ledoit-Wolf estimates) between the mean time series of the regions of "
            f"{settings.atlas.name}, denoised with nilearn's {settings.connectivity} strategy."
        )
    elif settings.atlas and space.unit == "regions":
        yield f"Each was the {settings.region_summary} within a region of {settings.atlas.name}."
    if space.unit in ("voxels", "vertices", "regions"):
        if settings.mask:
            yield f"The analysis was confined to the mask {settings.mask.name}."
        for record in messages:
            if rule := re.fullmatch(r"Default mask: .*? with (.*)", record.getMessage()):
                yield f"The mask held the {space.unit} with {rule[1]}"
    if space.kind in ("voxels", "regions"):
        if settings.resample:
            yield "Images on another grid were resampled to the commonest one."
        if settings.smoothing_fwhm:
            yield f"Images were first smoothed with a Gaussian kernel of {settings.smoothing_fwhm:g} mm FWHM."
    included = set(study.rows)
    if study.selection and any(
        scan.acquisitions[1:] for scan in study.selection.scans if scan.row in included
    ):
        yield "Repeated scans were averaged."
    if study.left_out:
        yield f"Other {space.unit} were left out ({'; '.join(sorted(set(study.left_out.values()))[:5])})."
    yield (
        "Each feature was z-scored once, on all included participants, without reference to any variable."
        if study.standardized
        else "Features were centred and not scaled."
    )


def _published(analysis: Analysis) -> Iterator[str]:
    method, tuning, count = analysis.method, analysis.components.tuning, len(analysis.kinds)
    start = f"Using pedecure {__version__}, we extracted {count} component{'s' * (count > 1)} by"
    if isinstance(method, Pedecure):
        yield (
            f"{start} penalized decomposition using residuals (PeDecURe; Weinstein et al. 2023). It finds feature "
            "weights that maximize the squared covariance of the outcome with the features freed of nuisance "
            "effects, less λ times that of the nuisance terms with the features freed of outcome effects. Scores are "
            "the weighted sum of the original centred features, so scoring needs neither outcome nor nuisance values."
        )
        if not analysis.plan.design.nuisance:
            yield "With no nuisance term, nothing was penalized."
        elif tuning["rule"] == "published":
            yield f"λ = {tuning['penalty']:g} was chosen from 0, 0.1, …, 10 by the in-sample rule of the authors' R package."
        elif tuning["rule"] == "fixed":
            yield f"The penalty was fixed at λ = {_penalty(analysis)}."
        yield (
            "The software is an independent implementation, whose first component for one outcome column agrees "
            "with the authors' R package at the same λ and coding."
        )
    elif isinstance(method, Acpca):
        yield f"{start} principal component analysis adjusted for confounding (AC-PCA; Lin et al. 2016), which does not use the outcome."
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
        yield f"{start} principal component analysis (PCA), which uses neither the outcome nor any nuisance term."
    else:
        yield f"{start} partial least squares (PLS) with deflation, which does not adjust for any nuisance term."


def _extensions(analysis: Analysis) -> Iterator[str]:
    tuning, design = analysis.components.tuning, analysis.plan.design
    yield "The following steps are the software's own, and not part of the published method."
    yield "In each fit, terms were centred and scaled to unit variance, and a term of several columns was orthogonalized."
    if isinstance(analysis.method, Pedecure) and design.nuisance:
        correction = "a correction, from t = 0 to 1, for the noise in the estimated nuisance effects"
        if tuning["rule"] == "cv":
            yield (
                f"The penalty was chosen by {len(analysis.plan.training)}-fold cross-validation, not by the published "
                "rule, to maximize the held-out partial correlation with the outcome less the root of the summed "
                f"partial R² of the nuisance terms. The candidates ran from λ = 0 to ∞, and then through {correction}. "
                f"The fit on all participants chose λ = {_penalty(analysis)} and t = {tuning['correction']:g}."
            )
        elif tuning["correction"]:
            yield f"We applied {correction}, fixed at t = {tuning['correction']:g}."
    if "residual" in analysis.kinds:
        yield (
            f"The objective does not determine components after PC{analysis.components.n_outcome}. These residual "
            "components were the directions of greatest variance orthogonal to all fitted effects, and carry no "
            "outcome signal."
        )
    if not analysis.exact:
        yield (
            "Given the size of the data, residual, PCA, AC-PCA and later PLS components were Krylov-subspace "
            "approximations, and the noise correction's effective dimension was estimated on a subsample."
        )


def _penalty(analysis: Analysis) -> str:
    return f"{analysis.components.tuning['penalty']:.3g}".replace("inf", "∞")
