"""Turning the text of an argument into its value."""

import math
import re
from argparse import ArgumentTypeError
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Number:
    """A number within bounds."""

    convert: Callable[[str], float]
    low: float
    high: float = math.inf

    def __call__(self, text: str) -> float:
        try:
            value = self.convert(text)
        except ValueError:
            value = math.nan
        if not self.low <= value <= self.high or value == math.inf:
            kind = "a whole number" if self.convert is int else "a number"
            bounds = (
                f"of at least {self.low:g}"
                if self.high == math.inf
                else f"from {self.low:g} to {self.high:,}"
            )
            raise ArgumentTypeError(f"must be {kind} {bounds}, not '{text}'")
        return value


def penalty(text: str) -> str | float:
    if text.lower() in ("auto", "cv", "published"):
        return text.lower()
    try:
        return math.inf if text.lower() in ("inf", "infinity") else Number(float, 0)(text)
    except ArgumentTypeError:
        raise ArgumentTypeError(
            f"must be auto, cv, published, inf or a number of at least 0, not '{text}'"
        ) from None


def megabytes(text: str) -> int:
    """A number of megabytes, or a size such as ``8G``."""
    found = re.fullmatch(r"([0-9]+\.?[0-9]*) ?([MGT]?)B?", text.upper())
    size = int(float(found[1]) * 1024 ** "MGT".index(found[2] or "M")) if found else 0
    if size < 1:
        raise ArgumentTypeError(f"must be a size such as 8000 or 8G, not '{text}'")
    return size
