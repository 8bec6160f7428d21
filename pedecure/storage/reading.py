"""What reading one participant's files yields."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray


@dataclass(frozen=True)
class Reading:
    """One row of features, NaN where a value is missing.

    ``derived`` holds figures that can be named as terms, such as ``image_volume`` or ``mean_fd``.
    ``failure`` is the reason to exclude the row, if its measurement failed.
    """

    values: NDArray[Any]
    derived: Mapping[str, float] = field(default_factory=dict)
    failure: str | None = None


class Notes(NamedTuple):
    """A reading without its values."""

    derived: Mapping[str, float]
    failure: str | None
