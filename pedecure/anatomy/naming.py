"""Which region each voxel or vertex lies in. Names change no feature and no statistic."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pedecure.anatomy.atlases import DESIKAN, VolumeAtlas, desikan_names, desikan_surface, desikan_volume
from pedecure.anatomy.meshes import FSAVERAGE5, FSLR, Mesh
from pedecure.anatomy.places import Places
from pedecure.decomposition.arrays import Integers
from pedecure.errors import DataError, UsageError
from pedecure.features.surfaces import overlays as surface_overlays
from pedecure.features.surfaces.points import carried
from pedecure.features.surfaces.reader import is_surface
from pedecure.features.surfaces.vertices import VertexSpace
from pedecure.features.templates import require_same_space, stated_space
from pedecure.features.volumes.voxels import VoxelSpace
from pedecure.settings import Settings

_VOXELS_CHECKED = 5000


@dataclass(frozen=True)
class LabelledFeatures:
    """An atlas that gives each feature's label itself. ``source`` names it for the reader."""

    source: str
    names: Mapping[int, str]
    labels: Integers

    def labels_of(self, features: Integers) -> Integers:
        return self.labels[features]

    def names_of(self, features: Integers) -> list[str | None]:
        return [self.names.get(label) for label in self.labels_of(features).tolist()]


@dataclass(frozen=True)
class LabelledSpace:
    """An atlas that is looked up at each feature's coordinates, so that it may be on any grid."""

    source: str
    atlas: VolumeAtlas
    places: Places

    @property
    def names(self) -> Mapping[int, str]:
        return self.atlas.names

    def labels_of(self, features: Integers) -> Integers:
        return self.atlas.labels_at(self.places.coordinates(features))

    def names_of(self, features: Integers) -> list[str | None]:
        """A place just outside every region, as in white matter, is said to be near one."""
        names: list[str | None] = [self.names.get(label) for label in self.labels_of(features).tolist()]
        outside = [at for at, name in enumerate(names) if name is None]
        nearest = self.atlas.labels_near(self.places.coordinates(features)[outside])
        for at, label in zip(outside, nearest.tolist(), strict=True):
            names[at] = f"near {self.names[label]}" if label else None
        return names


Naming = LabelledFeatures | LabelledSpace


def region_names(naming: Naming, features: Integers) -> list[str | None]:
    """The region of each of these features, which may be in any order."""
    ascending, positions = np.unique(features, return_inverse=True)
    names = naming.names_of(ascending)
    return [names[at] for at in positions]


def naming_for(space: VoxelSpace | VertexSpace, places: Places, settings: Settings) -> Naming | None:
    """By ``--label-atlas``, or else by the Desikan-Killiany atlas where the space is one that it fits."""
    if settings.label_atlas:
        return _users(space, places, settings)
    geometries = [part.geometry for part in places.parts]
    meshes = {geometry.name if isinstance(geometry, Mesh) else None for geometry in geometries}
    if meshes == {FSAVERAGE5}:
        labels = [desikan_surface(str(part.structure))[part.indices] for part in places.parts]
        return LabelledFeatures(DESIKAN, desikan_names(), np.concatenate(labels))
    if FSLR in meshes or (isinstance(space, VoxelSpace) and _is_mni(space.template)):
        return LabelledSpace(f"{DESIKAN} in MNI space, as an approximate guide", desikan_volume(), places)
    return None


def _users(space: VoxelSpace | VertexSpace, places: Places, settings: Settings) -> Naming:
    path = settings.label_atlas
    assert path
    if is_surface(path) != isinstance(space, VertexSpace):
        wanted = "a CIFTI or GIFTI atlas" if isinstance(space, VertexSpace) else "a NIfTI label image"
        raise UsageError(f"--label-atlas must be {wanted} for these maps, and {path} is not.")
    # The MNI152 templates differ by a few millimetres, which matters for features and hardly for names.
    what, stated = f"The atlas {path.name}", stated_space(path)
    if not (_is_mni(stated) and _is_mni(space.template)):
        require_same_space(what, stated, space.template, settings.allow_space_mismatch)

    naming: Naming
    if isinstance(space, VertexSpace):
        labels, points, names = surface_overlays.read_atlas(path, settings.atlas_labels)
        labels = carried(labels, points, space.reader.points, 0, what)[space.positions]
        naming = LabelledFeatures(path.name, dict(enumerate(names, 1)), labels.astype(np.intp))
    else:
        naming = LabelledSpace(path.name, VolumeAtlas.read(path, settings.atlas_labels), places)
    sample = np.arange(0, space.n_features, -(-space.n_features // _VOXELS_CHECKED))
    if not naming.labels_of(sample).any() and not naming.labels_of(np.arange(space.n_features)).any():
        raise DataError(f"{what} covers none of the analysed {space.unit}. Check that both are in one space.")
    return naming


def _is_mni(template: str) -> bool:
    return template.upper().startswith("MNI152") or template.upper() == "MNI"
