"""The methods text on the feature-wise tests."""

from collections.abc import Iterator

from pedecure.anatomy.clusters import MOST_PEAKS, PEAKS_APART_MM
from pedecure.evaluation.analysis import Analysis
from pedecure.evaluation.featurewise.enhancement import HEIGHT_POWER
from pedecure.evaluation.permutation import LEVEL
from pedecure.outputs.study import Study

WHERE_REFERENCES = {
    "Benjamini and Hochberg": "Benjamini Y, Hochberg Y (1995). Journal of the Royal Statistical Society B "
    "57, 289–300.",
    "Desikan et al.": "Desikan RS et al. (2006). NeuroImage 31, 968–980.",
    "Nichols and Holmes": "Nichols TE, Holmes AP (2002). Human Brain Mapping 15, 1–25.",
    "Smith and Nichols": "Smith SM, Nichols TE (2009). NeuroImage 44, 83–98.",
}


def where_sentences(study: Study, analysis: Analysis) -> Iterator[str]:
    if not (effects := analysis.maps.effects):
        return
    plan, known = analysis.plan, study.whereabouts
    adjusted = " and the nuisance terms, with their curves and interactions" if plan.design.nuisance else ""
    own_mean = (
        ", with a mean for each set of rows that were compared among themselves" if effects.within else ""
    )
    df = f"{effects.df:,}" if effects.signed else f"{len(effects.columns)} and {effects.df:,}"
    yield (
        f"To locate the effect, each of the {study.space.unit} was regressed on the outcome{adjusted}"
        f"{own_mean} ({effects.letter} with {df} degrees of freedom)."
    )
    dependent = "" if plan.units is None else " and for dependent rows"
    yield (
        f"Two-sided p-values came from a version of {effects.letter} that allows for unequal variances"
        f"{dependent}. It was compared with {effects.n_permutations:,} permutations of the outcome's "
        f"residuals and with {effects.n_flips:,} random changes of their signs, and the larger p-value "
        "was kept."
    )
    yield (
        "The family-wise error was controlled by the maximum statistic (Nichols and Holmes 2002), and the "
        "false discovery rate by the method of Benjamini and Hochberg (1995), from a null distribution "
        "pooled over features."
    )
    if known.enhancement:
        yield (
            f"Threshold-free cluster enhancement (Smith and Nichols 2009; "
            f"E = {known.enhancement.extent_power:g}, H = {HEIGHT_POWER:g}) was applied to that statistic, "
            "and corrected by its maximum."
        )
    if known.places and known.places.complete:
        touching = "an edge of the mesh" if known.meshes else "a face"
        yield (
            f"Clusters were {study.space.unit} of one sign with a corrected p ≤ {LEVEL} that shared "
            f"{touching}, and up to {MOST_PEAKS} peaks at least {PEAKS_APART_MM} mm apart were "
            "listed for each."
        )
    if known.naming:
        cited = "" if study.settings.label_atlas else " (Desikan et al. 2006)"
        yield f"Places were named from {known.naming.source}{cited}."
