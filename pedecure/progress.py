"""Progress of long steps: a bar on a terminal, an occasional plain line elsewhere."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

log = logging.getLogger(__name__)
Item = TypeVar("Item")

_SECONDS_BETWEEN_LINES = 2.0


def tracked(items: Iterable[Item], total: int, step: str) -> Iterator[Item]:
    """Yield the items, reporting how many of ``total`` are done when messages are switched on."""
    if log.isEnabledFor(logging.INFO) and sys.stderr.isatty():
        yield from tqdm(items, total=total, desc=step, delay=0.5, leave=False)
        return
    started = reported = time.monotonic()
    for done, item in enumerate(items, start=1):
        yield item
        now = time.monotonic()
        # The gap widens with the step's age, so that hours of work do not flood a scheduler's log.
        if now - reported > max(_SECONDS_BETWEEN_LINES, (now - started) / 5) and done < total:
            log.info("%s: %d of %d", step, done, total)
            reported = now
