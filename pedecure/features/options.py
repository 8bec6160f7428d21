"""The options that each kind of input can use. One that would do nothing is refused, not ignored."""

from pedecure.errors import UsageError, flag
from pedecure.features.surfaces.reader import is_surface
from pedecure.scan import FileKind
from pedecure.settings import Settings

_REGIONS = ("atlas", "atlas_labels")
_IMAGES = (*_REGIONS, "region_summary", "mask", "min_coverage")
_USABLE = {
    FileKind.VOLUMES: (*_IMAGES, "smoothing_fwhm", "resample", "masker"),
    FileKind.SURFACES: _IMAGES,
    FileKind.CIFTI_PARCELS: (),
    FileKind.BOLD: (*_REGIONS, "connectivity", "resample"),
    FileKind.MATRICES: ("atlas_labels",),
    FileKind.REGION_TABLES: (*_REGIONS, "measure"),
}


def refuse_idle_options(kind: FileKind, settings: Settings) -> None:
    """Refuse any option that these files cannot use."""
    options = {name for usable in _USABLE.values() for name in usable}
    given = {name for name in options if getattr(settings, name) != getattr(Settings, name)}
    for name in sorted(given - set(_USABLE[kind])):
        raise UsageError(f"{flag(name)} does not apply to {kind.value}. Leave it out.")
    has_regions = settings.atlas or settings.label_atlas or kind is FileKind.MATRICES
    if settings.atlas_labels and not has_regions:
        raise UsageError("--atlas-labels needs --atlas.")
    for name in sorted(given & {"mask", "atlas"}):
        if kind in (FileKind.VOLUMES, FileKind.BOLD) and is_surface(getattr(settings, name)):
            raise UsageError(f"{flag(name)} names a surface file, but the selected files are {kind.value}.")
