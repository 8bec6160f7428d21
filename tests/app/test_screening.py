"""Screening, privacy and overlap, as a user meets them."""

import shutil

import nibabel as nib
import numpy as np
import pytest
from numpy.testing import assert_allclose

from pedecure.cli.main import main
from pedecure.errors import DataError
from pedecure.outputs.model_file import load_model
from tests.synthetic import AFFINE, MODEL, QUICK, SHAPE, SPACE, make_study, read_tsv, save

CBF, LESION = f"_space-{SPACE}_cbf.nii.gz", f"_space-{SPACE}_label-lesion_mask.nii.gz"


def reasons(folder):
    return read_tsv(folder / "desc-group_exclusions.tsv").set_index("participant_id")["reason"]


def apply(cohort, trained, *options, model=()):
    path = trained.out / "desc-group_model.npz"
    return cohort.run("--apply", path, "--no-report", *options, model=model, quick=())


def balls(images):
    random, places = np.random.default_rng(0), np.indices(SHAPE)
    centres = random.uniform(1, 7, (len(images), 3, 1, 1, 1))
    return (np.square(places - centres).sum(axis=1) < random.uniform(3, 12, (len(images), 1, 1, 1))).astype(
        "u1"
    )


@pytest.mark.parametrize("how", ["voxels", "regions", "smoothed", "on disk"])
def test_the_result_is_that_of_the_sound_images_alone(tmp_path, how):
    study = make_study(tmp_path / "s", ending=CBF)
    study.images[1, :, :, 6:] = 0
    study.images[2] *= 100
    study.images[3, 4, 4, 4] = 1e6
    for row in (1, 2, 3):
        save(study.paths[row], study.images[row])
    options = {
        "regions": ("--atlas", study.atlas()),
        "smoothed": ("--smoothing-fwhm", "6"),
        "on disk": ("--work-dir", tmp_path / "work"),
    }.get(how, ())
    assert study.run(*options) == 0
    assert list(reasons(study.out).index) == ["sub-02", "sub-03", "sub-04"]
    for row in (1, 2, 3):
        study.paths[row].unlink()
    assert study.run(*options, out=tmp_path / "sound") == 0
    assert_allclose(study.scores()["PC1_heldout"], study.scores(tmp_path / "sound")["PC1_heldout"], atol=1e-6)


def test_the_report_says_what_was_done_to_whom(study):
    study.images[4, 2, 3] = np.nan
    save(study.paths[4], study.images[4])
    save(study.paths[6], study.images[6] * 255)
    assert study.run(quick=QUICK[1:]) == 0
    page = next(study.out.glob("*.html")).read_text()
    assert "<td>sub-05</td><td>gaps filled</td><td>8 of the voxels" in page
    assert "<td>sub-07</td><td>excluded</td><td>outlier: another scale (values are 25" in page


def test_the_same_scan_twice_stops_the_run_unless_it_is_kept_together(study, capsys):
    shutil.copy(study.paths[0], study.paths[9])
    assert study.run() == 65 and "sub-01 = sub-10" in capsys.readouterr().err
    study.people["person"] = study.people["participant_id"].replace("sub-10", "sub-01")
    study.save_people()
    assert study.run("--groups", "person") == 0


def test_a_lesion_twice_stops_the_run_and_empty_masks_do_not(tmp_path, capsys):
    study = make_study(tmp_path / "s", ending=LESION, change=balls)
    for row in (0, 1, 2):
        save(study.paths[row], 0 * study.images[row])
    save(study.paths[3], 1 - study.images[3])
    assert study.run() == 0 and list(reasons(study.out).index) == ["sub-04"]
    save(study.paths[9], study.images[8] * np.uint8(255))
    assert study.run() == 65 and "ids: sub-09 = sub-10." in capsys.readouterr().err


def read_back(weights, images):
    """Whose lesion alone is marked by a set of equal weights, as it is where nobody else has one."""
    sets = (weights == weight for weight in np.unique(weights[weights != 0]))
    holders = (np.flatnonzero(images[:, voxels].any(axis=1)) for voxels in sets)
    return {int(people[0]) for people in holders if len(people) == 1}


