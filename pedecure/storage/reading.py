"""What reading one participant's files yields."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray

from pedecure.scan import Exclusion


@dataclass(frozen=True)
class Reading:
    """One row of features, NaN where a value is missing.

    ``derived`` holds figures that can be named as terms, such as ``image_volume`` or ``mean_fd``.
    ``failure`` is the reason to exclude the row, if its measurement failed.
    """

    values: NDArray[Any]
    derived: Mapping[str, float] = field(default_factory=dict)
    failure: Exclusion | None = None


class Notes(NamedTuple):
    """A reading without its values."""

    derived: Mapping[str, float]
    failure: Exclusion | None


def failure_from_json(saved: list[str] | str | None) -> Exclusion | None:
    """A failure that was saved as its reason and detail or, by version 0.1.0, as one text."""
    if isinstance(saved, str):
        return Exclusion(saved)
    return Exclusion(*saved) if saved else None
