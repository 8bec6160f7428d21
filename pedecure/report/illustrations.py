"""Which figures an analysis has, and how its kind of features is drawn."""

from pedecure.decomposition.arrays import Floats
from pedecure.evaluation.analysis import Analysis
from pedecure.evaluation.correlations import component_names
from pedecure.evaluation.permutation import LEVEL
from pedecure.outputs.study import Study
from pedecure.report import charts, sample
from pedecure.report.findings import TITLES
from pedecure.report.pictures import Pictures

MOST_COMPONENTS = 6


def illustrate(study: Study, analysis: Analysis, pictures: Pictures) -> None:
    gallery = pictures.gallery
    sample.illustrate(study, gallery)
    pictures.add_coverage(analysis.fit.projection.mean)
    if vectors := where_maps(analysis):
        pictures.add_anatomy("where", vectors)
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
        pictures.add(f"comp-{name}_maps", component_maps(analysis, index), 20 if leads else 10)
    if analysis.resampling:
        shares = {TITLES[method]: values for method, values in analysis.resampling.top_share.items()}
        pictures.add("topshare", shares, 15, signed=False)


def where_maps(analysis: Analysis) -> dict[str, Floats]:
    """By title: the statistic where it survives correction, and the pattern unless it may be noise alone."""
    maps, effects, test = {}, analysis.maps.effects, analysis.evidence.test
    if effects and effects.surviving.any():
        maps[f"{effects.letter}, where the corrected p ≤ {LEVEL}"] = effects.statistic * effects.surviving
    if analysis.maps.patterns is not None and (maps or (test and test.p <= LEVEL)):
        score = test.headline if test else "PC1"
        maps[f"{score} pattern"] = analysis.maps.patterns[score]
    return maps


def component_maps(analysis: Analysis, index: int) -> dict[str, Floats]:
    """By title, the one to interpret first."""
    name, loadings = f"PC{index + 1}", analysis.fit.projection.components
    if index >= analysis.fit.components.n_outcome:
        residual = " (residual: no outcome signal)" if analysis.fit.kinds[index] == "residual" else ""
        return {f"{name} loadings{residual}": loadings[index]}
    patterns, stability = analysis.maps.patterns or {}, analysis.maps.stability
    maps = {f"{score} pattern": patterns[score] for score in (name, f"ADJ{index + 1}") if score in patterns}
    maps[f"{name} loadings"] = loadings[index]
    if stability is not None:
        maps[f"{name} stability"] = stability[index]
    return maps
