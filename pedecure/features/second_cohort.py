"""The features that the tables of ``--features-in`` hold."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from pedecure.features.group_tables import read_group_tables
from pedecure.features.parcels.space import names_in_files
from pedecure.settings import Settings


def names_in_tables(settings: Settings) -> list[str]:
    """The features of a second cohort's group tables, or of the files of one of its participants."""
    own_files = [path for path in settings.features_in if _is_one_participants(path)]
    names = names_in_files(own_files, settings) if own_files else []
    if group := tuple(path for path in settings.features_in if path not in own_files):
        # The options that choose people and measures speak of the first cohort.
        whole = replace(
            settings,
            table=group,
            participant_label=(),
            session_label=(),
            measure=(),
            repeated_scans="average",
        )
        tables = read_group_tables(whole)
        values, space, _ = tables.take(tables.rows, ())
        # A column that is mostly empty could not be scored.
        is_filled = np.isfinite(values).mean(axis=0) > 0.5
        names += [name for name, filled in zip(space.names, is_filled, strict=True) if filled]
    return list(dict.fromkeys(names))


def _is_one_participants(path: Path) -> bool:
    return path.suffix == ".stats" or path.name.startswith("sub-")
