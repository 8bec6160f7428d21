"""The output tree of an ordinary run."""

import json
import subprocess
import sys
from itertools import product

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from bids import BIDSLayout
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import pedecure
from pedecure.baselines import ACPCA, PCA, PLS
from pedecure.cli.main import main
from tests import oracle
from tests.synthetic import SHAPE, SPACE, contents, make_study, read_tsv, save


def validator_errors(folder):
    result = subprocess.run(
        ["bids-validator-deno", str(folder), "--format", "json"], capture_output=True, check=False
    )
    return [issue for issue in json.loads(result.stdout)["issues"]["issues"] if issue["severity"] == "error"]


def test_written_maps_times_centred_images_give_the_written_scores(study):
    assert study.run() == 0
    centred = study.images.astype(float) - study.images.mean(axis=0, dtype=float)
    for name in ("PC1", "PC2", "PC3"):
        expected = np.tensordot(centred, study.map(f"comp-{name}_desc-group_loadings"), 3)
        assert_allclose(study.scores()[f"{name}_insample"], expected, atol=1e-6)
    plain = np.tensordot(centred, study.map("comp-ADJ1_desc-group_loadings"), 3)
    effect = plain - study.scores()["ADJ1_insample"].to_numpy()
    assert effect.std() > 0.01
    assert_allclose(
        oracle.left_by(np.hstack(oracle.curved(study.people[["age", "sex"]])), effect), 0, atol=1e-6
    )


def test_loadings_equal_the_dense_definition_and_patterns_a_regression(study):
    assert study.run("--penalty", "inf", "--correction", "0.5") == 0
    X, people = study.images[:, 1:].reshape(36, -1).astype(float), study.people
    expected = oracle.corrected(X, people["group"], people[["age", "sex"]], 0.5)[0]
    assert_allclose(study.map()[1:].ravel(), expected, atol=1e-7)
    basis = oracle.wide_basis(people[["age", "sex"]])
    slopes = np.linalg.lstsq(np.column_stack([X @ expected, np.ones(36), basis]), X)[0][0]
    assert_allclose(study.map("comp-PC1_desc-group_pattern")[1:].ravel(), slopes, atol=1e-6)
    sidecar = json.loads(next(study.out.glob("tpl-*/anat/*PC2*loadings.json")).read_text())
    assert sidecar["Tuning"] == {"rule": "fixed", "penalty": "inf", "correction": 0.5}
    assert sidecar["ComponentKind"] == "residual"
    assert sidecar["PositiveDirection"] == "group: patient scores higher than control"
    assert sidecar["Versions"]["numpy"] == np.__version__
    peak = read_tsv(study.out / "desc-group_strongest.tsv").iloc[0]
    assert peak["pattern"] < 0 and -6 <= peak["x"] <= 0 and peak["y"] <= -2 and peak["z"] <= 0


def test_tables_agree_with_the_scores_and_only_the_valid_test_has_a_p_value(study):
    assert study.run("--n-permutations", "49") == 0
    scores, people = study.scores(), study.people
    table = read_tsv(study.out / "desc-group_associations.tsv")
    terms = [*oracle.code(people["group"]), oracle.wide_basis(people[["age", "sex"]])]
    for sample, name in product(("heldout", "insample"), ("PC1", "ADJ1")):
        rows = table.query(f"method == 'pedecure' and sample == '{sample}' and component == '{name}'")
        expected = oracle.partial(scores[f"{name}_{sample}"].to_numpy(), terms, 0)
        assert rows["partial_r"].iloc[0] == pytest.approx(expected, abs=1e-8)
    rivals = {"pedecure-cv", "pedecure-published", "ridge", "pca", "pls", "acpca"}
    assert set(table["method"]) == {"pedecure", *rivals}
    assert table.dropna(subset="p")[["component", "variable", "sample", "p"]].to_numpy().tolist() == [
        [name, "group", "heldout", 1 / 50] for name in ("PC1", "ADJ1")
    ]
    accuracy = read_tsv(study.out / "desc-group_prediction.tsv").query("component != 'ADJ1'")
    accuracy = accuracy.set_index(["method", "variable"])["value"]
    assert accuracy["pedecure", "group"] == pytest.approx(
        roc_auc_score(people["group"], scores["PC1_heldout"])
    )
    assert accuracy["mean-alone", "group"] == pytest.approx(
        roc_auc_score(people["group"], -study.images.mean(axis=(1, 2, 3))), abs=0.03
    )


def test_region_loadings_are_listed_and_painted(study):
    atlas = study.atlas()
    assert study.run("--atlas", atlas) == 0
    table, labels = read_tsv(study.out / "desc-group_loadings.tsv"), nib.load(atlas).get_fdata()
    means = np.column_stack(
        [study.images[:, labels == int(name[3:])].mean(axis=1, dtype=float) for name in table["name"]]
    )
    z_scores = (means - means.mean(axis=0)) / means.std(axis=0, ddof=1)
    assert_allclose(study.scores()["PC1_insample"], z_scores @ table["PC1"], atol=1e-8)
    for name, weight in zip(table["name"], table["PC1"], strict=True):
        assert_allclose(study.map()[labels == int(name[3:])], weight, rtol=1e-6)


