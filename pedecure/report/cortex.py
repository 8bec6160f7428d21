"""Views of the cortex, and of the structures below it. Each is worked out once, and then only coloured."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from pedecure.anatomy.atlases import desikan_names, desikan_surface, desikan_volume
from pedecure.anatomy.meshes import LEFT, RIGHT, Mesh, fsaverage5
from pedecure.anatomy.regions import desikan_labels
from pedecure.decomposition.arrays import Floats, Integers
from pedecure.features.connectivity.edges import EdgeSpace
from pedecure.features.painting import PaintedSpace
from pedecure.features.space import FeatureSpace
from pedecure.features.surfaces.regions import SurfaceRegionSpace
from pedecure.features.surfaces.vertices import VertexSpace
from pedecure.features.volumes.files import Volume
from pedecure.outputs.study import Study
from pedecure.report.canvas import DIVERGING, WIDTH, panels, short
from pedecure.report.feature_charts import colour_limit, mark_ends
from pedecure.report.views import HEIGHT, View, deep_views, surface_views

_GAP = 8  # pixels
# Coronal slices, in mm, that between them meet every deep structure.
_DEEP_CUTS, _CEREBELLUM_CUT = (10, -4, -20), -58
_NO_VALUE_GREY = 0.72
_FEWEST_SHARED_NAMES = 20


@dataclass(frozen=True)
class Cortex:
    """A study's features on the cortex.

    Attributes
    ----------
    views : list of View
    layers : dict
        The feature (counted from 1) for each number in the views. Where regions have several features,
        there are several layers, each under the words to add to its title.
    geometry : str
        What is drawn on, in words.
    regions : bool
        Whether to draw borders.
    undrawn : list of str
        The features that have no place.
    """

    views: list[View]
    layers: Mapping[str, Integers]
    geometry: str
    regions: bool
    undrawn: list[str]


def cortex_of(study: Study) -> Cortex | None:
    """None unless the features lie on a known mesh, or are named as FreeSurfer names its regions."""
    space, meshes = study.space, study.whereabouts.meshes
    if meshes:
        return _on_meshes(space, meshes)
    if space.names and not isinstance(space, EdgeSpace):
        return _on_desikan(list(space.names))
    return None


def _on_meshes(space: FeatureSpace, meshes: Mapping[str, Mesh]) -> Cortex:
    numbers = np.arange(1, space.n_features + 1)
    if isinstance(space, PaintedSpace):
        numbers, space = space.by_region(numbers).astype(np.intp), space.atlas
    if isinstance(space, VertexSpace):
        by_point = np.zeros(len(space.inside), np.intp)
        by_point[space.positions] = numbers
    else:
        assert isinstance(space, SurfaceRegionSpace)
        by_point = np.concatenate([[0], numbers])[space.labels]

    points, surfaces = space.reader.points, {}
    voxels = np.zeros(points.grid.shape if points.grid else 0, np.int32)
    for structure, own in points.split(by_point).items():
        if structure in meshes:
            surfaces[structure] = np.zeros(points.meshes[structure], np.intp)
            surfaces[structure][points.indices[structure]] = own
        elif structure not in points.meshes:
            voxels.flat[points.indices[structure]] = own
    views = surface_views(meshes, surfaces)
    if points.grid and voxels.any():
        views += deep_views(Volume(voxels, points.grid), (*_DEEP_CUTS, _CEREBELLUM_CUT))
    geometry = " and ".join(sorted({mesh.name for mesh in meshes.values()}))
    return Cortex(views, {"": np.arange(by_point.max() + 1)}, geometry, bool(space.names), [])


def _on_desikan(names: list[str]) -> Cortex | None:
    labels, atlas = desikan_labels(names), desikan_volume()
    surfaces = {structure: desikan_surface(structure) for structure in (LEFT, RIGHT)}
    # Other atlases share a few names with this one, and have other borders.
    cortical = np.isin(labels, np.concatenate(list(surfaces.values()))) & (labels > 0)
    if cortical.sum() < min(_FEWEST_SHARED_NAMES, len(names) / 2):
        labels = np.where(cortical, 0, labels)
    if not labels.any():
        return None

    surfaces = {structure: own for structure, own in surfaces.items() if np.isin(own[own > 0], labels).any()}
    views = surface_views({structure: fsaverage5(structure) for structure in surfaces}, surfaces)
    if len(deep := labels[~cortical & (labels > 0)]):
        volume = atlas.volume.values * np.isin(atlas.volume.values, deep)
        views += deep_views(Volume(volume, atlas.volume.grid), _DEEP_CUTS)
    undrawn = [name for name, label in zip(names, labels, strict=True) if not label]
    return Cortex(views, _layers(names, labels), "the Desikan-Killiany atlas", True, undrawn)


def _layers(names: list[str], labels: Integers) -> dict[str, Integers]:
    """A region's first feature is in the first layer, its second (another measure) in the next, and so on."""
    turns = pd.Series(labels).groupby(labels).cumcount().to_numpy()
    count = turns[labels > 0].max() + 1
    layers = {}
    for turn in range(count):
        features = np.flatnonzero((turns == turn) & (labels > 0))
        layer = np.zeros(max(desikan_names()) + 1, np.intp)
        layer[labels[features]] = features + 1
        layers[f" ({short(names[features[0]])} and the like)" if count > 1 else ""] = layer
    return layers


