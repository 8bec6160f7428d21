"""Where a study's features lie. It is gathered before the analysis, so that errors come early."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from pedecure.anatomy.meshes import Mesh, meshes_for
from pedecure.anatomy.naming import Naming, naming_for
from pedecure.anatomy.places import Places
from pedecure.anatomy.regions import node_places
from pedecure.decomposition.arrays import Floats
from pedecure.errors import UsageError
from pedecure.evaluation.featurewise.enhancement import Enhancement
from pedecure.features.connectivity.edges import EdgeSpace
from pedecure.features.painting import PaintedSpace
from pedecure.features.space import FeatureSpace
from pedecure.features.surfaces.regions import SurfaceRegionSpace
from pedecure.features.surfaces.vertices import VertexSpace
from pedecure.features.volumes.voxels import VoxelSpace
from pedecure.settings import Settings

log = logging.getLogger(__name__)

# The customary powers of a cluster's size in threshold-free cluster enhancement.
_VOLUME_POWER, _SURFACE_POWER = 0.5, 1.0


@dataclass(frozen=True)
class Whereabouts:
    """What is known of where the features lie.

    Attributes
    ----------
    meshes : mapping
        The surface of each hemisphere, for maps or regions on the cortex.
    places, naming : or None
        For voxels and vertices: where each is, and in which region.
    nodes : (nodes, 3) array or None
        For connections: the centres of the regions that they join.
    enhancement : Enhancement or None
        What ``--tfce`` needs, if it was asked for.
    """

    meshes: Mapping[str, Mesh] = field(default_factory=dict)
    places: Places | None = None
    naming: Naming | None = None
    nodes: Floats | None = None
    enhancement: Enhancement | None = None


def locate(space: FeatureSpace, settings: Settings) -> Whereabouts:
    """Read ``--mesh`` and ``--label-atlas`` or find their defaults, and check that ``--tfce`` can be done."""
    meshes: dict[str, Mesh] = {}
    surface = space.atlas if isinstance(space, PaintedSpace) else space
    if isinstance(surface, VertexSpace | SurfaceRegionSpace):
        meshes = meshes_for(surface.reader.points.meshes, surface.template, settings.mesh)
    elif settings.mesh:
        raise UsageError(f"--mesh is for surface maps, and these features are {space.unit}. Leave it out.")

    if not isinstance(space, VoxelSpace | VertexSpace):
        if settings.tfce:
            raise UsageError(f"--tfce needs voxels or vertices, and these are {space.unit}. Leave it out.")
        if isinstance(space, EdgeSpace):
            return Whereabouts(nodes=node_places(space, settings))
        if settings.label_atlas:
            log.warning("--label-atlas is not used, as these %s have names already.", space.unit)
        return Whereabouts(meshes)

    places = Places.of_voxels(space) if isinstance(space, VoxelSpace) else Places.of_vertices(space, meshes)
    if not places.complete:
        remedy = "Give the surface that the maps were sampled on with --mesh."
        if settings.tfce:
            raise UsageError(f"--tfce needs to know which vertices are neighbours. {remedy}")
        log.info("Without their mesh, vertices are grouped by hemisphere and not into clusters. %s", remedy)
    enhancement = None
    if settings.tfce:
        power = _SURFACE_POWER if meshes else _VOLUME_POWER
        enhancement = Enhancement(places.neighbours(np.arange(space.n_features)), power)
    return Whereabouts(meshes, places, naming_for(space, places, settings), enhancement=enhancement)
