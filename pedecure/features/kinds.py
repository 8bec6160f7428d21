"""Which feature space a selection of files gets, and which one a model file names."""

from pedecure.errors import DataError, UsageError
from pedecure.features.connectivity.correlations import (
    CorrelationSpace,
    WeightedCorrelationSpace,
    define_correlations,
)
from pedecure.features.connectivity.matrices import MatrixSpace, define_matrices, holds_matrices
from pedecure.features.options import refuse_idle_options
from pedecure.features.painting import PaintedSpace, with_atlas
from pedecure.features.parcels.space import ParcelSpace, define_parcels, parcel_totals
from pedecure.features.space import Definition, FeatureSpace, SpaceState
from pedecure.features.surfaces.freesurfer import is_overlay
from pedecure.features.surfaces.parcellated import CiftiParcelSpace, define_cifti_parcels
from pedecure.features.surfaces.regions import SurfaceRegionSpace, define_surface_regions
from pedecure.features.surfaces.vertices import VertexSpace, define_vertices
from pedecure.features.table_space import TableSpace
from pedecure.features.volumes.atlases import define_regions
from pedecure.features.volumes.default_mask import define_voxels
from pedecure.features.volumes.maskers import define_from_masker
from pedecure.features.volumes.reader import VolumeReader
from pedecure.features.volumes.regions import RegionSpace
from pedecure.features.volumes.soft_maps import MapSpace
from pedecure.features.volumes.spheres import SphereSpace
from pedecure.features.volumes.voxels import VoxelSpace
from pedecure.scan import FORMATS, FileKind, Selection, hemisphere_of
from pedecure.settings import Settings
from pedecure.storage.workplace import Workplace

SPACES: dict[str, type[FeatureSpace]] = {
    space.kind: space
    for space in (
        VoxelSpace,
        RegionSpace,
        MapSpace,
        SphereSpace,
        VertexSpace,
        SurfaceRegionSpace,
        CiftiParcelSpace,
        TableSpace,
        ParcelSpace,
        PaintedSpace,
        MatrixSpace,
        CorrelationSpace,
        WeightedCorrelationSpace,
    )
}


def define_space(selection: Selection, settings: Settings, workplace: Workplace) -> Definition:
    """The feature space of these scans."""
    kind = file_kind(selection, settings)
    refuse_idle_options(kind, settings)
    match kind, bool(settings.atlas):
        case FileKind.VOLUMES, _ if settings.masker:
            return define_from_masker(selection, settings)
        case FileKind.VOLUMES, False:
            return define_voxels(selection, settings, workplace)
        case FileKind.VOLUMES, True:
            return define_regions(VolumeReader.for_study(selection, settings), settings)
        case FileKind.SURFACES, False:
            return define_vertices(selection, settings, workplace)
        case FileKind.SURFACES, True:
            return define_surface_regions(selection, settings)
        case FileKind.CIFTI_PARCELS, _:
            return define_cifti_parcels(selection, settings)
        case FileKind.BOLD, _:
            return define_correlations(selection, settings)
        case FileKind.MATRICES, _:
            return define_matrices(selection, settings, workplace)
    tables = define_parcels(selection, settings, workplace)
    return Definition(with_atlas(tables.space, settings), tables.left_out)


def file_kind(selection: Selection, settings: Settings) -> FileKind:
    """What the selected files hold."""
    first, *others = selection.scans[0].acquisitions[0]
    match FORMATS[selection.entities["extension"]]:
        case "volume" if is_overlay(first):
            return FileKind.SURFACES
        case "volume" if others and hemisphere_of(others[0].name):
            raise UsageError(
                f"{first} is one of a volume per hemisphere. Choose one with --select hemi=L or hemi=R."
            )
        case "volume":
            # A series comes with its confounds, also when only a model says that it is for connectivity.
            is_series = settings.connectivity or (settings.apply and others)
            return FileKind.BOLD if is_series else FileKind.VOLUMES
        case "cifti" | "gifti":
            return FileKind.SURFACES
        case "parcels":
            return FileKind.CIFTI_PARCELS
        case "table" if holds_matrices(selection):
            return FileKind.MATRICES
    return FileKind.REGION_TABLES


def derived_columns(selection: Selection, settings: Settings) -> tuple[str, ...]:
    """The figures that reading these scans yields besides the features, which terms may name."""
    kind = file_kind(selection, settings)
    if kind is FileKind.REGION_TABLES:
        return tuple(parcel_totals(selection))
    return {FileKind.VOLUMES: ("image_volume",), FileKind.BOLD: ("mean_fd",)}.get(kind, ())


def restore_space(kind: str, state: SpaceState, *, resample: bool = False) -> FeatureSpace:
    if kind not in SPACES:
        raise DataError(f"The feature space '{kind}' is unknown to this version. Upgrade pedecure.")
    return SPACES[kind].from_state(state, resample=resample)
