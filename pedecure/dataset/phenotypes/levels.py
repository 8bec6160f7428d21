"""Categories: which spellings are one level, and what each level is called."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

import pandas as pd

from pedecure.errors import UsageError, some, suggestion

_SEXES = {"m": "male", "man": "male", "men": "male", "f": "female", "woman": "female", "women": "female"}
_SYNONYMS = (_SEXES, {"y": "yes", "n": "no"}, {"t": "true", "f": "false"}, {"l": "left", "r": "right"})
_CODE = "(ids?|no|nr|num|number|code|index|idx|name|label)?"
_SITE = re.compile(
    "(scan|scanning|study|mri?|imaging|acq|acquisition|recruitment|assessment|test)?"
    f"(sites?|scanners?|cent(er|re)s?|batch|cohort|manufacturer|serial|hospital|institution|vendor){_CODE}$"
)
# These name a site only on their own: clinic_visits is a count. 54 is UK Biobank's assessment centre.
_WHOLE_SITE = re.compile(
    rf"(clinic|study|dataset|location|facility|station|device|machine|lab|institute|country)[\W_]?{_CODE}"
    r"|(f\.|p|x)?54([-._]i?\d){1,2}"
)
_QUANTITY = re.compile(r"age|time|days?|years?|months?|min(ute)?s?|distance|size|count|motion|mean|score")
_GROUPING = re.compile(r"group|dx|diagnosis|race|ethnicity|sex|gender")


def name_words(name: str) -> list[str]:
    """The words of a column name in snake case, camel case or plain language."""
    return [word.casefold() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def is_site_name(name: str) -> bool:
    """Whether a column is named like a site or a scanner, and not like a quantity such as time_in_scanner."""
    words = name_words(name)
    named = any(_SITE.match(word) or word.endswith("serialnumber") for word in words)
    is_quantity = any(map(_QUANTITY.fullmatch, words))
    return bool(_WHOLE_SITE.fullmatch(name.casefold())) or (named and not is_quantity)


def is_grouping_name(name: str) -> bool:
    """Whether a column is named like groups that have no order."""
    words = name_words(name)
    return any(map(_GROUPING.fullmatch, words)) and not any(map(_QUANTITY.fullmatch, words))


def is_sex_name(name: str) -> bool:
    return bool({"sex", "gender"} & set(name_words(name)))


def declared_levels(description: Mapping[str, Any]) -> dict[str, str]:
    """A sidecar's ``Levels`` by key. BIDS gives each as text, or as an object with a ``Description``."""
    levels = description.get("Levels")
    entries = levels.items() if isinstance(levels, dict) else ()
    return {
        spelling_key(code): str(entry.get("Description", "") if isinstance(entry, dict) else entry).strip()
        for code, entry in entries
    }


def spelling_key(cell: str) -> str:
    """A cell without what does not make it another level: case, spaces, a full stop, idle zeros."""
    if re.fullmatch(r"[+-]?[0-9]{1,25}([.,][0-9]{1,2}|\.[0-9]{1,25})?", cell):
        return f"{Decimal(cell.replace(',', '.')).normalize() + 0:f}"
    return " ".join(unicodedata.normalize("NFKC", cell).casefold().split()).rstrip(".")


class Levels:
    """The levels among some cells, in order: numerically where the codes are numbers, else alphabetically."""

    def __init__(self, name: str, cells: Iterable[str], declared: Mapping[str, str]) -> None:
        self._name = name
        counts = Counter(cells)
        keys = set(map(spelling_key, counts))
        fitting = (family for family in _SYNONYMS if keys <= {*family, *family.values()})
        self._synonyms = _SEXES if is_sex_name(name) else next(fitting, {})
        meanings = Counter(map(spelling_key, declared.values()))
        self._codes = {
            self._synonym(label): self._synonym(code)
            for code, label in declared.items()
            if meanings[spelling_key(label)] == 1 and spelling_key(label) not in declared
        }
        spellings = defaultdict(list)
        for cell in sorted(counts, key=lambda cell: (-counts[cell], cell)):
            spellings[self._key(cell)].append(cell)
        self._labels = {}
        for key in sorted(spellings, key=_natural_order):
            meaning = declared.get(key, "") if _is_code(key) else ""
            unique = meaning and self._key(meaning) == key
            self._labels[key] = meaning if unique else key if _is_code(key) else spellings[key][0]
        self.merged = [cells for key, cells in spellings.items() if len(cells) > 1 and not _is_code(key)]

    def categorical(self, cells: pd.Series) -> pd.Series:
        """The cells as categories. Empty ones are missing."""
        labels = {cell: self._labels[self._key(cell)] if cell else None for cell in set(cells)}
        return cells.map(labels).astype(pd.CategoricalDtype(list(self._labels.values())))

    def label(self, typed: str) -> str:
        """The level that a user means, by its code, its label or any of its spellings."""
        if (key := self._key(typed)) not in self._labels:
            known = list(self._labels.values())
            nearest = suggestion(typed, known)
            rest = f" Its levels are {some(known, 12)}." if nearest.endswith("?") else ""
            raise UsageError(f"Nobody has the level '{typed}' of {self._name}. {nearest}{rest}")
        return self._labels[key]

    def _synonym(self, cell: str) -> str:
        key = spelling_key(cell)
        return self._synonyms.get(key, key)

    def _key(self, cell: str) -> str:
        key = self._synonym(cell)
        return self._codes.get(key, key)


def _is_code(key: str) -> bool:
    return bool(re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", key))


def _natural_order(key: str) -> tuple[int, float, str]:
    return (0, float(key), key) if _is_code(key) else (1, 0.0, key)
