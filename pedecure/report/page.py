"""The HTML report: one file that needs no network."""

from collections.abc import Sequence
from logging import WARNING, LogRecord
from typing import Any

import jinja2

from pedecure import __version__
from pedecure.decomposition.terms import as_categories
from pedecure.evaluation.analysis import Analysis
from pedecure.evaluation.external import Validation
from pedecure.evaluation.permutation import LEVEL
from pedecure.outputs.study import Study
from pedecure.report import findings, sample
from pedecure.report.brain import VIEWER_SHARE
from pedecure.report.canvas import MOST_TERMS, Gallery
from pedecure.report.charts import MOST_POINTS, scores_chart
from pedecure.report.guard import optional
from pedecure.report.illustrations import MOST_COMPONENTS, component_maps, illustrate
from pedecure.report.methods import Section
from pedecure.report.opening import opening
from pedecure.report.performance_charts import MOST_SITES, illustrate_performance
from pedecure.report.pictures import Pictures
from pedecure.report.summary import applied_summary, printed_summary, warnings_in
from pedecure.report.tables import page_tables, validation_tables
from pedecure.report.where import Where
from pedecure.report.wording import decimals, listed


def render_page(
    study: Study,
    analysis: Analysis | Validation,
    messages: Sequence[LogRecord],
    methods: Sequence[Section],
    gallery: Gallery,
) -> str:
    """Draw the figures into the ``gallery``, and lay them out with the tables and the text."""
    evidence, performance = analysis.evidence, analysis.performance
    with optional("some of the figures"):
        illustrate_performance(evidence, performance, gallery)
    unlike: list[str] = []
    if isinstance(analysis, Analysis):
        particular, summary = _of_a_fit(study, analysis, gallery), printed_summary(analysis)
    else:
        particular, summary = _of_a_validation(study, analysis, gallery), applied_summary(analysis)
        unlike = [
            str(row.variable)
            for row in analysis.shift.itertuples()
            if row.notable and row.variable not in evidence.scores
        ]
    analysed = {row.participant for row in study.rows if row not in study.excluded}
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pedecure.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"count": "{:,}".format, "listed": listed, "decimals": decimals}
    return environment.get_template("page.html").render(
        **particular,
        study=study,
        analysis=analysis,
        design=evidence.design,
        version=__version__,
        people=len(analysed),
        findings=findings,
        opening=opening(evidence, performance, len(analysed), unlike),
        first=as_categories(evidence.design.outcome[0]),
        shown=bool(evidence.test and evidence.test.p <= LEVEL),
        leakage=evidence.leakage.query("component == 'PC1'"),
        warnings=warnings_in(messages),
        notes=[
            text
            for record in messages
            if record.levelno < WARNING and (text := record.getMessage()) != summary
        ],
        images=gallery.sources,
        most={"terms": MOST_TERMS, "points": MOST_POINTS, "components": MOST_COMPONENTS, "sites": MOST_SITES},
        methods=methods,
    )


def _of_a_fit(study: Study, analysis: Analysis, gallery: Gallery) -> dict[str, Any]:
    pictures, viewer, where = Pictures(study, gallery), None, Where.of(study, analysis)
    with optional("some of the figures"):
        pictures = Pictures.of(study, gallery)
        illustrate(study, analysis, pictures)
        viewed, values = next(iter(component_maps(analysis, 0).items()))
        if pictures.brain:
            viewer = {"title": viewed, "page": pictures.brain.viewer(values), "share": VIEWER_SHARE}
    return {
        "fitted": True,
        "rule": analysis.fit.components.tuning.get("rule"),
        "sites": analysis.comparison.sites,
        "tables": page_tables(study, analysis) | ({"where": where.table} if where else {}),
        "where": where,
        "pictures": pictures,
        "brain": pictures.brain,
        "viewer": viewer,
    }


def _of_a_validation(study: Study, validation: Validation, gallery: Gallery) -> dict[str, Any]:
    with optional("some of the figures"):
        sample.illustrate(study, gallery)
        for name in validation.evidence.leading[: 2 * MOST_COMPONENTS]:
            gallery.add(f"comp-{name}_scores", scores_chart(validation.evidence, name), "svg")
    tables = validation_tables(study, validation)
    return {"fitted": False, "rule": None, "sites": (), "tables": tables, "brain": None}
