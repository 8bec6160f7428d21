"""Rows of axial slices. Each row is one image, which is many times quicker than a panel for each slice."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize, to_rgba
from matplotlib.figure import Figure
from numpy.typing import NDArray

from pedecure.decomposition.arrays import Floats, Integers
from pedecure.report.brain import Brain
from pedecure.report.canvas import DIVERGING, RED, WIDTH, panels
from pedecure.report.feature_charts import colour_limit, mark_ends

_SLICES = 7
_LEFT, _RIGHT = 0.25, 1.0


def map_slices(brain: Brain, vectors: Mapping[str, Floats], *, signed: bool = True) -> Figure:
    """A row for each vector, cut where the first is strong. Unsigned rows share one scale."""
    weights = np.zeros(brain.grid.shape[2])
    for values in reversed(list(vectors.values())):  # a later vector decides only where the first is empty
        own = (brain.paint(values).astype(float) ** 4).sum(axis=(0, 1))
        weights = 1e-9 * weights + own / (own.max() or 1)
    cuts = np.array([slab[weights[slab].argmax()] for slab in _slabs(brain)])
    figure, axes = _rows(brain, len(vectors), len(cuts))
    steps = np.linspace(-1 if signed else 0, 1, 255)
    table = colormaps[DIVERGING](0.5 + steps / 2)
    table[:, 3] = np.minimum(np.abs(steps) * 3, 1)  # values near zero fade into the background
    for ax, (title, values) in zip(axes, vectors.items(), strict=True):
        limit = colour_limit(values if signed else np.concatenate(list(vectors.values())))
        scale = ScalarMappable(Normalize(-limit if signed else 0, limit), ListedColormap(table))
        _draw(ax, brain, cuts, scale.to_rgba(_strip(brain.paint(values), cuts)), title)
        mark_ends(figure.colorbar(scale, ax.inset_axes((1.035, 0.1, 0.012, 0.8))), limit, signed)
    return figure


def outline_slices(brain: Brain, *, regions: bool) -> Figure:
    """The mask as a tint, or the borders between regions."""
    cuts = np.array([slab[len(slab) // 2] for slab in _slabs(brain)])
    numbers = _strip(brain.numbers, cuts)
    overlay = np.tile(to_rgba(RED), (*numbers.shape, 1))
    overlay[..., 3] = 0.35 * (numbers > 0)
    if regions:
        borders = (numbers != np.roll(numbers, 1, axis=0)) | (numbers != np.roll(numbers, 1, axis=1))
        overlay[..., 3] = np.where(borders, 0.75, 0.1) * (numbers > 0)
    figure, (ax,) = _rows(brain, 1, len(cuts))
    _draw(ax, brain, cuts, overlay, "Regions analysed" if regions else "Voxels analysed")
    return figure


def _slabs(brain: Brain) -> list[Integers]:
    """Runs of slices that each hold about as many of the features' voxels."""
    counts = (brain.numbers > 0).sum(axis=(0, 1))
    slab = (np.cumsum(counts) - counts / 2) * _SLICES // counts.sum()
    return [np.flatnonzero((slab == one) & (counts > 0)) for one in np.unique(slab[counts > 0])]


def _strip(volume: NDArray[Any], cuts: Integers) -> NDArray[Any]:
    """Slices side by side, the front at the top and the left on the left."""
    return np.hstack([volume[:, ::-1, cut].T for cut in cuts])


def _rows(brain: Brain, count: int, cuts: int) -> tuple[Figure, np.ndarray]:
    across, along, _ = brain.grid.shape
    height = min((WIDTH - _LEFT - _RIGHT) * along / (across * cuts), 2.5)
    figure, axes = panels(count, 1, height, left=_LEFT, right=_RIGHT, top=0.3, bottom=0.25, gaps=(0.55, 0))
    return figure, axes[:, 0]


def _draw(ax: Axes, brain: Brain, cuts: Integers, overlay: Floats, title: str) -> None:
    background = _strip(brain.background, cuts)[..., None]
    # Light greys on white, so that dark colours stand out and the figure prints well.
    grey = 1 - np.minimum(background * 8, 1) * (0.5 - 0.4 * background)
    opacity = overlay[..., 3:]
    ax.imshow(
        (255 * (overlay[..., :3] * opacity + grey * (1 - opacity))).astype(np.uint8), interpolation="nearest"
    )
    ax.set_axis_off()
    ax.set_title(title, loc="left", weight="bold")
    for place, height in enumerate(brain.grid.affine[2, 2] * cuts + brain.grid.affine[2, 3]):
        ax.text(
            (place + 0.5) / len(cuts),
            -0.02,
            f"z = {height:z.4g}",
            transform=ax.transAxes,
            ha="center",
            va="top",
        )
    for x, side, alignment in ((0, "L", "right"), (1, "R", "left")):
        ax.text(x, 0.5, side, transform=ax.transAxes, ha=alignment, va="center")
