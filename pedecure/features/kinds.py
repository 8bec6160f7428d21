"""Which feature space a selection of files gets, and which one a model file names."""

from pedecure.errors import DataError
from pedecure.features.connectivity.correlations import CorrelationSpace, define_correlations
from pedecure.features.connectivity.matrices import MatrixSpace, define_matrices, holds_matrices
from pedecure.features.options import refuse_idle_options
from pedecure.features.painting import PaintedSpace, with_atlas
from pedecure.features.parcels.space import ParcelSpace, define_parcels, parcel_totals
from pedecure.features.space import Definition, FeatureSpace, SpaceState
from pedecure.features.surfaces.regions import SurfaceRegionSpace, define_surface_regions
from pedecure.features.surfaces.vertices import VertexSpace, define_vertices
from pedecure.features.table_space import TableSpace
from pedecure.features.volumes.default_mask import define_voxels
from pedecure.features.volumes.regions import RegionSpace, define_regions
from pedecure.features.volumes.voxels import VoxelSpace
from pedecure.scan import FORMATS, Selection
from pedecure.settings import Settings
from pedecure.storage.workplace import Workplace

SPACES: dict[str, type[FeatureSpace]] = {
    space.kind: space
    for space in (
        VoxelSpace,
        RegionSpace,
        VertexSpace,
        SurfaceRegionSpace,
        TableSpace,
        ParcelSpace,
        PaintedSpace,
        MatrixSpace,
        CorrelationSpace,
    )
}


def define_space(selection: Selection, settings: Settings, workplace: Workplace) -> Definition:
    """The feature space of these scans."""
    inputs = input_kind(selection, settings)
    refuse_idle_options(inputs, settings)
    match inputs, bool(settings.atlas):
        case "volumes", False:
            return define_voxels(selection, settings, workplace)
        case "volumes", True:
            return define_regions(selection, settings)
        case "surface maps", False:
            return define_vertices(selection, settings, workplace)
        case "surface maps", True:
            return define_surface_regions(selection, settings)
        case "BOLD series", _:
            return define_correlations(selection, settings)
        case "connectivity matrices", _:
            return define_matrices(selection, settings, workplace)
    tables = define_parcels(selection, settings)
    return Definition(with_atlas(tables.space, settings), tables.known, tables.left_out)


def input_kind(selection: Selection, settings: Settings) -> str:
    """What the selected files are, as messages call them."""
    match FORMATS[selection.entities["extension"]]:
        case "volume":
            # A series comes with its confounds, also when only a model says that it is for connectivity.
            with_confounds = len(selection.scans[0].acquisitions[0]) > 1
            return (
                "BOLD series" if settings.connectivity or (settings.apply and with_confounds) else "volumes"
            )
        case "cifti" | "gifti":
            return "surface maps"
        case "table" if holds_matrices(selection):
            return "connectivity matrices"
    return "tables of regions"


def derived_columns(selection: Selection, settings: Settings) -> tuple[str, ...]:
    """The figures that reading these scans yields besides the features, which terms may name."""
    inputs = input_kind(selection, settings)
    if inputs == "tables of regions":
        return tuple(parcel_totals(selection))
    return {"volumes": ("image_volume",), "BOLD series": ("mean_fd",)}.get(inputs, ())


def restore_space(kind: str, state: SpaceState, *, resample: bool = False) -> FeatureSpace:
    if kind not in SPACES:
        raise DataError(f"The feature space '{kind}' is unknown to this version. Upgrade pedecure.")
    return SPACES[kind].from_state(state, resample=resample)
