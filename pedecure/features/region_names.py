"""What a region's name means, however a tool spells it.

One rule serves a saved model's features, the tables of different participants, and an atlas's labels.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

_SEPARATORS = re.compile(r"[\s_.,:/&()\[\]-]+")
_SIDES = {"l": "left", "lh": "left", "left": "left", "r": "right", "rh": "right", "right": "right"}
# "and" goes because Destrieux's G_and_S is also written G&S, and G.S by R.
_FILLERS = frozenset(["and", "of", "ctx", "hemi", "hemisphere", "proper"])
_MEASURES = {
    **dict.fromkeys(("thickness", "thickavg", "thick"), "thickness"),
    **dict.fromkeys(("thicknessstd", "thickstd"), "thicknessstd"),
    **dict.fromkeys(("area", "surfavg", "surfarea"), "area"),
    **dict.fromkeys(("volume", "vol", "grayvol"), "volume"),
    **{name: name for name in ("meancurv", "gauscurv", "foldind", "curvind")},
}
# ENIGMA's, FSL FIRST's and SynthSeg's names for FreeSurfer's structures.
_SYNONYMS = {
    "thal": "thalamus",
    "caud": "caudate",
    "put": "putamen",
    "puta": "putamen",
    "pal": "pallidum",
    "pall": "pallidum",
    "hipp": "hippocampus",
    "hippo": "hippocampus",
    "amyg": "amygdala",
    "accu": "accumbens",
    "accumb": "accumbens",
    "latvent": "lateralventricle",
    "inferiorlateralventricle": "inflatvent",
}
# ENIGMA joins the side to these, as in Lhippo.
_JOINED_SIDE = re.compile(r"^([lr])(latvent|thal|caud|put|pal|hippo|amyg|accumb)(?![a-z])")
_ADDED_BY_R = re.compile(r"^x(?=[345](rd|th))")


class RegionName(NamedTuple):
    """``side`` and ``measure`` are empty where the name does not state them."""

    side: str
    region: str
    measure: str


@lru_cache(maxsize=2**14)
def parse_name(name: str) -> RegionName:
    """Split a name such as ``L_insula_thickavg`` into left, insula and thickness."""
    text = _JOINED_SIDE.sub(r"\1 \2", _ADDED_BY_R.sub("", name.casefold()))
    text = " ".join(_SEPARATORS.split(text))
    # Here "area" is part of the structure's name, and the others are one measure in two words.
    text = text.replace("accumbens area", "accumbens").replace("volume mm3", "volume")
    text = text.replace("surface area", "area").replace("mean thickness", "thickness")
    words = [word for word in text.split() if word not in _FILLERS]

    side = ""
    sides = [word for word in words if word in _SIDES]
    if len(sides) == 1:  # a name with two is a connection, in which their order matters
        side = _SIDES[sides[0]]
        words.remove(sides[0])
    words = [_SIDES.get(word, word) for word in words]

    measure = ""
    for end in (-1, 0):
        # In area_17, the word names the region.
        if not measure and sum(not word.isdigit() for word in words) > 1 and words[end] in _MEASURES:
            measure = _MEASURES[words.pop(end)]
    if len(words) > 1 and words[-1] == "roi":  # HCP's L_V1_ROI
        words.pop()

    # Spaces count only between numbers: lateral.occipital is lateraloccipital, but 1_11 is not 11_1.
    region = re.sub(r"(?<!\d) | (?!\d)", "", " ".join(words))
    return RegionName(side, _SYNONYMS.get(region, region), measure)


def region_key(name: str) -> str:
    """The same text for every name of one region, whatever is measured in it.

    ``lh_insula_thickness``, ``L_insula_surfavg`` and ``ctx-lh-insula`` all give ``left insula``.
    """
    side, region, _ = parse_name(name)
    return f"{side} {region}".strip() or name


def measure_named(heading: str) -> str:
    """The usual name of the measure that a heading such as ``ThickAvg`` or ``Measure:volume`` ends in."""
    return _MEASURES.get(_SEPARATORS.split(heading.casefold().removesuffix("_mm3"))[-1], "")


def match_names(
    wanted: Sequence[str], offered: Sequence[str], wanted_measure: str = "", offered_measure: str = ""
) -> dict[str, str]:
    """Find each wanted feature among the offered ones.

    A name that is spelled the same is taken first. Otherwise two names match if they mean the same region,
    do not state different measures, and neither could mean another name as well.

    Parameters
    ----------
    wanted, offered : sequence of str
        Names of features.
    wanted_measure, offered_measure : str, optional
        What those names measure that do not say so themselves, if it is known.

    Returns
    -------
    dict
        The offered name for each wanted name that has one.
    """
    on_offer = set(offered)
    matches = {name: name for name in wanted if name in on_offer}
    if len(matches) in (len(wanted), len(offered)):
        return matches
    ours, theirs = _by_region(wanted, wanted_measure), _by_region(offered, offered_measure)
    for key in ours.keys() & theirs.keys():
        for name, measure in ours[key]:
            candidates = _measuring(measure, theirs[key])
            if name in matches or len(candidates) != 1:
                continue
            other, its_measure = candidates[0]
            if other not in matches and _measuring(its_measure, ours[key]) == [(name, measure)]:
                matches[name] = other
    return {name: matches[name] for name in wanted if name in matches}


def _by_region(names: Sequence[str], implied: str) -> dict[str, list[tuple[str, str]]]:
    """Each region's names, with what they measure."""
    regions = defaultdict(list)
    for name in names:
        regions[region_key(name)].append((name, parse_name(name).measure or implied))
    return regions


def _measuring(measure: str, names: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """The names of one region that are known to have this measure, or else those that may have it."""
    same = [pair for pair in names if pair[1] == measure]
    return same or [pair for pair in names if not (measure and pair[1])]
