"""Each mistake gets a short message and its exit code, and leaves nothing behind."""

import gzip
import shutil

import nibabel as nib
import numpy as np
import pytest

from pedecure.cli.main import main
from tests.synthetic import AFFINE, SHAPE, SPACE, make_study, save

CASES = []


def case(code, *words):
    def register(spoil):
        CASES.append(pytest.param(spoil, code, words, id=spoil.__name__))

    return register


def shifted(millimetres):
    return AFFINE + np.outer([millimetres, 0, 0, 0], [0, 0, 0, 1])


def mask(study, name="mask.nii.gz", values=None, affine=AFFINE):
    return "--mask", save(
        study.root.parent / name, np.ones(SHAPE, np.uint8) if values is None else values, affine
    )


def with_column(study, **columns):
    study.people = study.people.assign(**columns)
    study.save_people()


@case(64, "sub-04", "run")
def several_files(study):
    shutil.copy(study.paths[3], str(study.paths[3]).replace("_space", "_run-2_space"))


@case(65, "sub-04", "--resample")
def differing_grids(study):
    save(study.paths[3], study.images[3], shifted(0.5))


@case(65, "native")
def native_space(study):
    for index, path in enumerate(study.paths):
        save(path.with_name(path.name.replace(f"_space-{SPACE}", "")), study.images[index], shifted(index))
        path.unlink()
    return ("--resample",)


@case(65, "sub-09", "truncated")
def truncated(study):
    study.paths[8].write_bytes(study.paths[8].read_bytes()[:-500])


@case(65, "sub-09", "truncated")
def truncated_before_compressing(study):
    study.paths[8].write_bytes(gzip.compress(gzip.decompress(study.paths[8].read_bytes())[:-500]))


@case(65, "sub-01", "valid image")
def empty_file(study):
    study.paths[0].write_bytes(b"")


@case(65, "sub-09", "4D")
def four_dimensions(study):
    save(study.paths[8], np.stack([study.images[8]] * 2, axis=-1))


@case(65, "sub-09", "limit")
def enormous_image(study):
    header = nib.load(study.paths[8]).header
    header.set_data_shape((30_000,) * 3)
    header["vox_offset"] = 352
    study.paths[8].write_bytes(gzip.compress(header.binaryblock + bytes(1000)))


@case(65, "sub-09", "field of view")
def image_elsewhere(study):
    save(study.paths[8], study.images[8], shifted(500))
    return ("--resample",)


@case(65, "sub-09", "field of view")
def half_the_image_elsewhere(study):
    save(study.paths[8], study.images[8], shifted(8))
    return *mask(study), "--resample"


@case(65, "sub-09", "only zeros")
def empty_tissue_map(study):
    save(study.paths[8], 0 * study.images[8])


@case(65, "field of view", "mask.nii.gz")
def mask_elsewhere(study):
    return mask(study, affine=shifted(500))


@case(65, "Threshold")
def probabilistic_mask(study):
    return mask(study, values=study.images[0])


@case(65, "MNI152NLin6Asym", SPACE, "--allow-space-mismatch")
def mask_in_another_space(study):
    return mask(study, "space-MNI152NLin6Asym_mask.nii.gz")


@case(65, "Talairach", "--allow-space-mismatch")
def atlas_in_another_space(study):
    return "--atlas", study.atlas("tpl-Talairach_atlas-boxes_dseg.nii.gz")


@case(66, "nowhere.nii.gz")
def missing_mask(study):
    return "--mask", study.root / "nowhere.nii.gz"


@case(18, "WM")
def nothing_selected(study):
    return "--select", "label=WM"


@case(64, "educaton", "Did you mean 'education'")
def unknown_column(study):
    with_column(study, education=np.arange(36))
    return "--nuisance", "educaton"


@case(65, "age is 50.0 for all")
def constant_variable(study):
    with_column(study, age=50)


@case(65, "'group' is collinear with 'site'")
def collinear_outcome(study):
    with_column(study, site=study.people["group"].str[0] + study.people.index.map(lambda i: "ab"[i % 2]))
    return "--nuisance", "site"


@case(65, "Too few participants")
def few_participants(study):
    return "--participant-label", *study.people.groupby(["group", "sex"]).head(1)["participant_id"]


@case(65, "Too few participants", "class")
def few_cases(study):
    with_column(study, group=["patient"] * 2 + ["control"] * 34)


@case(64, "correction", "penalty inf")
def correction_without_infinite_penalty(study):
    return "--correction", "0.5"


@case(64, "Did you mean '--nuisance'")
def unknown_option(study):
    return "--nuisanse", "age"


@case(64, "--study-train-size")
def study_larger_than_the_sample(study):
    return "--resampling-study", "5", "--study-train-size", "200"


@pytest.mark.parametrize(("spoil", "code", "words"), CASES)
def test_refusal(study, capsys, spoil, code, words):
    assert study.run(*(spoil(study) or ())) == code
    message = capsys.readouterr().err
    assert all(word in message for word in words), message
    assert "Traceback" not in message and len(message.splitlines()) < 8
    assert not study.out.exists()


def test_an_empty_image_is_named_where_zero_means_not_scanned(tmp_path, capsys):
    study = make_study(tmp_path / "s", ending=f"_space-{SPACE}_cbf.nii.gz")
    save(study.paths[8], 0 * study.images[8])
    assert study.run() == 65
    assert "sub-09" in capsys.readouterr().err


def test_a_stated_mismatch_can_be_allowed(study):
    assert study.run(*mask(study, "space-Other_mask.nii.gz"), "--allow-space-mismatch") == 0


def test_unknown_level_and_missing_dataset(study):
    assert main([str(study.dataset), str(study.out), "cohort"]) == 17
    assert main([str(study.root / "absent"), str(study.out), "group", "--outcome", "group"]) == 66
