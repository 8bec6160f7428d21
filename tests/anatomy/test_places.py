import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter, label

from pedecure.anatomy.atlases import desikan_names, desikan_surface, desikan_volume
from pedecure.anatomy.clusters import PEAKS_APART_MM, cluster_table
from pedecure.anatomy.meshes import LEFT, RIGHT, fsaverage5, fslr, meshes_for
from pedecure.anatomy.places import Part, Places
from pedecure.anatomy.regions import desikan_labels
from pedecure.errors import DataError
from pedecure.evaluation.featurewise.effects import Effects
from pedecure.features.volumes.files import Grid

AFFINE = nib.affines.from_matvec(np.diag([-4.0, 4, 4]), [20, -20, -20])


def effects_of(t, threshold):
    p = np.where(np.abs(t) > threshold, 0.01, 1)
    return Effects(("y",), t[None], t, 50, False, p, p, p, 99, 99)


@given(st.integers(0, 1000), st.floats(0.5, 4))
def test_clusters_are_scipys(seed, threshold):
    random = np.random.default_rng(seed)
    t, inside = gaussian_filter(random.normal(size=(12, 11, 10)), 1), random.random((12, 11, 10)) < 0.9
    t *= inside / t.std()
    places = Places([Part(None, np.flatnonzero(inside), Grid(t.shape, AFFINE))])
    table = cluster_table(effects_of(t[inside], threshold), places, None)

    expected = []
    for sign in (1, -1):
        numbers, count = label(sign * t > threshold)
        for number in range(1, count + 1):
            peak = np.unravel_index((sign * t * (numbers == number)).argmax(), t.shape)
            expected.append(
                (64 * np.sum(numbers == number), t[peak], *nib.affines.apply_affine(AFFINE, peak))
            )
    expected.sort(key=lambda row: (-row[0], -abs(row[1])))
    highest = table.loc[table["peak"] == 1, ["size_mm3", "t", "x", "y", "z"]].to_numpy(dtype=float)
    assert_allclose(highest, np.reshape(expected, (-1, 5)))
    for _, peaks in table.groupby("cluster"):
        where = peaks[["x", "y", "z"]].to_numpy()
        distances = np.linalg.norm(where[:, None] - where, axis=-1)[np.triu_indices(len(where), 1)]
        assert (distances >= PEAKS_APART_MM).all() and peaks["t"].abs().is_monotonic_decreasing


def test_a_long_cluster_lists_each_of_its_summits():
    x = np.arange(30)
    t = 4 + 3 * np.exp(-np.square(x - 5) / 8) + 2 * np.exp(-np.square(x - 22) / 8)
    t = t - 0.01 * np.minimum(np.abs(x - 5), np.abs(x - 22))
    table = cluster_table(effects_of(t, 3), Places([Part(None, x, Grid((30, 1, 1), AFFINE))]), None)
    assert table[["cluster", "peak", "size", "x"]].values.tolist() == [[1, 1, 30, 0], [1, 2, 30, -68]]


@pytest.mark.parametrize("standard", [fsaverage5, fslr])
def test_standard_meshes_are_closed_and_on_their_own_sides(standard):
    for structure, side in ((LEFT, -1), (RIGHT, 1)):
        mesh = standard(structure)
        vertices = np.arange(len(mesh.points))
        neighbours = Places([Part(structure, vertices, mesh)]).neighbours(vertices)
        assert len(vertices) - neighbours.nnz // 2 + len(mesh.faces) == 2  # Euler's formula for a sphere
        assert side * mesh.points[:, 0].mean() > 20 and 50_000 < mesh.areas.sum() < 90_000


def test_the_atlas_agrees_with_itself_on_the_surface_and_in_the_volume():
    centres = dict(zip(desikan_names(), desikan_volume().centres(), strict=True))
    for structure in (LEFT, RIGHT):
        labels, points = desikan_surface(structure), fsaverage5(structure).points
        for number in np.unique(labels)[1:]:
            assert np.linalg.norm(points[labels == number].mean(axis=0) - centres[number]) < 15
    assert all(
        (centres[number][0] < 0) == ("left" in name)
        for number, name in desikan_names().items()
        if " stem" not in name
    )


@pytest.mark.parametrize(
    ("name", "region"),
    [
        ("lh_insula_thickness", "left insula"),
        ("right.pars.opercularis", "right parsopercularis"),
        ("L_bankssts_thickavg", "left bankssts"),
        ("Left-Thalamus-Proper", "left thalamus"),
        ("Right-Accumbens-area", "right accumbens area"),
        ("Brain-Stem", "brain stem"),
        ("insula", None),
        ("lh_G_cuneus_thickness", None),
    ],
)
def test_freesurfer_names_find_their_region(name, region):
    assert desikan_names().get(desikan_labels([name])[0]) == region


def test_another_template_with_as_many_vertices_gets_no_standard_mesh():
    assert not meshes_for({LEFT: 10_242}, "onavg", ())
    assert not meshes_for({LEFT: 163_842}, "fsLR", ())
    assert meshes_for({LEFT: 163_842}, "fsaverage", ()) == {LEFT: fsaverage5(LEFT)}


def test_meshes_that_do_not_fit_are_refused(tmp_path):
    mesh = fsaverage5(LEFT)
    nib.freesurfer.write_geometry(path := tmp_path / "lh.pial", mesh.points, mesh.faces)
    assert_allclose(meshes_for({LEFT: 10_242}, "x", [path])[LEFT].points, mesh.points, atol=1e-4)
    with pytest.raises(DataError, match="10,242 vertices, and the maps have 500"):
        meshes_for({LEFT: 500}, "x", [path])
    with pytest.raises(DataError, match="no surface for CORTEX_RIGHT"):
        meshes_for({LEFT: 10_242, RIGHT: 10_242}, "x", [path])

    values = nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(np.ones(5, np.float32))]).to_bytes()
    for name, content in [
        ("a.gii", values),
        ("b.gii", b"text"),
        ("c.gii", b""),
        ("lh.cut", path.read_bytes()[:999]),
        ("lh.empty", b""),
    ]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(DataError, match="not a surface"):
            meshes_for({LEFT: 10_242}, "x", [tmp_path / name])
