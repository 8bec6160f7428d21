"""Probabilistic atlases, spheres and users' own maskers, against nilearn."""

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nilearn.maskers import NiftiLabelsMasker, NiftiMapsMasker, NiftiMasker, NiftiSpheresMasker, SurfaceMasker
from numpy.testing import assert_allclose, assert_array_equal

import pedecure
from pedecure.errors import DataError, UsageError
from pedecure.features.volumes.headers import Grid
from pedecure.features.volumes.maskers import masker_of
from pedecure.features.volumes.named_masker import NamedMasker
from pedecure.features.volumes.reader import VolumeReader
from pedecure.features.volumes.spheres import spheres_on
from tests.features.studies import define
from tests.synthetic import AFFINE, SHAPE, make_study, save

# nilearn says so whenever it resamples, which is what these tests ask of it.
pytestmark = pytest.mark.filterwarnings("ignore:.*[Rr]esampl:UserWarning")

PLAIN = {"reports": False, "standardize": None}
SEEDS = [(0, 0, 0), (3, -5, 1), (-3.5, 4.2, 6)]
# A grid of 3 mm that lies within the study's.
COARSE = nib.affines.from_matvec(3 * np.eye(3), [-6, -8, -5])
COARSE_SHAPE = (5, 5, 4)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return make_study(tmp_path_factory.mktemp("maskers") / "study", n=12)


def read(study, **options):
    definition, people = define(study.dataset, **options)
    return np.array([definition.space.read(files).values for files in people]), definition


def image(values, affine=AFFINE):
    return nib.Nifti1Image(values, affine, dtype=values.dtype)


def random_maps(shape=SHAPE, dtype=np.float32):
    return (np.random.default_rng(0).normal(size=(*shape, 4)).clip(0) * 30).astype(dtype)


def box():
    return np.pad(np.ones((6, 7, 6), np.uint8), ((2, 1), (1, 2), (1, 1)))


def coarse_labels():
    return image((np.indices(COARSE_SHAPE)[0] * 2).astype(np.int32), COARSE)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize(("shape", "affine"), [(SHAPE, AFFINE), (COARSE_SHAPE, COARSE)])
def test_a_probabilistic_atlas_equals_the_masker(study, tmp_path, shape, affine, dtype):
    atlas = save(tmp_path / "maps.nii.gz", random_maps(shape, dtype), affine)
    mask = save(tmp_path / "mask.nii.gz", box())
    values, definition = read(study, atlas=atlas, mask=mask, smoothing_fwhm=4)
    floats = image(random_maps(shape, dtype).astype(np.float32), affine)
    masker = NiftiMapsMasker(floats, mask, smoothing_fwhm=4, **PLAIN)
    assert_allclose(values, masker.fit_transform(study.paths), rtol=1e-4)
    expected = masker.inverse_transform(values[:1]).get_fdata()[..., 0]
    assert_allclose(definition.space.paint(values[0]), expected, rtol=1e-4, atol=1e-7)


def test_maps_are_fitted_to_the_voxels_that_have_a_value(study, tmp_path):
    maps = random_maps()
    maps[3:, ..., 2], maps[..., 3] = 0, 0
    _, definition = read(study, atlas=save(tmp_path / "maps.nii.gz", maps))
    assert list(definition.left_out) == ["4"]
    values = maps[..., :3] @ np.float32([2, -1, 5])
    values[:2] = np.nan
    assert_allclose(
        definition.space.read([save(tmp_path / "a.nii", values)]).values, [2, -1, np.nan], atol=1e-4
    )


@given(
    st.lists(st.integers(-12, 12).map(lambda half: half / 2), min_size=3, max_size=3),
    st.sampled_from([0, 1.5, 4, 7]),
    st.sampled_from([1, -1]),
)
def test_a_sphere_has_the_voxels_that_the_masker_gives_it(seed, radius, side):
    affine = np.diag([side, 1, 1, 1]) @ AFFINE
    values = np.random.default_rng(0).normal(size=SHAPE)
    reader = VolumeReader(Grid(SHAPE, affine), "unknown", False)
    space = spheres_on(reader, np.array([seed]), radius, ["a"], None).space
    expected = NiftiSpheresMasker([seed], radius, **PLAIN).fit().transform(image(values, affine))
    assert_allclose(values.ravel(order="F")[space.positions].mean(), expected)


