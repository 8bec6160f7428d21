"""Checking that a mask, atlas or model lies in the images' standard space."""

import logging
import re
from pathlib import Path

from pedecure.errors import DataError
from pedecure.scan import UNKNOWN_SPACE

log = logging.getLogger(__name__)


def stated_space(path: Path) -> str:
    """The space that a file's name states."""
    entities = dict(re.findall(r"(?:^|_)(space|tpl|cohort)-([A-Za-z0-9+]+)", path.name))
    space = entities.get("space") or entities.get("tpl") or UNKNOWN_SPACE
    return with_cohort(space, entities.get("cohort"))


def with_cohort(space: str, cohort: str | None) -> str:
    """Some templates have a cohort for each age, which BIDS writes as ``MNIPediatricAsym+2``."""
    return f"{space}+{cohort}" if cohort and space != UNKNOWN_SPACE and "+" not in space else space


def require_same_space(what: str, stated: str, images: str, allow_mismatch: bool) -> None:
    """Refuse two spaces that are both known and differ. Cohorts count where both state one."""
    parts = zip(stated.casefold().split("+"), images.casefold().split("+"), strict=False)
    if UNKNOWN_SPACE in (stated, images) or all(one.lstrip("0") == other.lstrip("0") for one, other in parts):
        return
    if not allow_mismatch:
        raise DataError(
            f"{what} is in space {stated}, but the images are in {images}. Use one that matches or, "
            "if the two are close enough for your purpose, add --allow-space-mismatch."
        )
    log.warning("%s is in space %s and is used on images in %s, as asked.", what, stated, images)
