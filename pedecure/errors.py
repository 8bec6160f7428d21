"""Mistakes that a user can fix, each with its exit code from the BIDS execution draft (BEP027).

A message names the file, participant or column at fault, and the remedy.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

STACK_ADVICE = (
    "If one 4D file holds everyone's map, give it with --stack, and its participants in order with "
    "--stack-ids."
)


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


def by_reason(reasons: Mapping[Any, str]) -> list[tuple[str, list[Any]]]:
    """What was left out for each reason, the commonest first."""
    groups = defaultdict(list)
    for item in sorted(reasons, key=str):
        groups[reasons[item]].append(item)
    return sorted(groups.items(), key=lambda group: -len(group[1]))


def flag(setting: str) -> str:
    """A setting as the command line spells it."""
    return "--" + setting.replace("_", "-")


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else lists them."""
    by_folded = {name.casefold(): name for name in known}
    nearest = get_close_matches(word.casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean '{by_folded[nearest[0]]}'?"
    return f"Choose from: {some(by_folded.values(), 12)}."
