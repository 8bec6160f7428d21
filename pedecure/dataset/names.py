"""What a name says of its file: entities and format, and which entities tell kinds of file apart."""

import re
from collections.abc import Mapping
from functools import lru_cache

from pedecure.scan import FORMATS

# A file's entities without the participant. Sorted pairs, so that files alike in all else share one key.
Form = tuple[tuple[str, str], ...]

IMAGE_FORMATS = ("volume", "cifti", "gifti")

_OTHER_CONTENT = "dtseries|dlabel|dconn|pscalar|ptseries|pconn|surf|label|time"
_EXTENSION = re.compile(
    rf"(\.(dscalar|shape|func|{_OTHER_CONTENT}))?\.(nii|gii)(\.gz)?$|\.[a-z]+(\.gz)?$", re.IGNORECASE
)
_FREESURFER = re.compile(
    r"(?:(?P<hemi>[lr])h\.)?(?P<atlas>aseg|wmparc.*|aparc.*|BA_exvivo.*"
    r"|aseg\+DKT.*|aseg\.VINN|cerebellum\.CerebNet|hypothalamus\.HypVINN)\.stats"  # FastSurfer's
)


def split_extension(name: str) -> tuple[str, str]:
    found = _EXTENSION.search(name)
    return (name[: found.start()], found[0].lower()) if found else (name, "")


def pairs_in(text: str) -> dict[str, str]:
    """Every ``key-value`` pair, whether or not BIDS knows the key."""
    parts = (token.partition("-") for token in text.split("_"))
    return {key: value for key, _, value in parts if key and value}


@lru_cache(maxsize=4096)
def bids_form(after_participant: str, context: Form) -> Form | None:
    """The form of a name from which ``sub-<label>`` was cut, or None if it cannot hold features.

    ``context`` holds what the folders above the file say; the name overrules it.
    """
    stem, extension = split_extension(after_participant)
    if extension not in FORMATS:
        return None
    entities = dict(context) | pairs_in(stem)
    suffix = "_".join(token for token in stem.split("_") if token and "-" not in token)
    if suffix.endswith("probtissue") and "class" in entities:  # fMRIPrep before 1.2
        suffix, entities["label"] = "probseg", entities.pop("class")
    return as_form(entities | {"suffix": suffix, "extension": extension})


def freesurfer_form(name: str, context: Form) -> Form | None:
    """The form of a file in FreeSurfer's ``stats`` folder, such as ``lh.aparc.stats``."""
    found = _FREESURFER.fullmatch(name)
    if not found:
        return None
    entities = {"atlas": found["atlas"], "hemi": (found["hemi"] or "").upper(), "datatype": ""}
    return as_form(dict(context) | entities | {"suffix": "stats", "extension": ".stats"})


def as_form(entities: Mapping[str, str]) -> Form:
    return tuple(sorted((key, value) for key, value in entities.items() if value))


def without(form: Form, *keys: str) -> Form:
    return tuple(pair for pair in form if pair[0] not in keys)


def value_of(form: Form, key: str) -> str | None:
    return dict(form).get(key)


def format_of(form: Form) -> str:
    return FORMATS[dict(form)["extension"]]


def part_keys(form: Form) -> tuple[str, ...]:
    """The entities in which the files of one acquisition differ."""
    if format_of(form) == "cifti" or value_of(form, "extension") in (".mgh", ".mgz"):
        return ("hemi",)
    return {"gifti": ("hemi",), "table": ("hemi",), "freesurfer": ("atlas", "hemi")}.get(format_of(form), ())


def differing(forms: list[Form]) -> dict[str, list[str]]:
    """The values of each entity that these forms do not share, with ``none`` for absent."""
    keys = sorted({key for form in forms for key, _ in form})
    values = {key: sorted({value_of(form, key) or "none" for form in forms}) for key in keys}
    return {key: seen for key, seen in values.items() if len(seen) > 1}
