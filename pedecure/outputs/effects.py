"""The feature-wise tests as files: a table of named features or of clusters, and statistical maps."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pedecure.anatomy.clusters import MOST_PEAKS, PEAKS_APART_MM, cluster_table
from pedecure.decomposition.arrays import Floats
from pedecure.evaluation.featurewise.effects import Effects
from pedecure.evaluation.permutation import LEVEL
from pedecure.outputs.formats import File, label
from pedecure.outputs.study import Study
from pedecure.resources import in_threads

if TYPE_CHECKING:
    from pedecure.outputs.tree import Tree

_ROBUST = "from rearrangements of a statistic that allows for unequal spread and dependent rows"
_MEANINGS = {
    "effect": "The feature's change, in its own units, for one unit of the outcome or against the outcome's "
    "first level, with the nuisance terms held fixed.",
    "t": "The ordinary regression's t for that effect.",
    "F": "The ordinary regression's F for all the outcome's columns.",
    "p": f"Two-sided and uncorrected, {_ROBUST}.",
    "p_fdr": "That p, adjusted for the false discovery rate (Benjamini and Hochberg).",
    "p_fwe": f"Corrected for the family-wise error by the maximum, {_ROBUST}.",
    "tfce": "The statistic after threshold-free cluster enhancement.",
    "p_tfce": "The enhanced statistic's p, corrected for the family-wise error by the maximum.",
    "cluster": "Numbered from the largest.",
    "peak": f"1 is the cluster's highest. Up to {MOST_PEAKS} are listed, {PEAKS_APART_MM} mm or more apart.",
    "size": "The cluster's number of voxels or vertices.",
    "region": "The region in which the peak lies.",
    "covers": "The regions that hold most of the cluster, with their shares of it.",
}
# The stat entity of each column's map.
_STATS = {"p_fdr": "pfdr", "p_fwe": "pfwe", "p_tfce": "ptfce"}


def effects_table(study: Study, effects: Effects) -> pd.DataFrame:
    """A row for each named feature or, for voxels and vertices, for each peak of each cluster."""
    known = study.whereabouts
    if known.places:
        return cluster_table(effects, known.places, known.naming)
    return pd.DataFrame({"name": study.space.names, **effects.table()})


def effect_files(tree: "Tree", effects: Effects) -> Iterator[File]:
    study, table = tree.study, effects_table(tree.study, effects)
    general: dict[str, Any] = {
        "Permutations": effects.n_permutations,
        "SignFlips": effects.n_flips,
        "DegreesOfFreedom": effects.df,
    }
    about: dict[str, Any] = general | {
        name: {"Description": meaning} for name in table if (meaning := _meaning(name))
    }
    if study.space.names:
        yield from tree.table("effects", table, **about, Coding=study.coding)
    else:
        naming = study.whereabouts.naming
        about |= {"Level": LEVEL, "Correction": "p_fwe" if effects.tfce is None else "p_tfce"}
        yield from tree.table("clusters", table, **about, Atlas=naming and naming.source)

    maps = dict(_maps(effects))
    painted = in_threads(study.space.maps, (values for _, values in maps.values()))
    for (entities, (meaning, _)), files in zip(maps.items(), painted, strict=True):
        yield from tree.maps("statmap", files, dict(entities), **general, Description=meaning)


def _maps(effects: Effects) -> Iterator[tuple[tuple[tuple[str, str], ...], tuple[str, Floats]]]:
    """Each map's entities, with its description and values."""
    for number, (name, slopes) in enumerate(zip(effects.columns, effects.slopes, strict=True), 1):
        # Numbered, as two levels may differ only in what a file name cannot hold.
        contrast = () if effects.signed else (("contrast", f"{number}{label(name, '')}"),)
        yield (*contrast, ("stat", "effect")), (f"{name}: {_MEANINGS['effect']}", slopes)
    for column, values in effects.table().items():
        if column == "p" or column in _STATS:
            # A map is 0 outside the mask, where a plain p would look most significant.
            stat = f"log{_STATS.get(column, column)}"
            yield (("stat", stat),), (f"−log10 of this p-value: {_MEANINGS[column]}", np.log10(1 / values))
        elif not column.startswith("effect"):
            yield (("stat", column),), (_MEANINGS[column], values)
    meaning = f"{effects.letter} where the corrected p is at most {LEVEL}, and 0 elsewhere."
    yield (("stat", "surviving"),), (meaning, effects.statistic * effects.surviving)


def _meaning(column: str) -> str | None:
    return _MEANINGS.get("effect" if column.startswith("effect_") else column)
