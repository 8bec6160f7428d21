"""From a user's fitted nilearn masker to a feature space, and from a feature space back to a masker."""

from dataclasses import replace
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pedecure.errors import UsageError
from pedecure.features.atlas_labels import distinct_names
from pedecure.features.space import Definition, FeatureSpace
from pedecure.features.volumes.files import Volume
from pedecure.features.volumes.headers import Grid
from pedecure.features.volumes.named_masker import NamedMasker
from pedecure.features.volumes.overlays import mask_on_grid, whole_labels
from pedecure.features.volumes.reader import VolumeReader, reoriented
from pedecure.features.volumes.regions import RegionSpace, regions_on
from pedecure.features.volumes.soft_maps import MapSpace, maps_on
from pedecure.features.volumes.spheres import SphereSpace, spheres_on
from pedecure.features.volumes.voxels import VoxelSpace
from pedecure.features.volumes.weighted import WeightedSpace
from pedecure.scan import Selection
from pedecure.settings import Settings

_MASKERS_ATLAS = "masker's atlas"


def define_from_masker(selection: Selection, settings: Settings) -> Definition:
    """The features that the masker's ``transform`` gives, in its order."""
    assert isinstance(settings.masker, NamedMasker)
    masker = settings.masker.masker
    reader = _reader(masker, selection, settings)
    mask = None
    if masker.mask_img_ is not None:
        mask = mask_on_grid(_volume(masker.mask_img_), reader.grid, "masker's mask")

    if hasattr(masker, "labels_img_"):
        atlas = _volume(masker.labels_img_)
        atlas = Volume(whole_labels(atlas.values, f"The {_MASKERS_ATLAS}"), atlas.grid)
        return regions_on(reader, atlas, _label_names(masker, atlas), mask, masker.strategy, _MASKERS_ATLAS)
    if hasattr(masker, "maps_img_"):
        maps = _volume(masker.maps_img_)
        frames = np.moveaxis(maps.values, -1, 0)
        definition = maps_on(reader, frames, maps.grid, _numbered(len(frames)), mask, _MASKERS_ATLAS)
    elif hasattr(masker, "seeds_"):
        seeds = np.array(masker.seeds_, dtype=np.float64)
        definition = spheres_on(reader, seeds, float(masker.radius or 0), _numbered(len(seeds)), mask)
    else:
        assert mask is not None
        return Definition(VoxelSpace(reader, mask))
    assert isinstance(definition.space, WeightedSpace)
    if (
        not masker.allow_overlap
        and (definition.space.compact > np.finfo(np.float32).eps).sum(axis=0).max() > 1
    ):
        raise UsageError("The masker's regions overlap, which it forbids. Build it with allow_overlap=True.")
    return definition


def _reader(masker: Any, selection: Selection, settings: Settings) -> VolumeReader:
    """A reader on the grid that the masker works on: the images', or else that of its mask or atlas."""
    fwhm = float(masker.smoothing_fwhm or 0) or None
    reader = VolumeReader.for_study(selection, replace(settings, smoothing_fwhm=fwhm))
    # A NiftiMasker has no such setting, and always brings images to its mask.
    target = getattr(masker, "resampling_target", "data" if hasattr(masker, "seeds_") else "mask")
    if target in ("data", None):
        return reader
    grid = _grid(getattr(masker, f"{target}_img_"))
    same_voxels = reoriented(Volume(np.zeros(grid.shape, np.uint8), grid), reader.grid)
    return replace(reader, grid=grid, resample=reader.resample or not same_voxels, grid_source="the masker")


def _grid(image: Any) -> Grid:
    return Grid(image.shape[:3], np.asarray(image.affine, dtype=np.float64))


def _volume(image: Any) -> Volume:
    return Volume(np.asarray(image.dataobj), _grid(image))


def _numbered(count: int) -> list[str]:
    return [str(number) for number in range(1, count + 1)]


def _label_names(masker: Any, atlas: Volume) -> list[str]:
    ids = np.unique(atlas.values[atlas.values != 0]).tolist()
    is_named = masker.labels is not None or masker.lut is not None
    by_id = dict(zip(masker.lut_["index"], masker.lut_["name"], strict=True)) if is_named else {}
    return distinct_names(ids, [str(by_id.get(label, label)) for label in ids])


def masker_of(space: FeatureSpace) -> Any:
    """A fitted nilearn masker whose ``transform`` gives the features of a volume space, in their order."""
    from nilearn import maskers

    if not isinstance(space, VoxelSpace | RegionSpace | MapSpace | SphereSpace):
        raise AttributeError(f"Only a model of volumes has a masker, and this one is of {space.kind}.")
    shared = {"smoothing_fwhm": space.reader.smoothing_fwhm, "standardize": None, "reports": False}

    def image(values: NDArray[Any]) -> nib.Nifti1Image:
        return Volume(values, space.reader.grid).image()

    if isinstance(space, VoxelSpace):
        return maskers.NiftiMasker(image(space.inside.astype(np.uint8)), **shared).fit()
    if isinstance(space, RegionSpace):
        lut = pd.DataFrame({"index": space.regions.ids, "name": space.names})
        masker = maskers.NiftiLabelsMasker(
            image(space.labels), lut=lut, strategy=space.summary, resampling_target="labels", **shared
        )
        return masker.fit()
    if isinstance(space, SphereSpace):
        inside = image(space.as_volume(np.ones(len(space.positions))).astype(np.uint8))
        return maskers.NiftiSpheresMasker(
            space.seeds, space.radius, inside, allow_overlap=True, **shared
        ).fit()
    if not space.kept.all():
        raise AttributeError(
            "This model leaves out some of its atlas's maps, which a masker cannot do without changing the "
            "others' values. Give the images' paths to the model's transform."
        )
    maps = space.weights.toarray().T.reshape((*space.reader.grid.shape, -1), order="F")
    return maskers.NiftiMapsMasker(image(maps), resampling_target="maps", **shared).fit()
