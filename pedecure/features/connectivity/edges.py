"""What every space of connections shares: the names of its edges, and maps in the form of a matrix."""

import copy
import csv
import io
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pedecure.errors import DataError
from pedecure.features.space import BrainMap, FeatureSpace

MOST_NODES = 5000


class EdgeSpace(FeatureSpace):
    """The edges above the diagonal, row by row, for which ``kept`` is true."""

    unit, standardize_by_default = "connections", True

    def __init__(self, nodes: Sequence[str], kept: NDArray[np.bool_] | None = None) -> None:
        if not 2 <= len(nodes) <= MOST_NODES:
            raise DataError(f"Connectivity needs between 2 and {MOST_NODES:,} regions, not {len(nodes):,}.")
        self.nodes = tuple(nodes)
        self._keep(np.ones(len(nodes) * (len(nodes) - 1) // 2, dtype=bool) if kept is None else kept)

    def _keep(self, kept: NDArray[np.bool_]) -> None:
        self.kept = kept
        self.rows, self.columns = (ends[kept] for ends in np.triu_indices(len(self.nodes), 1))
        vars(self).pop("names", None)

    @cached_property
    def names(self) -> Sequence[str]:  # type: ignore[override]
        pairs = zip(self.rows.tolist(), self.columns.tolist(), strict=True)
        return tuple(f"{self.nodes[row]}--{self.nodes[column]}" for row, column in pairs)

    @property
    def n_features(self) -> int:
        return len(self.rows)

    def subset(self, keep: NDArray[np.bool_]) -> Self:
        kept = self.kept.copy()
        kept[self.kept] = keep
        smaller = copy.copy(self)
        smaller._keep(kept)
        return smaller

    def as_matrix(self, values: NDArray[np.floating]) -> NDArray[np.float64]:
        """A symmetric matrix, NaN on the diagonal and at the edges left out."""
        matrix = np.full((len(self.nodes), len(self.nodes)), np.nan)
        matrix[self.rows, self.columns] = matrix[self.columns, self.rows] = values
        return matrix

    def maps(self, values: NDArray[np.floating]) -> list[BrainMap]:
        # A spreadsheet would run a name that starts like a formula.
        nodes = [f"'{node}" if node.startswith(("=", "+", "-", "@")) else node for node in self.nodes]
        text = io.StringIO()
        writer = csv.writer(text, delimiter="\t", lineterminator="\n")
        writer.writerow(["Node", *nodes])
        cells = np.full((len(nodes), len(nodes)), "n/a", dtype=object)
        spelled = [f"{value:.9g}" if value == value else "n/a" for value in values.tolist()]
        cells[self.rows, self.columns] = cells[self.columns, self.rows] = np.array(spelled, dtype=object)
        writer.writerows([node, *row] for node, row in zip(nodes, cells.tolist(), strict=True))
        return [BrainMap(text.getvalue().encode(), ".tsv")]

    def strongest(self, values: NDArray[np.floating], count: int) -> pd.DataFrame:
        """With the regions at either end."""
        table = super().strongest(values, count)
        nodes = np.array(self.nodes, dtype=object)
        features = table["feature"].to_numpy()
        return table.assign(node_1=nodes[self.rows[features]], node_2=nodes[self.columns[features]])
