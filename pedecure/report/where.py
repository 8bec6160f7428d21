"""Where the effect is, in words and as a table for the page."""

from typing import Any, Self

import numpy as np
import pandas as pd

from pedecure.decomposition.terms import as_categories
from pedecure.errors import some
from pedecure.evaluation.analysis import Analysis
from pedecure.evaluation.featurewise.effects import Effects
from pedecure.evaluation.permutation import LEVEL
from pedecure.features.volumes.voxels import VoxelSpace
from pedecure.outputs.effects import effects_table
from pedecure.outputs.study import Study
from pedecure.report.wording import listed

_MOST_NAMED, _MOST_CLUSTERS_NAMED = 5, 3
_MOST_ROWS, _MOST_CLUSTERS = 20, 10
_HEADINGS = {
    "size_mm2": "mm²",
    "size_mm3": "mm³",
    "p_fdr": "p (FDR)",
    "p_fwe": "p (FWE)",
    "p_tfce": "p (TFCE)",
    "covers": "Cluster covers",
}


class Where:
    """The page's account of the feature-wise tests."""

    def __init__(self, study: Study, analysis: Analysis, effects: Effects) -> None:
        self.study, self.design, self.effects = study, analysis.plan.design, effects
        self.count = int(effects.surviving.sum())
        self.results = effects_table(study, effects)

    @classmethod
    def of(cls, study: Study, analysis: Analysis) -> Self | None:
        """None if the tests were not made."""
        return cls(study, analysis, analysis.maps.effects) if analysis.maps.effects else None

    @property
    def level(self) -> str:
        enhanced = "" if self.effects.tfce is None else ", with threshold-free cluster enhancement"
        return f"family-wise error corrected p ≤ {LEVEL}{enhanced}"

    @property
    def sentences(self) -> str:
        return " ".join(self.paragraphs)

    @property
    def paragraphs(self) -> list[str]:
        """Where the effect is and at what corrected level, or that no place survives."""
        effects, space = self.effects, self.study.space
        if 1 / (effects.n_permutations + 1) > LEVEL:
            return [
                f"No place can survive correction: {effects.n_permutations} permutations cannot reach "
                f"p = {LEVEL}. Raise --n-permutations."
            ]
        discovered = np.sum(effects.p_fdr <= LEVEL)
        looser = f"A false discovery rate of {LEVEL}, which is a looser standard, finds {discovered:,}."
        among = f"{space.n_features:,} {space.unit}"
        if not self.count:
            rest = (
                looser if discovered else "A pattern can be real and yet too spread out to show in one place."
            )
            return [f"No place survives correction among the {among} ({self.level}).", rest]
        verb = "survives" if self.count == 1 else "survive"
        opening = f"{self.count:,} of the {among} {verb} correction ({self.level})."
        places = self._named() if space.names else self._clustered()
        return [opening, *places, *([looser] if discovered > self.count else [])]

    def _direction(self, statistic: float) -> str:
        """What a t of this sign means."""
        lesions = isinstance(self.study.space, VoxelSpace) and self.study.space.reader.lesions
        subject, up, down = (
            ("lesions", "more common", "less common") if lesions else ("values", "higher", "lower")
        )
        if not self.effects.signed:
            return f"{subject} vary with {listed([term.name for term in self.design.outcome])}"
        term, change = as_categories(self.design.outcome[0]), up if statistic > 0 else down
        if term.levels:
            return (
                f"{subject} are {change} where {term.name} is {term.levels[1]} rather than {term.levels[0]}"
            )
        return f"{subject} are {change} with greater {term.name}"

    def _named(self) -> list[str]:
        letter, found = self.effects.letter, self._surviving_features()
        sentences = []
        for _, own in found.groupby(found[letter] > 0, sort=False):
            first = own.iloc[0]
            names = [f"{first['name']} ({letter} = {first[letter]:.1f})", *own["name"].iloc[1:]]
            sentences.append(f"In {some(names, _MOST_NAMED)}, {self._direction(first[letter])}.")
        return sentences

    def _clustered(self) -> list[str]:
        peaks = self.results[self.results["peak"] == 1]
        places = self.study.whereabouts.places
        if places and not places.complete:
            sentences = ["Without a --mesh they cannot be divided into clusters."]
        else:
            sentences = [
                f"They form {len(peaks):,} clusters." if len(peaks) > 1 else "They form one cluster."
            ]
        # Specks are left to the table.
        large = peaks[peaks["size"] >= peaks["size"].max() / 10].head(_MOST_CLUSTERS_NAMED)
        for peak in large.to_dict("records"):
            statistic = peak[self.effects.letter]
            details = f"{_size(peak, self.study.space.unit)}, peak {self.effects.letter} = {statistic:.1f}"
            sentences.append(
                f"In cluster {peak['cluster']} ({details}), {self._direction(statistic)}.{_place(peak)}"
            )
        return sentences

    def _surviving_features(self) -> pd.DataFrame:
        found = self.results[self.effects.surviving]
        return found.sort_values(self.effects.letter, key=np.abs, ascending=False, kind="stable")

    @property
    def table(self) -> pd.DataFrame:
        """The first of what survives, as text."""
        if self.study.space.names:
            table = self._surviving_features().head(_MOST_ROWS)
        else:
            table = self.results[self.results["cluster"] <= _MOST_CLUSTERS].astype(object)
            # A cluster's own figures stand once, beside its highest peak.
            shared = table.columns.intersection(["cluster", "size", "size_mm2", "size_mm3", "covers"])
            table.loc[table["peak"] > 1, shared] = None
            table = table.drop(columns=["peak", "p", "p_fdr", "tfce"], errors="ignore")
            table = table.rename(columns={"size": self.study.space.unit})
        table = table.dropna(axis=1, how="all").astype(object).map(_cell)
        return table.rename(columns=lambda name: _HEADINGS.get(name) or _capitalised(name))


def _size(peak: dict[Any, Any], unit: str) -> str:
    for column in ("size_mm2", "size_mm3"):
        if pd.notna(peak.get(column)):
            return f"{peak[column]:,.0f} {_HEADINGS[column]}"
    return f"{peak['size']:,} {unit}"


def _place(peak: dict[Any, Any]) -> str:
    """Sentences on where a cluster's peak is, and how far the cluster reaches."""
    words = []
    if isinstance(region := peak.get("region"), str):
        words.append(region if region.startswith("near ") else f"in {region}")
    elif pd.notna(peak.get("structure")):
        words.append(f"in {peak['structure']}")
    if pd.notna(peak.get("x")):
        words.append(f"at x, y, z = {peak['x']:z.0f}, {peak['y']:z.0f}, {peak['z']:z.0f} mm")
    sentences = f" Its peak is {', '.join(words)}."
    if isinstance(covers := peak.get("covers"), str) and not covers.endswith("(100%)"):
        sentences += f" Its largest shares are in {listed(covers.split('; ')[:3])}."
    return sentences


def _capitalised(name: str) -> str:
    return name if len(name) == 1 else name[0].upper() + name[1:]


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:z.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)
