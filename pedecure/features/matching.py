"""Finding the features of a space among the columns of another cohort's table."""

import logging
from collections.abc import Sequence

from pedecure.errors import DataError, some
from pedecure.features.painting import PaintedSpace
from pedecure.features.parcels.space import ParcelSpace
from pedecure.features.region_names import match_names, parse_name
from pedecure.features.space import FeatureSpace
from pedecure.features.table_space import TableSpace

log = logging.getLogger(__name__)


def shared_columns(space: FeatureSpace, columns: Sequence[str]) -> dict[str, str]:
    """The column for each feature of the space that has one."""
    return match_names(space.names or (), columns, _implied_measure(space))


def model_columns(space: FeatureSpace, columns: Sequence[str], holder: str) -> list[str]:
    """The column for every feature of a saved model, in its order. ``holder`` names the table in errors."""
    matches = shared_columns(space, columns)
    if absent := [name for name in space.names or [space.unit] if name not in matches]:
        remedy = (
            "Add them, or train again with --features-in and this cohort's tables."
            if matches
            else "Give input of the kind that it was trained on."
        )
        raise DataError(f"The model needs {some(absent)}, which {holder} lacks. {remedy}")
    renamed = {name: column for name, column in matches.items() if name != column}
    if renamed:
        pairs = (f"{column} is the model's {name}" for name, column in renamed.items())
        log.info("Matched %d features that are spelled differently: %s.", len(renamed), some(pairs, 3))
    implied = _implied_measure(space)
    if unsure := [
        f"{column} for {name}"
        for name, column in renamed.items()
        if (parse_name(name).measure or implied) != parse_name(column).measure
    ]:
        log.warning(
            "Only one of the two names says what is measured, so check that it is the same: %s.",
            some(unsure, 2),
        )
    return list(matches.values())


def is_from_tables(space: FeatureSpace) -> bool:
    """Whether the features are cells of tables, among which someone may have put other things."""
    return isinstance(space, TableSpace | ParcelSpace | PaintedSpace)


def _implied_measure(space: FeatureSpace) -> str:
    """What the features measure whose names do not say, if the space knows."""
    space = space.table if isinstance(space, PaintedSpace) else space
    return space.implied_measure if isinstance(space, ParcelSpace) else ""
