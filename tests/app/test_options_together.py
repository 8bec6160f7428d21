"""Options that must know of each other."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.synthetic import QUICK, read_tsv, save


def test_the_default_mask_ignores_those_whom_their_own_image_excludes(study, tmp_path):
    study.images[0, :7] = 0
    save(study.paths[0], study.images[0])
    assert study.run("--where", "image_volume > 0.5 * 8 * 0.6 * 640 / 1000") == 0
    assert study.run("--where", "participant_id != 'sub-01'", out=tmp_path / "named") == 0
    assert len(study.scores()) == 35 and np.count_nonzero(study.map()) == 640
    assert_allclose(study.map(), study.map(out=tmp_path / "named"), atol=1e-7)


@pytest.mark.parametrize("source", ["table", "atlas"])
def test_the_mean_leaves_out_dropped_features(study, tmp_path, source):
    table = pd.DataFrame(study.images[:, 1:, 2, 2], study.people["participant_id"]).add_prefix("box")
    table.to_csv(path := tmp_path / "table.csv")
    options = ("--table", path) if source == "table" else ("--atlas", study.atlas())
    options += ("--drop-features", "box3")
    assert study.run(*options, model=("--outcome", "group", "--nuisance", "image_mean")) == 0
    labels = nib.load(study.atlas()).get_fdata()
    regions = [study.images[:, labels == label].mean(axis=1) for label in np.unique(labels)[2:]]
    kept = table.drop(columns="box3").to_numpy().T if source == "table" else regions
    study.people["own"] = np.mean(kept, axis=0, dtype=float)
    study.save_people()
    assert study.run(*options, model=("--outcome", "group", "--nuisance", "own"), out=tmp_path / "own") == 0
    assert_allclose(
        study.scores().filter(like="PC1"), study.scores(tmp_path / "own").filter(like="PC1"), atol=1e-4
    )


def test_an_empty_row_is_excluded_and_hides_no_outlier(study, tmp_path):
    table = pd.DataFrame(study.images[:, 1:, :, 2].reshape(36, -1), study.people["participant_id"])
    table.iloc[0], table.iloc[1] = 0, 1 - table.iloc[1]
    table.add_prefix("r").to_csv(path := tmp_path / "table.csv")
    assert study.run("--table", path) == 0
    reasons = read_tsv(study.out / "desc-group_exclusions.tsv").set_index("participant_id")["reason"]
    assert list(reasons.index) == ["sub-01", "sub-02"]
    assert reasons["sub-01"].startswith("lacks many") and reasons["sub-02"].startswith("outlier")


def test_a_tuning_that_cannot_fit_the_outcome_is_refused_before_reading(study, capsys):
    study.paths[-1].write_bytes(b"")  # the first file's header says what kind of input this is
    assert study.run("--penalty", "published", model=("--outcome", "group", "sex", "--nuisance", "age")) == 64
    assert "one outcome column" in capsys.readouterr().err


def test_age_and_its_square_are_seen_to_leak_together(study, capsys):
    options = ("--nuisance", "I(age**2)", "--method", "pls", "--resampling-study", 2, "--study-test-size", 10)
    assert study.run(*options, quick=QUICK[1:]) == 0
    assert "Together, the nuisance terms leak into PC1" in capsys.readouterr().out
    for table in ("leakage", "associations", "studycorrelations"):
        assert "all nuisance" in set(read_tsv(study.out / f"desc-group_{table}.tsv")["variable"])


def test_a_misspelt_group_is_named(study, capsys):
    study.people.loc[3, "group"] = "pateint"
    study.save_people()
    assert study.run() == 65
    assert "only 1 where group is pateint" in capsys.readouterr().err
