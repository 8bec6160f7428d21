"""Headers that are silent, contradictory or unusual."""

import gzip

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from pedecure.errors import DataError
from pedecure.features.templates import require_same_space, stated_space
from pedecure.features.volumes.files import read_grid, read_volume
from tests.features.studies import write_afni
from tests.synthetic import AFFINE, SHAPE, make_study, save

MIRROR = np.diag([-1.0, 1, 1, 1])


def without_orientation(path, values):
    image = nib.Nifti1Image(values, AFFINE)
    image.set_sform(None, code=0)
    image.set_qform(None, code=0)
    nib.save(image, path)


def contradictory(path, values):
    image = nib.Nifti1Image(values, AFFINE)
    image.set_qform(MIRROR @ AFFINE, code=1)
    image.set_sform(AFFINE, code=1)
    nib.save(image, path)


DOUBTS = [(without_orientation, "state no orientation"), (contradictory, "disagree about left and right")]


@pytest.mark.parametrize(("write", "words"), DOUBTS)
def test_a_doubt_in_some_images_stops_training_and_scoring(study, capsys, write, words):
    assert study.run() == 0
    write(study.paths[4], study.images[4])
    for options in ((), ("--apply", study.out / "desc-group_model.npz")):
        assert study.run(*options, out=study.root.parent / "again") == 65
        message = capsys.readouterr().err
        assert words in message and study.paths[4].name in message and study.paths[0].name not in message


@pytest.mark.parametrize(("write", "words"), DOUBTS)
def test_a_doubt_that_all_share_is_noted(study, capsys, write, words):
    clean = study.root.parent / "clean"
    assert study.run(out=clean) == 0
    for path, values in zip(study.paths, study.images, strict=True):
        write(path, values)
    assert study.run() == 0 and words in capsys.readouterr().err
    assert_array_equal(study.map(), study.map(out=clean))


def test_a_mask_is_not_mirrored_on_a_guess(study, tmp_path, capsys):
    without_orientation(mask := tmp_path / "mask.nii", np.ones(SHAPE, np.uint8))
    assert study.run("--mask", mask) == 65
    assert f"No orientation is stated by {mask}" in capsys.readouterr().err


@given(st.sampled_from(["i1", "i2", "i4", "u2"]), st.floats(-50, 0), st.floats(1, 1000))
def test_the_background_of_a_scaled_image_is_zero(tmp_path_factory, dtype, low, high):
    values = np.zeros(SHAPE)
    values[0], values[1] = low, high
    image = nib.Nifti1Image(values, AFFINE, dtype=dtype)
    nib.save(image, path := tmp_path_factory.mktemp("scaled") / "a.nii")
    found = read_volume(path).values
    assert not found[2:].any()
    assert_allclose(found, values, atol=(high - low) / 200)


@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image])
@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("offset", [0, 348])
def test_an_offset_inside_the_header_means_its_end(tmp_path, kind, name, offset):
    values = np.random.default_rng(0).normal(size=SHAPE).astype(np.float32)
    content = kind(values, AFFINE).to_bytes()
    size = kind.header_class.sizeof_hdr
    header = kind.header_class(content[:size])
    header["vox_offset"] = offset
    content = header.binaryblock + content[size:]
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    assert_array_equal(read_volume(tmp_path / name).values, values)


@pytest.mark.parametrize(("unit", "size"), [("micron", 1000), ("meter", 0.001), ("meter", 1), ("unknown", 1)])
def test_grids_are_in_millimetres(tmp_path, unit, size):
    image = nib.Nifti1Image(np.ones(SHAPE, np.uint8), np.diag([size, size, size, 1]) @ AFFINE)
    image.header.set_xyzt_units(unit, "sec")
    nib.save(image, tmp_path / "a.nii")
    assert_allclose(read_grid(tmp_path / "a.nii").affine, AFFINE, atol=1e-5)


def test_afni_gets_its_scaling(tmp_path):
    stored = np.arange(24, dtype="<i2").reshape(2, 3, 4)
    write_afni(tmp_path / "a+tlrc.HEAD", stored, 0.5)
    assert_array_equal(read_volume(tmp_path / "a+tlrc.HEAD").values, stored / 2)


def test_a_format_that_is_not_read_is_called_so(tmp_path):
    (tmp_path / "a.mif").write_text("mrtrix image\n")
    with pytest.raises(DataError, match=r"format of .*a\.mif is not read"):
        read_volume(tmp_path / "a.mif")


def test_a_cohort_is_part_of_the_space(tmp_path):
    atlas = save(tmp_path / "tpl-MNIPediatricAsym_cohort-2_dseg.nii", np.ones(SHAPE, np.uint8))
    for same in ("MNIPediatricAsym+2", "MNIPediatricAsym+02", "MNIPediatricAsym"):
        require_same_space("The atlas", stated_space(atlas), same, False)
    with pytest.raises(DataError, match=r"MNIPediatricAsym\+2, but the images are in MNIPediatricAsym\+5"):
        require_same_space("The atlas", stated_space(atlas), "MNIPediatricAsym+5", False)


def test_a_model_of_one_cohort_does_not_score_another(tmp_path, capsys):
    young, old = (
        make_study(tmp_path / cohort, n=16, ending=f"_space-MNIPediatricAsym_cohort-{cohort}_cbf.nii.gz")
        for cohort in "25"
    )
    assert young.run() == 0
    assert list(young.out.glob("tpl-MNIPediatricAsym/cohort-2/anat/*_cohort-2_space-MNIPediatricAsym+2_*"))
    assert old.run("--apply", young.out / "desc-group_model.npz") == 65
    assert "MNIPediatricAsym+2, but the images are in MNIPediatricAsym+5" in capsys.readouterr().err
