"""The methods text: true to the settings, with the published method set apart from the extensions."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from pedecure.evaluation.analysis import Analysis
from pedecure.evaluation.external import Validation
from pedecure.outputs.study import Study
from pedecure.report.findings import cautions
from pedecure.report.methods.data import feature_sentences, sample_sentences
from pedecure.report.methods.evidence import evidence_sentences, study_sentences
from pedecure.report.methods.fit import extension_sentences, published_sentences
from pedecure.report.methods.performance import (
    PERFORMANCE_REFERENCES,
    external_sentences,
    performance_sentences,
)
from pedecure.report.methods.where import WHERE_REFERENCES, where_sentences

# A heading and its paragraphs.
Section = tuple[str, list[str]]

# A methods text is made to be published, so it names nobody.
_IDS = re.compile(r"sub-[\w+-]+(?:, sub-[\w+-]+)*(?: and \d+ more)?")
_REFERENCES = {
    "Freedman and Lane": "Freedman D, Lane D (1983). Journal of Business and Economic Statistics 1, 292–298.",
    "Haufe et al.": "Haufe S et al. (2014). NeuroImage 87, 96–110.",
    "Lin et al.": "Lin Z et al. (2016). Proceedings of the National Academy of Sciences 113, 14662–14667.",
    "Weinstein et al.": "Weinstein SM, Davatzikos C, Doshi J, Linn KA, Shinohara RT (2023). Biostatistics. "
    "doi:10.1093/biostatistics/kxac031",
    **WHERE_REFERENCES,
    **PERFORMANCE_REFERENCES,
}


def methods_text(
    study: Study, analysis: Analysis | Validation, warnings: Sequence[str] = ()
) -> list[Section]:
    """Every caution about the evidence, and each of the run's ``warnings``, is in it."""
    sections = _fitted(study, analysis) if isinstance(analysis, Analysis) else _applied(study, analysis)
    if fired := [
        *cautions(analysis.evidence, analysis.performance),
        *(_IDS.sub("those named in the log", one) for one in warnings),
    ]:
        sections.append(("Cautions", fired))
    whole = " ".join(text for _, texts in sections for text in texts)
    return [
        *sections,
        ("References", [entry for cited, entry in sorted(_REFERENCES.items()) if cited in whole]),
    ]


def _fitted(study: Study, analysis: Analysis) -> list[Section]:
    design = analysis.plan.design
    extensions = _paragraphs(
        extension_sentences(analysis.fit, analysis.plan),
        evidence_sentences(study, analysis),
        performance_sentences(analysis.evidence, analysis.performance),
        where_sentences(study, analysis),
        study_sentences(analysis),
    )
    return [
        ("Data", _paragraphs(sample_sentences(study, design), feature_sentences(study))),
        ("Published method", _paragraphs(published_sentences(analysis.fit, design))),
        ("Extensions of the pedecure software", extensions),
    ]


def _applied(study: Study, validation: Validation) -> list[Section]:
    # Some who were scored may be left out of the evidence.
    analysed = replace(study, rows=tuple(row for row in study.rows if row not in study.excluded))
    return [
        ("Data", _paragraphs(sample_sentences(analysed, validation.evidence.design))),
        ("External validation", _paragraphs(external_sentences(study, validation))),
    ]


def _paragraphs(*groups: Iterable[str]) -> list[str]:
    return [text for sentences in groups if (text := " ".join(sentences))]


def as_markdown(sections: Sequence[Section]) -> str:
    """With whatever in a user's names would be taken for markup escaped."""
    markup = re.compile(r"[\\`*<\[$~&]|(?<![^\W_])_|_(?![^\W_])")
    blocks = ["# Methods"]
    for heading, texts in sections:
        blocks += [f"## {heading}", *(markup.sub(r"\\\g<0>", " ".join(text.split())) for text in texts)]
    return "\n\n".join(blocks) + "\n"
