"""Checking that a mask, atlas or model lies in the images' standard space."""

import logging
import re
from pathlib import Path

from pedecure.errors import DataError
from pedecure.scan import UNKNOWN_SPACE

log = logging.getLogger(__name__)


def stated_space(path: Path) -> str:
    """The space that a file's name states."""
    entities = dict(re.findall(r"(?:^|_)(space|tpl)-([A-Za-z0-9+]+)", path.name))
    return entities.get("space") or entities.get("tpl") or UNKNOWN_SPACE


def require_same_space(what: str, stated: str, images: str, allow_mismatch: bool) -> None:
    """Refuse two spaces that are both known and differ."""
    if UNKNOWN_SPACE in (stated, images) or stated.casefold() == images.casefold():
        return
    if not allow_mismatch:
        raise DataError(
            f"{what} is in space {stated}, but the images are in {images}. Use one that matches or, "
            "if the two are close enough for your purpose, add --allow-space-mismatch."
        )
    log.warning("%s is in space %s and is used on images in %s, as asked.", what, stated, images)
