"""The options that each kind of input can use. One that would do nothing is refused, not ignored."""

from pedecure.errors import UsageError, flag
from pedecure.features.surfaces.reader import is_surface
from pedecure.settings import Settings

_REGIONS = ("atlas", "atlas_labels")
_IMAGES = (*_REGIONS, "region_summary", "mask", "min_coverage")
_USABLE = {
    "volumes": (*_IMAGES, "smoothing_fwhm", "resample"),
    "surface maps": _IMAGES,
    "BOLD series": (*_REGIONS, "connectivity", "resample"),
    "connectivity matrices": (),
    "tables of regions": (*_REGIONS, "measure"),
}


def refuse_idle_options(inputs: str, settings: Settings) -> None:
    """``inputs`` is what ``input_kind`` calls the selected files."""
    options = {name for usable in _USABLE.values() for name in usable}
    given = {name for name in options if getattr(settings, name) != getattr(Settings, name)}
    for name in sorted(given - set(_USABLE[inputs])):
        raise UsageError(f"{flag(name)} does not apply to {inputs}. Leave it out.")
    for name in sorted(given & {"mask", "atlas"}):
        if inputs in ("volumes", "BOLD series") and is_surface(getattr(settings, name)):
            raise UsageError(f"{flag(name)} names a surface file, but the selected files are {inputs}.")
