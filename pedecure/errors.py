"""Mistakes that a user can fix, each with its exit code from the BIDS execution draft (BEP027).

A message names the file, participant or column at fault, and the remedy.
"""

from collections.abc import Iterable
from difflib import get_close_matches


class PedecureError(Exception):
    """Base of every error that the command line prints without a traceback."""

    exit_code = 1


class UnknownLevelError(PedecureError, ValueError):
    """The analysis level is unknown."""

    exit_code = 17


class SelectionError(PedecureError, ValueError):
    """The selection matches no file or participant."""

    exit_code = 18


class UsageError(PedecureError, ValueError):
    """An option is wrong, missing, or in conflict with another."""

    exit_code = 64


class DataError(PedecureError, ValueError):
    """The input data cannot be analysed as they are."""

    exit_code = 65


class MissingInputError(PedecureError):
    """An input is missing or unreadable."""

    exit_code = 66


class OutputError(PedecureError):
    """The output cannot be created."""

    exit_code = 73


class InputOutputError(PedecureError):
    """Reading or writing failed part-way."""

    exit_code = 74


def some(items: Iterable[object], most: int = 5) -> str:
    """List the first few items and count the rest, to keep a message short."""
    words = [str(item) for item in items]
    rest = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else lists them."""
    by_folded = {name.casefold(): name for name in known}
    nearest = get_close_matches(word.casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean '{by_folded[nearest[0]]}'?"
    return f"Choose from: {some(by_folded.values(), 12)}."