def test_a_table_of_coordinates_gives_named_spheres_of_5_mm(study, tmp_path):
    table = tmp_path / "seeds.csv"
    table.write_text("ROI;MNI X;MNI Y;MNI Z\na;0;0;0\nb;3;-5;1\nfar;90;0;0\nc;-3,5;4,2;6\n")
    values, definition = read(study, atlas=table)
    masker = NiftiSpheresMasker(SEEDS, 5, allow_overlap=True, **PLAIN)
    assert_allclose(values, masker.fit_transform(study.paths), rtol=1e-5)
    assert (definition.space.names, definition.left_out) == (("a", "b", "c"), {"far": "outside the images"})
    table.write_text("x,y,z\n0,0,0\n1,,1\n")
    with pytest.raises(DataError, match=r"'y' of .* no number in row 2"):
        read(study, atlas=table)


def test_a_label_lost_in_resampling_is_listed(study, tmp_path):
    labels = np.ones((16, 18, 14), np.int16)
    labels[8:], labels[3, 3, 3] = 2, 9
    atlas = save(tmp_path / "atlas.nii", labels, AFFINE @ np.diag([0.5, 0.5, 0.5, 1]))
    definition = read(study, atlas=atlas)[1]
    assert definition.space.names == ("1", "2") and "lost in resampling" in definition.left_out["9"]


def test_labels_that_scaling_has_moved_are_whole_again(study, tmp_path):
    labels = np.array([0, 17, 53, 1002, 2035.0])[np.indices(SHAPE)[0] // 2]
    nib.save(nib.Nifti1Image(labels, AFFINE, dtype=np.int16), atlas := tmp_path / "atlas.nii")
    assert np.abs(nib.load(atlas).get_fdata() - labels).max() > 2e-3
    assert_array_equal(read(study, atlas=atlas)[1].space.labels, labels)
    with pytest.raises(DataError, match="fractions"):
        read(study, atlas=save(atlas, labels + np.random.default_rng(0).random(SHAPE) / 10))


MASKERS = {
    "voxels": lambda: NiftiMasker(image(box()), smoothing_fwhm=4, **PLAIN),
    "voxels on another grid": lambda: NiftiMasker(image(np.sign(coarse_labels().dataobj), COARSE), **PLAIN),
    "voxels in another order": lambda: NiftiMasker(
        image(box()).as_reoriented([[0, -1], [1, 1], [2, 1]]), **PLAIN
    ),
    "labels": lambda: NiftiLabelsMasker(coarse_labels(), mask_img=image(box()), strategy="sum", **PLAIN),
    "labels on their own grid": lambda: NiftiLabelsMasker(
        coarse_labels(), resampling_target="labels", **PLAIN
    ),
    "maps": lambda: NiftiMapsMasker(image(random_maps()), smoothing_fwhm=3, **PLAIN),
    "spheres": lambda: NiftiSpheresMasker(SEEDS, 3, image(box()), smoothing_fwhm=3, **PLAIN),
    "points": lambda: NiftiSpheresMasker(SEEDS, **PLAIN),
}


@pytest.mark.parametrize("name", MASKERS)
def test_a_masker_is_honoured_and_a_space_gives_one_back(study, name):
    masker = MASKERS[name]().fit()
    values, definition = read(study, masker=NamedMasker.of(masker))
    assert_allclose(values, masker.transform(study.paths), rtol=1e-4, atol=1e-6)
    assert_allclose(masker_of(definition.space).transform(study.paths), values, rtol=1e-4, atol=1e-6)


def test_a_run_with_a_masker_saves_its_names_and_can_be_repeated(study, tmp_path):
    masker = NiftiLabelsMasker(coarse_labels(), ["Background", *"abcd"], smoothing_fwhm=4, **PLAIN).fit()
    options = {"outcome": "group", "n_permutations": 0, "n_bootstraps": 0, "no_report": True}
    for _ in range(2):
        out = pedecure.run(study.dataset, tmp_path / "out", masker=masker, **options)
    model = pedecure.load_model(out / "desc-group_model.npz")
    assert model.space.names == tuple("abcd")
    assert_allclose(model.transform(masker.transform(study.paths)), model.transform(study.paths), atol=1e-3)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: NiftiMasker(image(box())), "not fitted"),
        (lambda: SurfaceMasker(), "not a SurfaceMasker"),
        (lambda: NiftiMasker(image(box()), standardize="zscore_sample").fit(), "standardize='zscore_sample'"),
        (lambda: NiftiMasker(image(box()), detrend=True, **PLAIN).fit(), "detrend=True"),
        (lambda: NiftiLabelsMasker(coarse_labels(), strategy="median", **PLAIN).fit(), "strategy='median'"),
        (lambda: NiftiSpheresMasker(SEEDS, 8, **PLAIN).fit(), "allow_overlap"),
    ],
)
def test_a_masker_that_cannot_be_honoured_is_refused(study, make, message):
    with pytest.raises(UsageError, match=message):
        read(study, masker=NamedMasker.of(make()))
