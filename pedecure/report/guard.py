"""A fault in drawing or describing the results must never cost the user the results."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)


@contextmanager
def optional(what: str) -> Iterator[None]:
    """Turn any failure to make a part of the report into a warning."""
    try:
        yield
    except Exception as error:
        log.warning(
            "Could not make %s (%s: %s). The results are not affected.", what, type(error).__name__, error
        )
        log.debug("The fault's traceback:", exc_info=True)
