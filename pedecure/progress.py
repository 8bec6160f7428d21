"""Progress of long steps: a bar on a terminal, an occasional plain line elsewhere."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import count
from typing import TypeVar

from tqdm import tqdm

log = logging.getLogger(__name__)
Item = TypeVar("Item")

_SECONDS_BETWEEN_LINES = 2.0


def tracked(items: Iterable[Item], total: int, step: str, each: int = 1) -> Iterator[Item]:
    """Yield the items, reporting how much of ``total`` is done. An item counts for ``each``."""
    on_terminal = log.isEnabledFor(logging.INFO) and sys.stderr.isatty()
    started = reported = time.monotonic()
    with tqdm(total=total, desc=step, delay=0.5, leave=False) if on_terminal else nullcontext() as bar:
        for done, item in zip(count(each, each), items):
            yield item
            now = time.monotonic()
            if bar is not None:
                bar.update(min(done, total) - bar.n)
            # The gap widens with the step's age, so that hours of work do not flood a scheduler's log.
            elif now - reported > max(_SECONDS_BETWEEN_LINES, (now - started) / 5) and done < total:
                log.info("%s: %d of %d", step, done, total)
                reported = now
