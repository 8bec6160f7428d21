"""The places of voxels and vertices, and which of them touch."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from nibabel.affines import apply_affine

from pedecure.anatomy.meshes import Mesh
from pedecure.decomposition.arrays import Floats, Integers
from pedecure.features.surfaces.vertices import VertexSpace
from pedecure.features.volumes.files import Grid
from pedecure.features.volumes.voxels import VoxelSpace


@dataclass(frozen=True)
class Part:
    """A run of features that lie on one grid or one mesh.

    ``indices`` are their vertices or, on a grid, their voxels counted in C order. ``geometry`` is None for
    vertices whose mesh is unknown.
    """

    structure: str | None
    indices: Integers
    geometry: Grid | Mesh | None


class Places:
    """The features of a space of voxels or vertices. Methods take ``features`` as ascending positions."""

    def __init__(self, parts: list[Part]) -> None:
        self.parts = parts
        self._bounds = np.cumsum([0, *(len(part.indices) for part in parts)])

    @classmethod
    def of_voxels(cls, space: VoxelSpace) -> Self:
        return cls([Part(None, np.flatnonzero(space.inside), space.reader.grid)])

    @classmethod
    def of_vertices(cls, space: VertexSpace, meshes: Mapping[str, Mesh]) -> Self:
        points, parts = space.reader.points, []
        for structure, inside in points.split(space.inside).items():
            geometry: Grid | Mesh | None = points.grid
            if structure in points.meshes:
                mesh = meshes.get(structure)
                geometry = mesh if mesh and len(mesh.points) == points.meshes[structure] else None
            parts.append(Part(structure, points.indices[structure][inside], geometry))
        return cls(parts)

    @property
    def complete(self) -> bool:
        """Whether every feature's neighbours are known."""
        return all(part.geometry for part in self.parts)

    def describe(self, features: Integers) -> pd.DataFrame:
        """A row for each feature, with those columns that apply.

        They are ``structure``, ``vertex``, ``x``, ``y``, ``z``, and the feature's own ``size_mm2`` or
        ``size_mm3``.
        """
        tables = []
        for part, _, indices in self._by_part(features):
            table = pd.DataFrame(index=range(len(indices)))
            if part.structure:
                table["structure"] = part.structure
            if isinstance(part.geometry, Grid):
                voxels = np.column_stack(np.unravel_index(indices, part.geometry.shape))
                table[["x", "y", "z"]] = apply_affine(part.geometry.affine, voxels)
                table["size_mm3"] = part.geometry.voxel_mm3
            else:
                table["vertex"] = pd.array(indices, dtype="Int64")
            if isinstance(part.geometry, Mesh):
                table[["x", "y", "z"]] = part.geometry.points[indices]
                table["size_mm2"] = part.geometry.areas[indices]
            tables.append(table)
        return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)

    def coordinates(self, features: Integers) -> Floats:
        """In mm, (features, 3), and NaN where the mesh is unknown."""
        return self.describe(features).reindex(columns=["x", "y", "z"]).to_numpy(dtype=np.float64)

    def neighbours(self, features: Integers) -> Any:
        """Which of these features share a voxel's face or a triangle's edge, as a symmetric sparse matrix.

        Vertices whose mesh is unknown are chained together, so that each hemisphere's count as one group.
        """
        from scipy.sparse import csr_array

        links = []
        for part, first, indices in self._by_part(features):
            if isinstance(part.geometry, Grid):
                own = _touching_voxels(indices, part.geometry.shape)
            elif isinstance(part.geometry, Mesh):
                own = _touching_vertices(indices, part.geometry)
            else:
                own = np.stack([np.arange(len(indices) - 1), np.arange(1, len(indices))])
            links.append(first + own.astype(np.int32))
        ends = np.hstack([*links, *(own[::-1] for own in links)])
        return csr_array((np.ones(ends.shape[1], dtype=bool), tuple(ends)), shape=(len(features),) * 2)

    def _by_part(self, features: Integers) -> Iterator[tuple[Part, int, Integers]]:
        """Each part, where its features begin among those given, and their indices."""
        cuts = np.searchsorted(features, self._bounds).tolist()
        for part, start, first, last in zip(self.parts, self._bounds, cuts, cuts[1:], strict=False):
            yield part, first, part.indices[features[first:last] - start]


def _touching_voxels(indices: Integers, shape: tuple[int, ...]) -> Integers:
    """Pairs (2, links) of positions in ``indices``."""
    position = np.full(shape, -1, np.int32)
    position.flat[indices] = np.arange(len(indices))
    pairs = []
    for axis in range(3):
        along = np.moveaxis(position, axis, 0)
        both = (along[:-1] >= 0) & (along[1:] >= 0)
        pairs.append(np.stack([along[:-1][both], along[1:][both]]))
    return np.hstack(pairs)


def _touching_vertices(indices: Integers, mesh: Mesh) -> Integers:
    position = np.full(len(mesh.points), -1)
    position[indices] = np.arange(len(indices))
    corners = position[mesh.faces]
    pairs = np.stack([corners.ravel(), np.roll(corners, 1, axis=1).ravel()])
    return pairs[:, (pairs >= 0).all(axis=0)]
