"""Voxel and region features against nilearn's own maskers."""

import gzip

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nilearn.maskers import NiftiLabelsMasker, NiftiMasker
from numpy.testing import assert_allclose, assert_array_equal

from pedecure import PedecureError
from pedecure.dataset.selection import select_scans
from pedecure.features.extraction import extract
from pedecure.features.kinds import define_space
from pedecure.features.volumes.files import read_volume
from pedecure.settings import Settings
from pedecure.storage.workplace import Workplace
from tests.synthetic import AFFINE, SHAPE, SPACE, make_study, save

FINER = AFFINE @ np.diag([0.5, 0.5, 0.5, 1])


def extracted(study, **options):
    settings = Settings(study.dataset, study.out, **options)
    selection = select_scans(settings)
    with Workplace("key", settings.output_dir, settings.work_dir, settings.mem_mb) as workplace:
        features = extract(define_space(selection, settings, workplace), selection.scans, workplace)
    return features.matrix.scan(lambda block, _: (0, block), "Copying")[1], features


def doubled(values):
    return values.repeat(2, 0).repeat(2, 1).repeat(2, 2)


@pytest.fixture
def mask(tmp_path):
    values = np.zeros(SHAPE, np.uint8)
    values[2:8, 1:8, 1:7] = np.random.default_rng(0).random((6, 7, 6)) < 0.7
    return save(tmp_path / "mask.nii.gz", values)


@pytest.mark.parametrize("fwhm", [None, 5.0])
def test_voxels_equal_the_masker(study, mask, fwhm):
    expected = (
        NiftiMasker(mask, smoothing_fwhm=fwhm, reports=False, standardize=None).fit().transform(study.paths)
    )
    assert_array_equal(extracted(study, mask=mask, smoothing_fwhm=fwhm)[0], expected)


@pytest.mark.parametrize("fwhm", [None, 5.0])
def test_the_default_mask_of_tissue_maps_is_a_mean_of_a_fifth(tmp_path, fwhm):
    study = make_study(tmp_path / "s", change=lambda images: images * np.linspace(0, 1, 8, dtype=np.float32))
    values, features = extracted(study, smoothing_fwhm=fwhm)
    assert_array_equal(features.space.inside, study.images.mean(axis=0) >= 0.2)
    mask = save(tmp_path / "mask.nii.gz", features.space.inside.astype(np.uint8))
    masker = NiftiMasker(mask, smoothing_fwhm=fwhm, reports=False, standardize=None).fit()
    assert_array_equal(values, masker.transform(study.paths))


def test_tissue_that_the_first_look_misses_is_still_found(tmp_path):
    def change(images):
        images[np.arange(36) % 4 != 0, 0] = 0.5 + images[np.arange(36) % 4 != 0, 1] / 9
        return images

    study = make_study(tmp_path / "s", change=change)
    assert_array_equal(extracted(study)[0], study.images.reshape(36, -1))


@pytest.mark.parametrize(("share", "kept"), [(None, True), (1.0, False)])
def test_one_persons_zeros_do_not_shrink_the_default_mask(tmp_path, share, kept):
    study = make_study(tmp_path / "s", ending=f"_space-{SPACE}_cbf.nii.gz")
    study.images[5, 3] = 0
    save(study.paths[5], study.images[5])
    inside = extracted(study, min_coverage=share)[1].space.inside
    assert (inside[0].any(), inside[3].any(), inside[4].all()) == (False, kept, True)


def test_lesions_of_any_stored_type_take_a_byte_a_voxel(tmp_path):
    study = make_study(
        tmp_path / "s", ending=f"_space-{SPACE}_mask.nii.gz", change=lambda x: (x > 0.85).astype("u1")
    )
    save(study.paths[3], study.images[3].astype(np.int16))
    save(study.paths[4], study.images[4].astype(np.float32))
    values, features = extracted(study, min_coverage=0.05)
    assert values.dtype == np.uint8
    assert_array_equal(values, study.images[:, study.images.sum(axis=0) >= 2])
    assert_allclose(features.derived["image_volume"], study.images.sum(axis=(1, 2, 3)) * 0.008)


@pytest.mark.parametrize(
    ("summary", "fwhm", "finer"), [("mean", None, False), ("sum", 4.0, False), ("mean", None, True)]
)
def test_regions_equal_the_masker(study, summary, fwhm, finer):
    atlas = study.atlas()
    if finer:
        save(atlas, doubled(np.asarray(nib.load(atlas).dataobj)), FINER)
    values, features = extracted(study, atlas=atlas, region_summary=summary, smoothing_fwhm=fwhm)
    masker = NiftiLabelsMasker(atlas, strategy=summary, smoothing_fwhm=fwhm, reports=False, standardize=None)
    assert_allclose(values, masker.fit_transform(study.paths), rtol=1e-6)
    assert features.space.names[:2] == ("box3", "box6")


