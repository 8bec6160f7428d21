"""A value per feature where there is no volume to draw on: bars, or a matrix for connections."""

from collections.abc import Mapping

import numpy as np
from matplotlib import colormaps
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure

from pedecure.decomposition.arrays import Floats
from pedecure.features.connectivity.edges import EdgeSpace
from pedecure.features.space import FeatureSpace
from pedecure.report.canvas import BLUE, DIVERGING, RED, WIDTH, margin_for, panels, short

_MOST_NAMED_NODES = 20


def colour_limit(values: Floats) -> float:
    """The end of a colour scale. Among many features, a few extreme ones must not wash out the rest."""
    sizes = np.abs(values[values != 0])
    return float((np.quantile(sizes, 0.999) if len(sizes) > 1000 else 0) or sizes.max(initial=0) or 1)


def mark_ends(scale: Colorbar, limit: float, signed: bool) -> None:
    ticks = [-limit, 0, limit] if signed else [0, limit]
    scale.set_ticks(ticks, labels=[f"{tick:,.0f}" if limit >= 10 else f"{tick:.2g}" for tick in ticks])


def bars(space: FeatureSpace, vectors: Mapping[str, Floats], count: int, *, signed: bool = True) -> Figure:
    """A panel for each vector, at the features where the first is strongest, or for shares, where any is."""
    ranked = next(iter(vectors.values())) if signed else np.max(list(vectors.values()), axis=0)
    if signed:  # where the first vector is zero, as a thresholded one mostly is, the last one decides
        last = np.abs(list(vectors.values())[-1])
        ranked = np.where(ranked != 0, ranked, 1e-12 * np.abs(ranked).max() * last / (last.max() or 1))
    strongest = space.strongest(ranked.astype(np.float64), count)
    labels, rows = [short(name, 44) for name in strongest["name"]], np.arange(len(strongest))
    left = min(margin_for(labels), WIDTH / 2)
    figure, (axes,) = panels(
        1, len(vectors), 0.2 * len(rows) + 0.1, left=left, top=0.5, bottom=0.45, gaps=(0, 0.35)
    )
    for ax, (title, vector) in zip(axes, vectors.items(), strict=True):
        values = vector[strongest["feature"]]
        ax.hlines(rows, 0, values, np.where(values < 0, BLUE, RED), linewidth=10)
        ax.axvline(0, color="black", linewidth=0.6)
        limit = 1.05 * (np.abs(values).max() or 1) if signed else 1
        ax.set(
            title=title.replace(", ", ",\n"),
            xlim=(-limit * signed, limit),
            ylim=(len(rows) - 0.4, -0.6),
            yticks=[],
        )
        ax.locator_params("x", nbins=4 if signed else 2)
        ax.spines["left"].set_visible(False)
    axes[0].set_yticks(rows, labels)
    axes[0].tick_params("y", length=0)
    return figure


def matrices(space: EdgeSpace, vectors: Mapping[str, Floats], *, signed: bool = True) -> Figure:
    """Regions are in the order of the files. Grey marks the diagonal and the edges left out."""
    named = len(space.nodes) <= _MOST_NAMED_NODES
    labels = [short(node, 20) for node in space.nodes] if named else []
    left = margin_for(labels) if named else 0.6
    side = min((WIDTH - left - 0.2) / len(vectors) - 0.4, 3.2)
    right = WIDTH - left - len(vectors) * (side + 0.4) + 0.4
    figure, (axes,) = panels(
        1, len(vectors), side, left=left, right=right, top=0.5, bottom=0.7, gaps=(0, 0.4)
    )
    colours = colormaps[DIVERGING].with_extremes(bad="#bbbbbb")
    for ax, (title, values) in zip(axes, vectors.items(), strict=True):
        limit, edge = colour_limit(values), len(space.nodes) + 0.5
        matrix = space.as_matrix(values.astype(np.float64)).astype(np.float32)
        image = ax.imshow(matrix, colours, vmin=-limit, vmax=limit, extent=(0.5, edge, edge, 0.5))
        ax.set(title=title.replace(", ", ",\n"), xticks=[])
        scale = figure.colorbar(image, ax.inset_axes((0, -0.1, 1, 0.05)), orientation="horizontal")
        mark_ends(scale, limit, signed)
        scale.ax.set_xlim(-limit * signed, limit)
        if ax is not axes[0]:
            ax.set_yticks([])
    if named:
        axes[0].set_yticks(range(1, len(labels) + 1), labels)
    else:
        axes[0].set_ylabel("Region")
    return figure
