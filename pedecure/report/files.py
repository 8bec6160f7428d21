"""The report's files. Matplotlib is imported only if something is to be drawn."""

from collections.abc import Iterator, Sequence
from logging import LogRecord

from pedecure.evaluation.analysis import Analysis
from pedecure.evaluation.external import Validation
from pedecure.outputs.formats import File
from pedecure.outputs.study import Study
from pedecure.report.guard import optional
from pedecure.report.methods import Section, as_markdown, methods_text
from pedecure.report.summary import warnings_in


def report_files(
    study: Study, analysis: Analysis | Validation, messages: Sequence[LogRecord]
) -> Iterator[File]:
    """The methods text, the resampling study's figure and, unless it is switched off, the page."""
    methods: list[Section] = []
    with optional("the methods text"):
        methods = methods_text(study, analysis, warnings_in(messages))
    if methods:
        yield f"logs/desc-{study.name}_methods.md", as_markdown(methods).encode(errors="replace")
    resampling = analysis.resampling if isinstance(analysis, Analysis) else None
    if study.settings.no_report and not resampling:
        return

    from pedecure.report.canvas import Gallery, plain_style
    from pedecure.report.page import render_page
    from pedecure.report.study_chart import study_boxplots

    gallery, files = Gallery(study.name), []
    with plain_style(), optional("the report"):
        if resampling:
            gallery.add("study", study_boxplots(resampling), "svg", "png")
        if not study.settings.no_report:
            page = render_page(study, analysis, messages, methods, gallery)
            files.append((f"desc-{study.name}_report.html", page.encode(errors="replace")))
    yield from files + gallery.files