@pytest.mark.parametrize("given_mask", [False, True])
def test_no_lesion_can_be_read_back_from_equal_weights(tmp_path, given_mask):
    study = make_study(tmp_path / "s", ending=LESION, change=balls)
    mask = ("--mask", save(tmp_path / "mask.nii.gz", np.ones(SHAPE, "u1"))) if given_mask else ()
    assert study.run(*mask, "--min-coverage", "0.01", out=tmp_path / "open") == 0
    assert len(read_back(study.map(out=tmp_path / "open"), study.images)) >= 10

    assert study.run(*mask) == 0
    model, counts = load_model(study.out / "desc-group_model.npz"), study.images.sum(axis=0)
    assert np.array_equal(model.space.inside, counts >= 5) and model.mean_.min() * 36 > 4.99
    assert not read_back(model.space.paint(model.components_[0]), study.images)
    for path in study.out.glob("tpl-*/anat/*.nii.gz"):
        assert not np.nan_to_num(nib.load(path).get_fdata())[counts < 5].any(), path.name


def test_resampling_leaves_the_background_empty(tmp_path):
    brain = np.pad(np.ones((4, 5, 3)), (2, 3))
    study = make_study(tmp_path / "s", ending=CBF, change=lambda images: images * brain)
    for row, (path, image) in enumerate(zip(study.paths, study.images, strict=True)):
        save(path, image, AFFINE + np.pad(np.full((3, 1), row / 100), ((0, 1), (3, 0))))
    assert study.run("--resample") == 0
    assert np.array_equal(study.map("desc-group_mask") > 0, study.images[0] > 0)


def test_a_hole_is_never_scored_as_zero(study, tmp_path):
    cohort = make_study(tmp_path / "new", n=4, seed=1)
    cohort.images[1, :, :, 6:] = 0
    save(cohort.paths[1], cohort.images[1])
    assert study.run() == 0 and apply(cohort, study) == 0
    assert list(cohort.scores()["participant_id"]) == ["sub-01", "sub-03", "sub-04"]
    with pytest.raises(DataError, match="lacks 160 of"):
        load_model(study.out / "desc-group_model.npz").transform(cohort.paths)


@pytest.mark.parametrize("lesions", [False, True])
def test_training_participants_are_scored_but_are_no_evidence(tmp_path, lesions):
    kind = {"ending": LESION, "change": balls} if lesions else {}
    study, cohort = (make_study(tmp_path / name, n=60, **kind) for name in ("study", "cohort"))
    assert study.run("--participant-label", *study.people["participant_id"][:35]) == 0
    assert apply(cohort, study, model=MODEL) == 0
    assert len(cohort.scores()) == 60
    assert list(reasons(cohort.out).index) == list(study.people["participant_id"][:35])
    with_everyone = read_tsv(cohort.out / "desc-group_associations.tsv")
    shutil.rmtree(cohort.out)
    assert apply(cohort, study, "--participant-label", *study.people["participant_id"][35:], model=MODEL) == 0
    assert_allclose(
        read_tsv(cohort.out / "desc-group_associations.tsv")["partial_r"], with_everyone["partial_r"]
    )


@pytest.mark.parametrize("n", [35, 36])
def test_a_rounded_copy_of_the_training_sample_gets_no_p_value(study, tmp_path, n):
    cohort = make_study(tmp_path / "copy", change=lambda images: images.round(4))
    labels = cohort.people["participant_id"][:n]
    assert study.run() == 0 and apply(cohort, study, "--participant-label", *labels, model=MODEL) == 0
    tables = [read_tsv(path) for path in cohort.out.glob("*_associations.tsv")]
    assert len(cohort.scores()) == n and all(table["p"].isna().all() for table in tables)


@pytest.mark.parametrize(
    ("study", "options"),
    [
        ("oasis", ["--table", "thickness.tsv", "--outcome", "age"]),
        (
            "sudmex",
            ["--table", "caudate_thickness.tsv.gz", "thalamus_thickness.tsv.gz", "--outcome", "group"],
        ),
    ],
)
def test_real_studies_lose_nobody(shared, tmp_path, monkeypatch, study, options):
    monkeypatch.chdir(shared / "data" / study)
    assert main([".", str(tmp_path), "group", *options, "--name", "group", *QUICK]) == 0
    assert not reasons(tmp_path).astype(str).str.contains("outlier|lacks").any()
