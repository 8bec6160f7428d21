"""The strongest connections as lines through a transparent brain."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from pedecure.decomposition.arrays import Floats
from pedecure.features.connectivity.edges import EdgeSpace
from pedecure.report.canvas import DIVERGING, panels

MOST_LINES = 60


def connectomes(space: EdgeSpace, nodes: Floats, vectors: Mapping[str, Floats]) -> Figure:
    """A row for each vector. ``nodes`` (regions, 3) are in MNI mm, and NaN for a region with no place."""
    from nilearn.plotting import plot_connectome

    placed = np.isfinite(nodes[:, 0])
    drawable = placed[space.rows] & placed[space.columns]
    figure, axes = panels(len(vectors), 1, 2.6, left=0.25, right=0.5, top=0.3, bottom=0.1, gaps=(0.4, 0))
    for ax, (title, values) in zip(axes[:, 0], vectors.items(), strict=True):
        strongest = np.argsort(-np.abs(values * drawable), kind="stable")[:MOST_LINES]
        shown = np.zeros(len(values))
        shown[strongest] = (values * drawable)[strongest]
        limit = np.abs(shown).max() or 1
        plot_connectome(
            np.nan_to_num(space.as_matrix(shown))[np.ix_(placed, placed)],
            nodes[placed],
            node_color="#555555",
            node_size=6,
            edge_cmap=DIVERGING,
            edge_vmin=-limit,
            edge_vmax=limit,
            edge_kwargs={"linewidth": 1.5},
            display_mode="lzr",
            colorbar=bool(shown.any()),
            figure=figure,
            axes=ax,
        )
        figure.text(0.025, ax.get_position().y1, title, weight="bold", size=10, va="bottom")
    return figure
