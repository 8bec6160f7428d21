"""Places for features that are known only by name: regions of FreeSurfer's tables, and nodes of networks."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from pedecure.anatomy.atlases import VolumeAtlas, centres_of, desikan_names, desikan_volume
from pedecure.decomposition.arrays import Floats, Integers
from pedecure.errors import DataError, UsageError, some
from pedecure.features.connectivity.correlations import CorrelationSpace, WeightedCorrelationSpace
from pedecure.features.connectivity.edges import EdgeSpace
from pedecure.features.region_names import region_key
from pedecure.features.surfaces.reader import is_surface
from pedecure.features.volumes.files import Volume
from pedecure.settings import Settings


def desikan_labels(names: Sequence[str]) -> Integers:
    """Each name's label in the Desikan-Killiany atlas, or 0."""
    return _labels(names, desikan_names())


def node_places(space: EdgeSpace, settings: Settings) -> Floats | None:
    """The centre of each region in MNI mm, (nodes, 3), with NaN for some. None if no two are known."""
    if isinstance(space, CorrelationSpace | WeightedCorrelationSpace) and not space.template.startswith(
        "MNI"
    ):
        return None
    if isinstance(space, WeightedCorrelationSpace):
        return space.regions.centres()
    if isinstance(space, CorrelationSpace):
        return centres_of(Volume(space.labels, space.reader.grid), space.ids.tolist())
    if path := settings.label_atlas:
        if is_surface(path):
            raise UsageError(f"To place connections, --label-atlas must be a NIfTI label image, not {path}.")
        atlas = VolumeAtlas.read(path, settings.atlas_labels)
    elif np.count_nonzero(desikan_labels(space.nodes)) >= 2:
        atlas = desikan_volume()
    else:
        return None
    labels = _labels(space.nodes, atlas.names)
    if np.count_nonzero(labels) < 2:
        raise DataError(
            f"--label-atlas names its regions {some(atlas.names.values(), 2)}, and the matrices "
            f"{some(space.nodes, 2)}. Give --atlas-labels with the matrices' names."
        )
    centres = dict(zip(atlas.names, atlas.centres(), strict=True))
    return np.array([centres.get(label, np.full(3, np.nan)) for label in labels.tolist()])


def _labels(names: Sequence[str], known: Mapping[int, str]) -> Integers:
    """The label of the one region that each name means, or 0."""
    uses = Counter(map(region_key, known.values()))
    by_key = {region_key(name): label for label, name in known.items() if uses[region_key(name)] == 1}
    exact = {name: label for label, name in known.items()}
    return np.array([exact.get(name) or by_key.get(region_key(name), 0) for name in names], dtype=np.intp)