@pytest.mark.parametrize(("method", "estimator"), [("pca", PCA), ("pls", PLS), ("acpca", ACPCA)])
def test_another_method_writes_its_own_results_and_matches_the_comparison(study, tmp_path, method, estimator):
    assert study.run("--method", method) == study.run(out=tmp_path / "default") == 0
    expected = estimator().fit(
        study.images.reshape(36, -1), study.people["group"], study.people[["age", "sex"]]
    )
    assert_allclose(study.map().ravel(), expected.components_[0], atol=1e-7)
    own, compared = (
        read_tsv(out / "desc-group_associations.tsv")
        .query("sample == 'heldout'")
        .sort_values(["method", "component", "variable"])
        for out in (study.out, tmp_path / "default")
    )
    assert_allclose(own["partial_r"], compared["partial_r"], atol=1e-8)


def test_three_groups_give_two_outcome_components(study):
    study.people.loc[::3, "group"] = "mild"
    study.save_people()
    assert study.run("--penalty", "1", "--n-permutations", "19", "--n-bootstraps", "6") == 0
    X = study.images[:, 1:].reshape(36, -1).astype(float)
    expected, _ = oracle.penalized(X, study.people["group"], study.people[["age", "sex"]], 1)
    found = [study.map(f"comp-PC{number}_desc-group_loadings")[1:].ravel() for number in (1, 2)]
    assert_allclose(np.abs(expected @ np.transpose(found)), np.eye(2), atol=1e-6)
    sidecar = json.loads((study.out / "desc-group_associations.json").read_text())
    assert list(sidecar["ComponentKinds"].values()) == ["outcome", "outcome", "residual"]
    assert sidecar["Test"]["P"] == 1 / 20


def test_row_order_threads_and_the_interface_change_nothing(study, tmp_path):
    assert study.run("--nprocs", "1", "--n-permutations", "20", "--n-bootstraps", "6") == 0
    study.people = study.people.sample(frac=1, random_state=0)
    study.save_people()
    options = {"outcome": "group", "nuisance": ["age", "sex"], "n_permutations": 20, "n_bootstraps": 6}
    other = pedecure.run(
        study.dataset, tmp_path / "other", nprocs=2, no_report=True, select={"label": "GM"}, **options
    )
    for name in ("phenotype/desc-group_scores.tsv", "desc-group_associations.tsv"):
        pd.testing.assert_frame_equal(read_tsv(study.out / name), read_tsv(other / name), atol=1e-9)
    ending = "comp-PC1_desc-group_stability"
    assert_allclose(study.map(ending), study.map(ending, other), rtol=1e-5)


def test_whoever_lacks_a_file_or_a_phenotype_is_listed(study, capsys):
    study.paths[0].unlink()
    study.people.loc[1, "age"] = np.nan
    study.people = study.people.drop(index=2)
    study.save_people()
    assert study.run() == 0
    reasons = read_tsv(study.out / "desc-group_exclusions.tsv").set_index("participant_id")["reason"]
    assert list(reasons.index) == ["sub-01", "sub-02", "sub-03"] and "age" in reasons["sub-02"]
    assert list(study.scores()["participant_id"]) == [f"sub-{number:02}" for number in range(4, 37)]
    assert "Included 33 participants" in capsys.readouterr().out


@pytest.mark.parametrize("given", [False, True])
def test_nan_voxels_are_filled_and_counted(study, tmp_path, capsys, given):
    study.images[4, 2, 3] = np.nan
    save(study.paths[4], study.images[4])
    mask = save(tmp_path / "mask.nii.gz", (study.images[0] > 0).astype(np.uint8))
    assert study.run(*(("--mask", mask) if given else ())) == 0
    assert np.array_equal(study.map("desc-group_mask") > 0, study.images[0] > 0)
    assert "Filled 8 gaps in 1 " in capsys.readouterr().out
    assert read_tsv(study.out / "desc-group_checks.tsv")["filled"].tolist() == [0] * 4 + [8] + [0] * 31


def test_empty_lesion_images_are_kept_and_counted(tmp_path, capsys):
    def lesions(images):
        return ((images < 0.38) & (images > 0) & (np.arange(36) > 1)[:, None, None, None]).astype(np.uint8)

    study = make_study(tmp_path / "s", ending=f"_space-{SPACE}_label-L_mask.nii.gz", change=lesions)
    assert study.run("--nuisance", "image_volume") == 0
    assert len(study.scores()) == 36
    assert "2 participants are zero" in capsys.readouterr().out


