"""Models that travel."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from pedecure import PedecureError, load_model
from pedecure.cli.main import main
from pedecure.decomposition.design import Design
from pedecure.decomposition.terms import as_terms
from tests import oracle
from tests.synthetic import AFFINE, MODEL, SPACE, make_study, read_tsv, save

STORED = Path(__file__).parents[1] / "stored" / "format-1"
COMPONENTS = ["PC1", "PC2", "PC3"]


@pytest.fixture
def cohort(tmp_path):
    return make_study(tmp_path / "cohort", n=20, seed=1)


def trained(study, *options):
    assert study.run(*options) == 0
    return study.out / "desc-group_model.npz"


def apply(cohort, model, *options, out=None):
    return cohort.run("--apply", model, *options, out=out, model=(), quick=())


@pytest.mark.parametrize("regions", [False, True])
def test_its_own_training_data_give_the_in_sample_scores_and_no_p_values(study, tmp_path, regions):
    atlas = study.atlas()
    model = trained(study, "--smoothing-fwhm", "4", *(("--atlas", atlas) if regions else ()))
    atlas.unlink()
    assert apply(study, model, *MODEL, out=tmp_path / "again") == 0
    expected = study.scores().filter(regex="PC._insample")
    assert_allclose(study.scores(tmp_path / "again")[COMPONENTS], expected, atol=1e-9)
    assert_allclose(load_model(model).transform(study.paths), expected, atol=1e-9)
    table = read_tsv(tmp_path / "again/desc-group_associations.tsv")
    assert table["p"].isna().all() and set(table["sample"]) == {"insample"}


@pytest.mark.parametrize("options", [(), ("--overwrite",)])
def test_scores_never_replace_their_model(study, options, capsys):
    model = trained(study)
    assert apply(study, model, *options) == 73
    assert "--overwrite" not in capsys.readouterr().err and model.exists()
    assert apply(study, model, "--name", "again") == 0


def test_where_may_name_a_figure_of_the_images(study, cohort):
    means = cohort.images[:, 1:].mean(axis=(1, 2, 3))
    assert apply(cohort, trained(study), *MODEL, "--where", f"image_mean > {np.median(means)}") == 0
    passed = means > np.median(means)
    assert list(cohort.scores()["participant_id"]) == list(cohort.people["participant_id"][passed])
    assert len(read_tsv(cohort.out / "desc-group_exclusions.tsv")) == 10


def test_only_the_models_own_columns_can_fail_a_participant(study, tmp_path, capsys):
    names = [f"lh_r{i}_thickness" for i in range(8)]
    table = pd.DataFrame(study.images[:, 1:, 2, 2], study.people["participant_id"], names).astype(object)
    table.iloc[0, 7], table.iloc[1, 7] = 0, "failed"
    table.to_csv(path := tmp_path / "table.csv")
    model = trained(study, "--table", path, "--drop-features", "LH_R7*")
    assert len(study.scores()) == 36
    table.iloc[2, 0] = 0
    table.to_csv(path)
    assert apply(study, model, "--table", path, out=tmp_path / "a") == 0
    assert set(table.index) - set(study.scores(tmp_path / "a")["participant_id"]) == {"sub-03"}
    table.iloc[[2]].to_csv(path)
    assert apply(study, model, "--table", path, out=tmp_path / "b") == 65
    assert "lh_r0_thickness" in capsys.readouterr().err
    with pytest.raises(PedecureError, match="sub-03"):
        load_model(model).transform(table)
    assert load_model(model).transform(table.iloc[0])[0, 0] == pytest.approx(
        study.scores()["PC1_insample"][0]
    )


def test_the_outcome_keeps_its_training_direction(study, cohort):
    assert apply(cohort, trained(study, "--outcome-levels", "patient", "control"), *MODEL) == 0
    assert read_tsv(cohort.out / "desc-group_associations.tsv")["partial_r"][0] > 0.8


def test_another_tissue_is_pointed_out(study, tmp_path, capsys):
    white = make_study(tmp_path / "white", ending=f"_space-{SPACE}_label-WM_probseg.nii.gz")
    assert apply(white, trained(study), "--select", "label=WM") == 0
    assert "trained on label-GM" in capsys.readouterr().err


def test_one_new_participant_needs_no_phenotypes(study, cohort):
    model = trained(study)
    (cohort.root / "participants.tsv").unlink()
    assert apply(cohort, model, "--participant-label", "03") == 0
    expected = np.sum((cohort.images[2] - study.images.mean(axis=0, dtype=float)) * study.map())
    assert cohort.scores()[["participant_id", "PC1"]].to_numpy().tolist() == [
        ["sub-03", pytest.approx(expected, abs=1e-6)]
    ]


def test_a_new_cohort_gets_t_tests_and_everyone_gets_a_score(study, cohort):
    cohort.people.loc[0, "age"] = np.nan
    cohort.save_people()
    assert apply(cohort, trained(study), *MODEL) == 0
    row = read_tsv(cohort.out / "desc-group_associations.tsv").iloc[0]
    people, scores = cohort.people[1:], cohort.scores()["PC1"].to_numpy()[1:]
    basis = Design(as_terms(people["group"], "y"), as_terms(people[["age", "sex"]], "a")).basis.columns
    left = [oracle.left_by(basis, values) for values in (scores, oracle.code(people["group"])[0][:, 0])]
    assert (row["sample"], row["n"], row["partial_r"]) == (
        "applied",
        19,
        pytest.approx(np.corrcoef(left)[0, 1]),
    )
    plain = stats.ttest_1samp(left[0] * left[1], 0).pvalue
    assert plain < row["p"] < 0.01
    assert list(read_tsv(cohort.out / "desc-group_exclusions.tsv")["participant_id"]) == ["sub-01"]


def test_where_narrows_the_cohort(study, cohort):
    assert apply(cohort, trained(study), "--where", "age >= 60") == 0
    assert list(cohort.scores()["participant_id"]) == list(cohort.people.query("age >= 60")["participant_id"])


def test_another_grid_needs_resample(study, cohort, capsys):
    model = trained(study)
    expected = load_model(model).transform(cohort.paths)
    padded = AFFINE - np.outer([2, 2, 2, 0], [0, 0, 0, 1])
    for path, image in zip(cohort.paths, cohort.images, strict=True):
        save(path, np.pad(image, 1), padded)
    assert apply(cohort, model) == 65
    assert "--resample" in capsys.readouterr().err
    assert apply(cohort, model, "--resample") == 0
    assert_allclose(cohort.scores()[COMPONENTS], expected, atol=1e-5)


def test_another_space_is_an_error_and_nan_is_filled(study, cohort, tmp_path, capsys):
    model, other = (
        trained(study),
        make_study(tmp_path / "other", ending="_space-Other_label-GM_probseg.nii.gz"),
    )
    assert apply(other, model) == 65
    assert apply(other, model, "--allow-space-mismatch") == 0
    cohort.images[4, 3, 3, 3] = np.nan
    save(cohort.paths[4], cohort.images[4])
    assert apply(cohort, model) == 0
    assert "most in sub-05 (1)" in capsys.readouterr().out


def test_table_columns_are_matched_by_name_and_a_missing_one_is_an_error(study, tmp_path, capsys):
    table = pd.DataFrame(
        study.images[:, 1:, 2, 2], study.people["participant_id"], [f"r{i}" for i in range(8)]
    ).round(4)
    table.to_csv(path := tmp_path / "table.csv")
    model = trained(study, "--table", path)
    table.iloc[::-1, ::-1].assign(extra=1.0).to_csv(path)
    assert apply(study, model, "--table", path, out=tmp_path / "a") == 0
    assert_allclose(
        study.scores(tmp_path / "a")[COMPONENTS], study.scores().filter(regex="PC._insample"), atol=1e-9
    )
    assert_allclose(
        load_model(model).transform(table.iloc[:, ::-1]),
        study.scores().filter(regex="PC._insample"),
        atol=1e-5,
    )
    table.drop(columns="r5").to_csv(path)
    assert apply(study, model, "--table", path, out=tmp_path / "b") == 65
    assert "r5" in capsys.readouterr().err
    assert apply(study, model, out=tmp_path / "b") in (64, 65)


def test_the_model_names_no_participant_and_no_folder(study):
    model = trained(
        study,
        "--participant-label",
        *study.people["participant_id"][1:],
        "--where",
        "participant_id != 'sub-07'",
    )
    with np.load(model) as arrays:
        text = arrays["description"].tobytes().decode()
        assert all(34 not in arrays[name].shape for name in arrays)
    assert "sub-" not in text and str(study.root) not in text


@pytest.mark.parametrize("kind", ["voxels", "regions"])
def test_a_stored_model_of_format_1_still_gives_its_scores(cohort, kind):
    scores = load_model(STORED / f"desc-{kind}_model.npz").transform([STORED / "image.nii.gz"])
    assert_allclose(scores[0], json.loads((STORED / "scores.json").read_text())[kind], atol=1e-6)


def test_a_stored_model_of_format_2_still_gives_its_scores():
    folder = STORED.with_name("format-2")
    model, expected = (
        load_model(folder / "desc-regions_model.npz"),
        json.loads((folder / "scores.json").read_text()),
    )
    images = [folder / "image.nii.gz"]
    assert_allclose(model.transform(images)[0], expected["components"], atol=1e-6)
    assert_allclose(model.adjusted_scores(images, expected["nuisance"])[0], expected["adjusted"], atol=1e-6)


def rewritten(path, describe=lambda description: None, **changes):
    with np.load(STORED / "desc-regions_model.npz") as stored:
        arrays = dict(stored)
    description = json.loads(arrays["description"].tobytes())
    describe(description)
    np.savez(
        path, **arrays | {"description": np.frombuffer(json.dumps(description).encode(), np.uint8)} | changes
    )
    return path


class Trap:
    def __reduce__(self):
        return pytest.fail, ("the model file was executed",)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"describe": lambda description: description.update(FormatVersion=3)}, "Upgrade pedecure"),
        ({"describe": lambda description: description["FeatureSpace"]["State"]["names"].pop()}, "damaged"),
        ({"mean": np.array([Trap()])}, "damaged"),
        ({"mean": np.zeros(3)}, "damaged"),
        ({"scale": np.zeros(12)}, "damaged"),
    ],
)
def test_a_newer_or_altered_model_gets_a_clear_message(tmp_path, changes, message):
    with pytest.raises(PedecureError, match=message):
        load_model(rewritten(tmp_path / "model.npz", **changes))


def test_a_model_past_the_size_limit_is_refused_unread(tmp_path, capsys):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("mean.npy", b"0")
        archive.filelist[0].file_size = 2**40
    (tmp_path / "model.npz").write_bytes(buffer.getvalue())
    (tmp_path / "data").mkdir()
    assert (
        main([str(tmp_path / "data"), str(tmp_path / "out"), "group", "--apply", str(tmp_path / "model.npz")])
        == 65
    )
    assert "limit" in capsys.readouterr().err


@given(st.floats(0, 1, exclude_max=True), st.binary(max_size=6), st.booleans())
def test_damage_gives_the_same_model_or_a_clear_error(tmp_path_factory, place, junk, cut):
    content = (STORED / "desc-regions_model.npz").read_bytes()
    start = int(place * len(content))
    path = tmp_path_factory.mktemp("model") / "model.npz"
    path.write_bytes(content[:start] + junk + (b"" if cut else content[start + len(junk) :]))
    try:
        assert np.array_equal(
            load_model(path).components_, load_model(STORED / "desc-regions_model.npz").components_
        )
    except PedecureError as error:
        assert str(path) in str(error)
