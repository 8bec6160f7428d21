"""Which feature space a selection of files gets, and which one a model file names."""

from pedecure.errors import DataError
from pedecure.features.space import Definition, FeatureSpace, SpaceState
from pedecure.features.volumes.default_mask import define_voxels
from pedecure.features.volumes.regions import RegionSpace, define_regions
from pedecure.features.volumes.voxels import VoxelSpace
from pedecure.features.workplace import Workplace
from pedecure.scan import Selection
from pedecure.settings import Settings

SPACES: dict[str, type[FeatureSpace]] = {space.kind: space for space in (VoxelSpace, RegionSpace)}


def define_space(selection: Selection, settings: Settings, workplace: Workplace) -> Definition:
    """The feature space of these scans."""
    return (
        define_regions(selection, settings)
        if settings.atlas
        else define_voxels(selection, settings, workplace)
    )


def derived_columns(selection: Selection, settings: Settings) -> tuple[str, ...]:
    """The figures that reading these scans yields besides the features, which terms may name."""
    return ("image_volume",)


def restore_space(kind: str, state: SpaceState, *, resample: bool = False) -> FeatureSpace:
    if kind not in SPACES:
        raise DataError(f"The feature space '{kind}' is unknown to this version. Upgrade pedecure.")
    return SPACES[kind].from_state(state, resample=resample)