def test_resampling_equals_the_masker_even_when_the_odd_image_comes_first(study, mask):
    save(study.paths[0], doubled(study.images[0]), FINER + np.outer([0.3, 0.2, 0, 0], [0, 0, 0, 1]))
    with pytest.warns(UserWarning, match="resampl"):
        expected = NiftiMasker(mask, reports=False, standardize=None).fit().transform(study.paths[0])
    values, _ = extracted(study, mask=mask, resample=True)
    assert_allclose(values[0], expected, atol=1e-6)


def test_another_axis_order_and_a_rounded_affine_are_the_same_grid(study):
    expected, _ = extracted(study)
    nib.save(nib.load(study.paths[2]).as_reoriented(np.array([[2, -1], [0, 1], [1, -1]])), study.paths[2])
    save(study.paths[3], study.images[3][..., None], AFFINE + 2e-5 * np.triu(np.ones((4, 4)), 1))
    assert_array_equal(extracted(study)[0], expected)


@pytest.mark.parametrize("fwhm", [None, 6.0])
def test_nan_is_never_averaged_in_as_zero(study, fwhm):
    ones = np.ones(SHAPE, np.float32)
    ones[:, ::2] = np.nan
    save(study.paths[1], ones)
    values, features = extracted(study, atlas=study.atlas(), smoothing_fwhm=fwhm)
    assert_allclose(values[1], 1, rtol=1e-5)
    assert features.derived["nan_voxels"].tolist()[:2] == [0, 8 * 5 * 8]


def test_nan_stays_nan_through_resampling(study, mask):
    values = doubled(np.full(SHAPE, 0.5, np.float32))
    values[8] = np.nan
    save(study.paths[1], values, FINER)
    found, features = extracted(study, mask=mask, resample=True)
    assert_allclose(found[1], np.where(np.nonzero(features.space.inside)[0] == 4, np.nan, 0.5), rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "kind", "dtype"),
    [
        ("a.nii.gz", nib.Nifti1Image, np.int16),
        ("a.nii.gz", nib.Nifti2Image, np.float64),
        ("a.nii", nib.Nifti1Image, np.uint8),
        ("a.img", nib.Spm2AnalyzeImage, np.int16),
        ("a.mgz", nib.MGHImage, np.float32),
    ],
)
def test_formats_and_scaled_integers_equal_nibabel(tmp_path, name, kind, dtype):
    image = kind(np.random.default_rng(0).normal(100, 5, SHAPE).astype(np.float32), AFFINE)
    image.set_data_dtype(dtype)
    nib.save(image, tmp_path / name)
    volume, expected = read_volume(tmp_path / name), nib.load(tmp_path / name)
    assert_allclose(volume.values, expected.get_fdata(), rtol=2e-7)
    assert_allclose(volume.grid.affine, expected.affine)


def test_big_endian_and_several_gzip_members(tmp_path):
    values = np.random.default_rng(0).normal(size=SHAPE).astype(np.float32)
    content = nib.Nifti1Image(values, AFFINE, nib.Nifti1Header(endianness=">")).to_bytes()
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(content[:1000]) + gzip.compress(content[1000:]))
    assert_array_equal(read_volume(tmp_path / "a.nii.gz").values, values)


@given(st.integers(0, 351), st.integers(0, 255), st.sampled_from(["a.nii", "a.nii.gz"]))
def test_a_damaged_header_gives_an_image_or_a_clear_error(tmp_path_factory, position, byte, name):
    content = bytearray(nib.Nifti1Image(np.ones(SHAPE, np.float32), AFFINE).to_bytes())
    content[position] = byte
    path = tmp_path_factory.mktemp("image") / name
    path.write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    try:
        assert read_volume(path).values.ndim == 3
    except PedecureError as error:
        assert name in str(error)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.mgz"])
def test_a_flipped_bit_in_the_compressed_data_is_noticed(tmp_path, name):
    values = np.random.default_rng(0).normal(size=SHAPE).astype(np.float32)
    nib.save(nib.Nifti1Image(values, AFFINE), path := tmp_path / name)
    content = bytearray(gzip.compress(gzip.decompress(path.read_bytes()), 0))
    content[2000] ^= 1
    path.write_bytes(content)
    with pytest.raises(PedecureError, match="truncated or not a valid"):
        read_volume(path)