def test_a_swapped_tissue_map_is_flagged_if_it_is_kept(study, capsys):
    save(study.paths[7], np.where(study.images[7] > 0, 1.2 - study.images[7], 0))
    assert study.run("--keep-outliers") == 0
    checks = read_tsv(study.out / "desc-group_checks.tsv")
    assert list(checks.loc[checks["outlier"], "participant_id"]) == ["sub-08"]
    images = np.stack([nib.load(path).get_fdata()[1:].ravel() for path in study.paths])
    assert_allclose(checks["correlation"], np.corrcoef(images.mean(axis=0), images)[0, 1:], atol=1e-8)
    assert "sub-08" in capsys.readouterr().err


def test_a_dry_run_shows_the_coding_and_writes_nothing(study, capsys):
    assert study.run("--dry-run") == 0
    assert not study.out.exists()
    assert "patient is positive" in capsys.readouterr().out


def test_the_default_number_of_components_shrinks_to_fit(study, tmp_path):
    mask = np.zeros(SHAPE, np.uint8)
    mask[1:5, 2, 2] = 1
    options = ("--mask", save(tmp_path / "mask.nii.gz", mask))
    assert study.run(*options, "--n-components", "3") == 65
    assert study.run(*options) == 0
    assert [name for name in study.scores() if "heldout" in name] == ["PC1_heldout", "ADJ1_heldout"]


@pytest.mark.parametrize("space", [SPACE, "MNI152"])
def test_the_validator_and_pybids_accept_the_output(tmp_path, space):
    study = make_study(tmp_path / "s", ending=f"_space-{space}_label-GM_probseg.nii.gz")
    before = contents(study.root)
    assert (
        study.run(
            "--n-permutations",
            "9",
            "--n-bootstraps",
            "4",
            "--resampling-study",
            "2",
            "--study-test-size",
            "10",
            quick=(),
        )
        == 0
    )
    assert contents(study.root) == before
    assert validator_errors(study.out) == []
    description = json.loads((study.out / "dataset_description.json").read_text())
    assert description["Name"] and description["GeneratedBy"][0]["Name"] == "pedecure"
    layout = BIDSLayout(study.out, is_derivative=True, validate=False)
    assert len(layout.get(suffix="loadings", space=space, desc="group", extension=".nii.gz")) == 4


def test_the_demo_recovers_its_planted_pattern(tmp_path):
    assert main(["--demo", str(tmp_path), "--no-report", "--n-permutations", "19"]) == 0
    planted = nib.load(tmp_path / "sourcedata/demo/planted_disease_pattern.nii.gz").get_fdata()
    stability = nib.load(next(tmp_path.glob("tpl-*/anat/*_stability.nii.gz"))).get_fdata()
    assert planted.flat[stability.argmin()] < 0.6 * planted.min()
    table = read_tsv(tmp_path / "desc-diagnosis_associations.tsv").query(
        "sample == 'heldout' and component == 'PC1'"
    )
    r = table.set_index(["method", "variable"])["partial_r"]
    assert r["pedecure", "diagnosis"] > 0.5 and abs(r["pedecure", "age"]) < 0.2 and r["pls", "age"] > 0.6
    assert validator_errors(tmp_path) == []


@pytest.mark.parametrize("option", ["--help", "--version"])
def test_help_and_version_import_no_numpy(option):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "pedecure", option],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "pedecure" in result.stdout and "argparse" in result.stderr and "numpy" not in result.stderr


def test_soop_and_oasis(shared, tmp_path, capsys):
    quick = ["--nuisance", "age", "sex", "--no-report", "--n-permutations", "19", "--n-bootstraps", "0"]
    oasis, soop = shared / "data/oasis", shared / "data/soop/derivatives/lesions"
    assert (
        main(
            [
                str(oasis),
                str(tmp_path),
                "group",
                "--table",
                str(oasis / "thickness.tsv"),
                "--outcome",
                "group",
                *quick,
            ]
        )
        == 0
    )
    assert (
        main([str(soop), str(tmp_path), "group", "--min-coverage", "0.1", "--outcome", "nihss", *quick]) == 0
    )
    assert "read as 89" in capsys.readouterr().out
    for name, n, least, baseline in (
        ("group", 234, 0.15, "nuisance-alone"),
        ("nihss", 944, 0.4, "mean-alone"),
    ):
        first = read_tsv(tmp_path / f"desc-{name}_associations.tsv").iloc[0]
        assert first["n"] == n and first["partial_r"] > least
        accuracy = (
            read_tsv(tmp_path / f"desc-{name}_prediction.tsv")
            .query("variable == @name")
            .set_index("method")["value"]
        )
        assert accuracy[baseline] == pytest.approx(accuracy["pedecure"], abs=0.08)
    assert validator_errors(tmp_path) == []


def test_where_may_remove_a_whole_level(study):
    study.people["site"] = np.resize(["a", "b", "c"], 36)
    study.save_people()
    assert study.run("--where", "site != 'c'", "--nuisance", "image_volume") == 0
    assert list(study.scores()["participant_id"]) == list(study.people.query("site != 'c'")["participant_id"])
    assert len(read_tsv(study.out / "desc-group_exclusions.tsv")) == 12