def map_cortex(cortex: Cortex, vectors: Mapping[str, Floats], *, signed: bool = True) -> Figure:
    """A row of views for each vector. Zero is grey, like what was not analysed."""
    # Slices go below the surfaces, as one row of both would make each too small.
    lines = [line for line in (cortex.views[:4], cortex.views[4:]) if line]
    lines = [cortex.views] if len(cortex.views) <= 5 else lines
    numbers, light, titles = _laid_out(lines)
    if cortex.regions:
        borders = (numbers != np.roll(numbers, 1, axis=0)) | (numbers != np.roll(numbers, 1, axis=1))
        light = np.where(borders, 0.6 * light, light)

    height = min((WIDTH - 1.25) * numbers.shape[0] / numbers.shape[1], 2.0 * len(lines))
    rows = [
        (title + more, own, layer) for more, layer in cortex.layers.items() for title, own in vectors.items()
    ]
    figure, axes = panels(len(rows), 1, height, left=0.25, right=1.0, top=0.3, bottom=0.1, gaps=(0.4, 0))
    for ax, (title, values, layer) in zip(axes[:, 0], rows, strict=True):
        limit = colour_limit(values if signed else np.concatenate(list(vectors.values())))
        scale = ScalarMappable(Normalize(-limit, limit), colormaps[DIVERGING])
        colours = np.where(values[:, None] == 0, _NO_VALUE_GREY, scale.to_rgba(values)[:, :3])
        image = np.vstack([np.full(3, _NO_VALUE_GREY), colours])[layer[numbers]] * light[..., None]
        ax.imshow((255 * np.nan_to_num(image, nan=1).clip(0, 1)).astype(np.uint8))
        ax.set_axis_off()
        ax.set_title(title, loc="left", weight="bold")
        for across, down, words in titles:
            ax.text(across, down, words, ha="center", va="top")
        bar = figure.colorbar(scale, ax.inset_axes((1.03, 0.15, 0.012, 0.75)))
        mark_ends(bar, limit, signed)
        bar.ax.set_ylim(-limit * signed, limit)
    return figure


def _laid_out(lines: list[list[View]]) -> tuple[Integers, Floats, list[tuple[float, float, str]]]:
    """The views in one image, each line centred, and where each title goes."""
    widths = [sum(view.numbers.shape[1] + _GAP for view in line) for line in lines]
    step = HEIGHT + 5 * _GAP
    numbers = np.zeros((step * len(lines), max(widths)), np.intp)
    light, titles = np.full(numbers.shape, np.nan), []
    for row, (line, width) in enumerate(zip(lines, widths, strict=True)):
        top, left = row * step, (max(widths) - width) // 2
        for view in line:
            right = left + view.numbers.shape[1]
            numbers[top : top + HEIGHT, left:right] = view.numbers
            light[top : top + HEIGHT, left:right] = view.light
            titles.append(((left + right) / 2, top + HEIGHT + _GAP / 2, view.title))
            left = right + _GAP
    return numbers, light, titles
