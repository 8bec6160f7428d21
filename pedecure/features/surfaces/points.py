"""Which vertices and voxels a surface file holds, so that files are matched by place and not by position."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from nibabel.affines import apply_affine
from numpy.typing import NDArray

from pedecure.errors import DataError
from pedecure.features.space import SpaceState
from pedecure.features.volumes.headers import Grid

MOST_POINTS = 10_000_000


@dataclass(frozen=True, eq=False)
class Points:
    """The indices of each structure (``CORTEX_LEFT``), in file order.

    They are vertices for the structures in ``meshes``, which gives the size of each mesh, and otherwise
    voxels of ``grid``, flattened.
    """

    indices: Mapping[str, NDArray[np.int64]]
    meshes: Mapping[str, int]
    grid: Grid | None = None

    def __len__(self) -> int:
        return sum(map(len, self.indices.values()))

    def split(self, values: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """A value per point, by structure."""
        bounds = pairwise(accumulate(map(len, self.indices.values()), initial=0))
        return {name: values[start:end] for name, (start, end) in zip(self.indices, bounds, strict=True)}

    def describe(self, positions: NDArray[np.intp]) -> pd.DataFrame:
        """The ``structure`` of these points, with their ``vertex`` or, for voxels, coordinates."""
        sizes = [len(indices) for indices in self.indices.values()]
        structure = np.repeat(list(self.indices), sizes)[positions]
        index = np.concatenate(list(self.indices.values()))[positions]
        is_vertex = np.isin(structure, list(self.meshes))
        table = pd.DataFrame(
            {"structure": structure, "vertex": pd.Series(index, dtype="Int64").where(is_vertex)}
        )
        if self.grid and not is_vertex.all():
            voxels = np.column_stack(np.unravel_index(np.where(is_vertex, 0, index), self.grid.shape))
            places = apply_affine(self.grid.affine, voxels).round(1)
            table[["x", "y", "z"]] = np.where(is_vertex[:, None], np.nan, places)
        return table

    def state(self) -> SpaceState:
        grid = {"shape": list(self.grid.shape), "affine": self.grid.affine.tolist()} if self.grid else None
        sizes = [[structure, len(indices)] for structure, indices in self.indices.items()]
        return SpaceState(
            {"structures": sizes, "meshes": dict(self.meshes), "grid": grid},
            {"points": np.concatenate(list(self.indices.values()))},
        )

    @classmethod
    def from_state(cls, state: SpaceState) -> Self:
        names, sizes = zip(*state.meta["structures"], strict=True)
        parts = np.split(state.arrays["points"].astype(np.int64), np.cumsum(sizes)[:-1])
        grid = state.meta["grid"]
        return cls(
            dict(zip(names, parts, strict=True)),
            state.meta["meshes"],
            Grid(tuple(grid["shape"]), np.array(grid["affine"], dtype=np.float64)) if grid else None,
        )


@lru_cache(maxsize=8)
def joined(parts: tuple[Points, ...]) -> Points:
    """The points of files that hold different structures, one file after another."""
    return Points(
        {name: indices for part in parts for name, indices in part.indices.items()},
        {name: size for part in parts for name, size in part.meshes.items()},
        next((part.grid for part in parts if part.grid), None),
    )


def carried(values: NDArray[Any], source: Points, target: Points, fill: float, what: object) -> NDArray[Any]:
    """Values at the ``source`` points moved to the ``target`` points, with ``fill`` where there is none."""
    if source is target:
        return values
    for structure in source.indices.keys() & target.indices.keys():
        if (found := source.meshes.get(structure, 0)) != (wanted := target.meshes.get(structure, 0)):
            raise DataError(
                f"{what} has {found:,} vertices in {structure}, where {wanted:,} are expected. "
                "Native meshes cannot be compared: use one standard mesh, such as fsLR 32k."
            )
        if not wanted and source.grid and target.grid and not source.grid.matches(target.grid):
            raise DataError(f"{what} has {source.grid}, where {target.grid} are expected. Use one density.")
    positions = _positions(source, target)
    return np.where(positions < 0, fill, values.take(positions))


@lru_cache(maxsize=16)
def _positions(source: Points, target: Points) -> NDArray[np.intp]:
    starts = source.split(np.arange(len(source)))
    parts = []
    for structure, wanted in target.indices.items():
        if structure in starts:
            found = pd.Index(source.indices[structure]).get_indexer(pd.Index(wanted))
            parts.append(np.where(found < 0, -1, starts[structure][found]))
        else:
            parts.append(np.full(len(wanted), -1))
    return np.concatenate(parts)
