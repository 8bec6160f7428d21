"""The methods text: true to the settings, with the published method set apart from the extensions."""

import re
from collections.abc import Iterable, Sequence

from pedecure.evaluation.analysis import Analysis
from pedecure.outputs.study import Study
from pedecure.report.methods.data import feature_sentences, sample_sentences
from pedecure.report.methods.evidence import evidence_sentences, study_sentences
from pedecure.report.methods.fit import extension_sentences, published_sentences
from pedecure.report.methods.where import WHERE_REFERENCES, where_sentences

# A heading and its paragraphs.
Section = tuple[str, list[str]]

_REFERENCES = {
    "Freedman and Lane": "Freedman D, Lane D (1983). Journal of Business and Economic Statistics 1, 292–298.",
    "Haufe et al.": "Haufe S et al. (2014). NeuroImage 87, 96–110.",
    "Lin et al.": "Lin Z et al. (2016). Proceedings of the National Academy of Sciences 113, 14662–14667.",
    "Weinstein et al.": "Weinstein SM, Davatzikos C, Doshi J, Linn KA, Shinohara RT (2023). Biostatistics. "
    "doi:10.1093/biostatistics/kxac031",
} | WHERE_REFERENCES


def methods_text(study: Study, analysis: Analysis) -> list[Section]:
    def paragraphs(*groups: Iterable[str]) -> list[str]:
        return [text for sentences in groups if (text := " ".join(sentences))]

    sections = [
        ("Data", paragraphs(sample_sentences(study, analysis), feature_sentences(study))),
        ("Published method", paragraphs(published_sentences(analysis.fit, analysis.plan.design))),
        (
            "Extensions of the pedecure software",
            paragraphs(
                extension_sentences(analysis.fit, analysis.plan),
                evidence_sentences(study, analysis),
                where_sentences(study, analysis),
                study_sentences(analysis),
            ),
        ),
    ]
    whole = " ".join(text for _, texts in sections for text in texts)
    return [
        *sections,
        ("References", [entry for cited, entry in sorted(_REFERENCES.items()) if cited in whole]),
    ]


def as_markdown(sections: Sequence[Section]) -> str:
    """With whatever in a user's names would be taken for markup escaped."""
    markup = re.compile(r"[\\`*<\[$~&]|(?<![^\W_])_|_(?![^\W_])")
    blocks = ["# Methods"]
    for heading, texts in sections:
        blocks += [f"## {heading}", *(markup.sub(r"\\\g<0>", " ".join(text.split())) for text in texts)]
    return "\n\n".join(blocks) + "\n"
