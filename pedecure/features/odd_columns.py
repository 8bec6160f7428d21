"""Columns that stand among the features of a table but, by their names, are not measures of the brain."""

import re
from collections.abc import Sequence

from pedecure.features.region_names import parse_name

NOT_A_REGION = "not a brain region, unlike the rest of its table"
LIKE_A_PHENOTYPE = "named like a phenotype"
COVERAGE = "the share of a region that has data, and no measure of it"

# Parts of names that need no side to be anatomy: lobes, midline structures, networks and imaging measures.
_ANATOMY = re.compile(
    "brain|cereb|cort(ex|ic)|vermis|lobul|lobe|gyr|sulc|ventric|callos|forceps|fornix|commiss|chiasm|pedunc"
    "|pons|pontine|medulla|tect|raphe|nucle|thalam|hippoc|amygd|striat|caudate|putamen|pallid|accumb|pituit"
    "|pineal|mammill|sept(um|al)|periaq|front|pariet|tempor|occip|orbit|cingul|insula|cuneus|tract|fascic"
    "|bundle|radiat|matter|network|default|salience|limbic|parcel|region|vertex|voxel|lesion|suvr"
    "|genu|splenium|rostrum|capsule|corona|lemnisc|tapetum|claustr|habenul|nigra|olfact|collicul|arcuate",
    re.IGNORECASE,
)
_ABBREVIATIONS = frozenset(
    ["cc", "bcc", "gcc", "scc", "fx", "fxst", "mcp", "scp", "pct", "ac", "pag", "vta", "csf", "gm", "wm",
     "roi", "dmn", "pcc", "acc", "mpfc", "sma", "fa", "md", "rd", "cbf", "alff", "reho"]
)  # fmt: skip
_PHENOTYPES = frozenset(
    ["age", "sex", "gender", "male", "female", "site", "sitenum", "scanner", "group", "dx", "diagnosis",
     "education", "educ", "edu", "handedness", "bmi", "height", "iq", "fiq", "viq", "piq", "fsiq", "mmse",
     "moca", "cdr", "cdrsb", "adas", "nihss", "updrs", "panss", "bdi", "hamd", "apoe", "race", "ethnicity",
     "euler", "qc"]
)  # fmt: skip
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_NUMBER = re.compile("[0-9]+")
_MOST_JUDGED = 5000  # a table with more kinds of name holds connections


def odd_columns(names: Sequence[str]) -> dict[str, str]:
    """The reason to leave out each column that is unlike the rest of its table.

    Where most columns are recognised as brain regions, those are the columns that are not. In any other table
    they are the few that have the usual name of a phenotype.
    """
    # Most of a wide table's names differ only in their numbers, so each stem is judged once.
    stems = [_NUMBER.sub("0", name) for name in names]
    distinct = set(stems)
    if len(distinct) <= _MOST_JUDGED:
        sided = {parse_name(stem).region for stem in distinct if parse_name(stem).side}
        odd = {s for s in distinct if not is_brain_measure(s) and parse_name(s).region not in sided}
        others = [name for name, stem in zip(names, stems, strict=True) if stem in odd]
        if 2 * len(others) < len(names):
            return dict.fromkeys(others, NOT_A_REGION)
    odd = {stem for stem in distinct if _PHENOTYPES & _words(stem) and not is_brain_measure(stem)}
    named = [name for name, stem in zip(names, stems, strict=True) if stem in odd]
    return dict.fromkeys(named, LIKE_A_PHENOTYPE) if 2 * len(named) < len(names) else {}


def is_brain_measure(name: str) -> bool:
    """Whether a name states a hemisphere, a measure such as thickness, or a part of the brain."""
    side, _, measure = parse_name(name)
    if _ANATOMY.search(name):
        return True
    words = _words(name)
    return bool(side or measure or _ABBREVIATIONS & words) and not _PHENOTYPES & words


def is_coverage(name: str) -> bool:
    """Whether a feature of a long table comes from the rows that QSIRecon adds for quality control."""
    return "coverage" in name.split("_")


def _words(name: str) -> set[str]:
    return {name.casefold(), *(word.casefold() for word in _WORD.findall(name))}
