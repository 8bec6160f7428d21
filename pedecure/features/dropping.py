"""Which features ``--drop-features`` names."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np
from numpy.typing import NDArray

from pedecure.errors import UsageError
from pedecure.features.space import FeatureSpace


def is_dropped(name: str, patterns: Sequence[str]) -> bool:
    """A pattern is a feature's exact name, or a wildcard pattern in any letter case."""
    return any(name == pattern or fnmatchcase(name.casefold(), pattern.casefold()) for pattern in patterns)


def dropped(space: FeatureSpace, patterns: Sequence[str]) -> NDArray[np.bool_]:
    if not patterns:
        return np.zeros(space.n_features, dtype=bool)
    if not space.names:
        raise UsageError(f"--drop-features needs named features, not {space.unit}. Use a --mask instead.")
    return np.array([is_dropped(name, patterns) for name in space.names])
