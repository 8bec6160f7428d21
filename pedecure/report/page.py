"""The HTML report: one file that needs no network."""

from collections.abc import Sequence
from logging import WARNING, LogRecord

import jinja2

from pedecure import __version__
from pedecure.evaluation.analysis import Analysis
from pedecure.outputs.study import Study
from pedecure.report import findings
from pedecure.report.brain import VIEWER_SHARE
from pedecure.report.canvas import MOST_TERMS, Gallery
from pedecure.report.charts import MOST_POINTS
from pedecure.report.guard import optional
from pedecure.report.illustrations import MOST_COMPONENTS, component_maps, illustrate
from pedecure.report.methods import Section
from pedecure.report.pictures import Pictures
from pedecure.report.tables import page_tables
from pedecure.report.where import Where


def render_page(
    study: Study,
    analysis: Analysis,
    messages: Sequence[LogRecord],
    methods: Sequence[Section],
    gallery: Gallery,
) -> str:
    """Draw the figures into the ``gallery``, and lay them out with the tables and the text."""
    pictures, viewer, where = Pictures(study, gallery), None, Where.of(study, analysis)
    with optional("some of the figures"):
        pictures = Pictures.of(study, gallery)
        illustrate(study, analysis, pictures)
        viewed, values = next(iter(component_maps(analysis, 0).items()))
        if pictures.brain:
            viewer = {"title": viewed, "page": pictures.brain.viewer(values), "share": VIEWER_SHARE}
    summary = findings.printed_summary(analysis)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pedecure.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"count": "{:,}".format, "listed": findings.listed, "decimals": findings.decimals}
    return environment.get_template("page.html").render(
        study=study,
        analysis=analysis,
        design=analysis.plan.design,
        version=__version__,
        rule=analysis.fit.components.tuning.get("rule"),
        people=len({row.participant for row in study.rows}),
        findings=findings,
        shown=bool(analysis.evidence.test and analysis.evidence.test.p <= findings.LEVEL),
        leakage=analysis.evidence.leakage.query("component == 'PC1'"),
        warnings=[record.getMessage() for record in messages if record.levelno >= WARNING],
        notes=[
            text
            for record in messages
            if record.levelno < WARNING and (text := record.getMessage()) != summary
        ],
        tables=page_tables(study, analysis) | ({"where": where.table} if where else {}),
        where=where,
        pictures=pictures,
        images=gallery.sources,
        brain=pictures.brain,
        viewer=viewer,
        most={"terms": MOST_TERMS, "points": MOST_POINTS, "components": MOST_COMPONENTS},
        methods=methods,
    )
