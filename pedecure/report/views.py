"""Views of a surface or a slice, as images of which feature is at each pixel."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine
from PIL import Image, ImageDraw

from pedecure.anatomy.atlases import VolumeAtlas
from pedecure.anatomy.bundled import bundled
from pedecure.anatomy.meshes import LEFT, RIGHT, Mesh
from pedecure.decomposition.arrays import Floats, Integers, ratio
from pedecure.features.volumes.files import Volume, read_volume

HEIGHT = 220  # pixels
_TEMPLATE = "datasets/data/mni_icbm152_t1_tal_nlin_sym_09a_converted.nii.gz"


@dataclass(frozen=True)
class View:
    """Each pixel's feature or region, counted from 1, and its brightness, which is NaN off the brain."""

    title: str
    numbers: Integers
    light: Floats


def surface_views(meshes: Mapping[str, Mesh], numbers: Mapping[str, Integers]) -> list[View]:
    """From outside and from the midline. ``numbers`` gives each vertex's feature."""
    sides = [
        (LEFT, "Left, outer", -1),
        (LEFT, "Left, inner", 1),
        (RIGHT, "Right, inner", -1),
        (RIGHT, "Right, outer", 1),
    ]
    views = []
    for structure, title, seen_from in sides:
        if structure in meshes:
            vertices, light = _rendered(meshes[structure], seen_from)
            views.append(View(title, np.where(np.isnan(light), 0, numbers[structure][vertices]), light))
    return views


def _rendered(mesh: Mesh, seen_from: int) -> tuple[Integers, Floats]:
    """The nearest vertex and the brightness at each pixel, seen from the left (−1) or the right (1)."""
    # 1. Pixel coordinates. Seen from the right, the front of the brain is on the right.
    x, y, z = mesh.drawn.T
    flat = np.column_stack([seen_from * y, -z])
    flat -= flat.min(axis=0)
    flat *= (HEIGHT - 1) / max(flat[:, 1].max(), flat[:, 0].max() / 2, 1e-9)
    flat[:, 1] += (HEIGHT - 1 - flat[:, 1].max()) / 2

    # 2. Paint each triangle's number, the farthest first.
    canvas = Image.new("I", (int(flat[:, 0].max()) + 1, HEIGHT), -1)
    pen = ImageDraw.Draw(canvas)
    order = np.argsort(seen_from * x[mesh.faces].sum(axis=1), kind="stable")
    for face, outline in zip(order.tolist(), flat[mesh.faces[order]].reshape(-1, 6).tolist(), strict=True):
        pen.polygon(outline, fill=face)
    faces = np.asarray(canvas)

    # 3. A vertex is as bright as it faces the viewer. A pixel blends its triangle's corners.
    a, b, c = mesh.drawn[mesh.faces.T]
    normals = np.zeros_like(mesh.drawn)
    np.add.at(normals, mesh.faces, np.cross(b - a, c - a)[:, None])
    facing = ratio(np.abs(normals[:, 0]), np.linalg.norm(normals, axis=1))
    corners = mesh.faces[faces]  # (height, width, 3)
    pixels = np.moveaxis(np.indices(faces.shape)[::-1], 0, -1) + 0.5
    closeness = 1 / (np.square(flat[corners] - pixels[:, :, None]).sum(axis=-1) + 0.5)
    light = 0.5 + 0.5 * (facing[corners] * closeness).sum(axis=-1) / closeness.sum(axis=-1)
    nearest = np.take_along_axis(corners, closeness.argmax(axis=-1)[..., None], -1)[..., 0]
    return nearest, np.where(faces < 0, np.nan, light)


def deep_views(numbers: Volume, cuts: tuple[int, ...]) -> list[View]:
    """Coronal slices over the MNI152 template, with the left on the left."""
    from scipy.ndimage import map_coordinates

    template = read_volume(bundled("nilearn", _TEMPLATE))
    z, x = np.meshgrid(np.linspace(48, -62, HEIGHT), np.arange(-56, 56, 110 / HEIGHT), indexing="ij")
    views = []
    for cut in cuts:
        places = np.stack([x, np.full_like(x, cut), z], axis=-1)
        voxels = np.moveaxis(apply_affine(np.linalg.inv(template.grid.affine), places), -1, 0)
        anatomy = map_coordinates(template.values, voxels, np.float64, order=1) / template.values.max()
        own = VolumeAtlas(numbers, {}).labels_at(places)
        light = np.where(own > 0, 1, np.where(anatomy > 0.1, 0.45 + 0.9 * anatomy, np.nan))
        views.append(View(f"L     y = {cut}     R", own, light))
    return views
