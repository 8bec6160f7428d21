"""Which figures an analysis has, and how its kind of features is drawn."""

from collections.abc import Mapping

from pedecure.decomposition.arrays import Floats
from pedecure.evaluation.analysis import Analysis
from pedecure.evaluation.correlations import component_names
from pedecure.features.connectivity.edges import EdgeSpace
from pedecure.outputs.study import Study
from pedecure.report import charts, sample
from pedecure.report.brain import Brain
from pedecure.report.canvas import Gallery
from pedecure.report.feature_charts import bars, matrices
from pedecure.report.findings import TITLES
from pedecure.report.slices import map_slices, outline_slices

MOST_COMPONENTS = 6


def illustrate(study: Study, analysis: Analysis, brain: Brain | None, gallery: Gallery) -> None:
    def add_maps(name: str, vectors: Mapping[str, Floats], count: int, *, signed: bool = True) -> None:
        if brain:
            gallery.add(name, map_slices(brain, vectors, signed=signed), "png")
        elif isinstance(study.space, EdgeSpace):
            gallery.add(name, matrices(study.space, vectors, signed=signed), "svg")
        else:
            gallery.add(name, bars(study.space, vectors, count, signed=signed), "svg")

    sample.illustrate(study, gallery)
    if brain and brain.lesions:
        add_maps(
            "coverage", {"Mean over all included participants": analysis.fit.projection.mean}, 0, signed=False
        )
    elif brain:
        gallery.add("coverage", outline_slices(brain, regions=bool(study.space.names)), "png")
    if len(analysis.fit.components.path.get("criterion", ())) > 1:
        gallery.add("tuning", charts.tuning_chart(analysis.fit.components), "svg")
    if analysis.evidence.test and len(analysis.evidence.test.null):
        gallery.add("permutations", charts.null_chart(analysis.evidence.test), "svg")
    gallery.add(
        "comparison",
        charts.comparison_chart(analysis.comparison.associations, len(analysis.plan.design.outcome)),
        "svg",
    )

    for name in analysis.evidence.leading[: 2 * MOST_COMPONENTS]:
        gallery.add(f"comp-{name}_scores", charts.scores_chart(analysis.evidence, name), "svg")
    for index, name in enumerate(component_names(len(analysis.fit.kinds))[:MOST_COMPONENTS]):
        leads = name in analysis.evidence.leading
        add_maps(f"comp-{name}_maps", component_maps(analysis, index), 20 if leads else 10)
    if analysis.resampling:
        shares = {TITLES[method]: values for method, values in analysis.resampling.top_share.items()}
        add_maps("topshare", shares, 15, signed=False)


def component_maps(analysis: Analysis, index: int) -> dict[str, Floats]:
    """By title, the one to interpret first."""
    name, loadings = f"PC{index + 1}", analysis.fit.projection.components
    if index >= analysis.fit.components.n_outcome:
        residual = " (residual: no outcome signal)" if analysis.fit.kinds[index] == "residual" else ""
        return {f"{name} loadings{residual}": loadings[index]}
    maps = {"pattern": analysis.maps.patterns, "loadings": loadings, "stability": analysis.maps.stability}
    return {f"{name} {title}": values[index] for title, values in maps.items() if values is not None}
