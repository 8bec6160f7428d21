"""``--repeated-scans change`` against differences that were taken by hand."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pedecure.cli.main import main
from pedecure.dataset.session_order import comes_before
from tests.synthetic import SPACE, make_study, read_tsv, save

CHANGE = ("--repeated-scans", "change")


@pytest.mark.parametrize(
    "labels", ["2 10", "01 2", "pre post", "baseline followup", "BL m06", "preop postop", "20191231 20200101"]
)
def test_the_order_of_sessions(labels):
    earlier, later = (f"ses-{label}" for label in labels.split())
    assert comes_before(earlier, later) and not comes_before(later, earlier)


@pytest.mark.parametrize("labels", ["on off", "6mo 1yr", "31122019 01012020", "pre baseline"])
def test_no_order_is_guessed(labels):
    one, other = labels.split()
    assert not comes_before(one, other) and not comes_before(other, one)


def test_images_of_two_sessions_give_the_result_of_their_differences(tmp_path, capsys):
    study = make_study(tmp_path / "s", ending=f"_space-{SPACE}_cbf.nii.gz", change=lambda x: x.astype(float))
    before = make_study(tmp_path / "before", seed=1).images
    before[5, :, :, 5:] = 0
    for name, path, first, change in zip(
        study.people["participant_id"], study.paths, before, study.images, strict=True
    ):
        for session, values in (("ses-2", first), ("ses-10", first + change / 9))[: 1 + (name != "sub-01")]:
            save(tmp_path / f"long/{name}/{session}/anat/{name}_{session}_space-{SPACE}_cbf.nii.gz", values)
        save(path, change / 9)
    for row in (0, 5):
        study.paths[row].unlink()
    assert study.run(out=tmp_path / "by hand") == 0
    study.dataset.rename(tmp_path / "differences")
    (tmp_path / "long").rename(study.dataset)

    mask = ("--mask", save(tmp_path / "mask.nii.gz", (before[0] > 0).astype("u1")))
    assert main(list(map(str, [study.dataset, study.out, "participant", *CHANGE, *mask]))) == 0
    assert study.run(*CHANGE, *mask) == 0
    assert "Used 70 stored rows" in capsys.readouterr().out
    pd.testing.assert_frame_equal(study.scores(), study.scores(tmp_path / "by hand"), atol=1e-6)
    reasons = read_tsv(study.out / "desc-group_exclusions.tsv").set_index("participant_id")["reason"]
    assert list(reasons.index) == ["sub-01", "sub-06"]
    assert "only ses-2" in reasons["sub-01"] and "lacks many of the voxels (ses-2" in reasons["sub-06"]

    model = ("--apply", study.out / "desc-group_model.npz", "--no-report")
    assert study.run(*model, *CHANGE, out=tmp_path / "again", model=(), quick=()) == 0
    assert_allclose(study.scores(tmp_path / "again")["PC1"], study.scores()["PC1_insample"], atol=1e-7)
    assert study.run(*model, "--session-label", "2", out=tmp_path / "one", model=(), quick=()) == 64


def test_a_table_whose_sessions_have_no_order_asks_for_one(study, tmp_path, capsys):
    ids = study.people["participant_id"]
    change = pd.DataFrame(study.images[:, 1:, :3, 2].reshape(36, -1).astype(float), ids).add_prefix("r")
    first = 0 * change + np.random.default_rng(0).normal(5, 1, change.shape)
    change.to_csv(by_hand := tmp_path / "change.csv")
    both = pd.concat([first.assign(session_id="ses-on"), (first + change).assign(session_id="ses-off")])
    both.to_csv(table := tmp_path / "both.csv")
    # Each session has an age of its own, of which the earlier counts.
    assert study.run("--table", by_hand, out=tmp_path / "by hand") == 0
    later = study.people.assign(session_id="ses-off", age=study.people["age"] + np.arange(36) % 5)
    study.people = pd.concat([later, study.people.assign(session_id="ses-on")])
    study.save_people()

    assert study.run("--table", table, *CHANGE) == 64
    assert "--session-label EARLIER LATER" in capsys.readouterr().err
    assert study.run("--table", table, *CHANGE, "--session-label", "on", "off") == 0
    pd.testing.assert_frame_equal(study.scores(), study.scores(tmp_path / "by hand"), atol=1e-6)
    assert read_tsv(study.out / "desc-group_exclusions.tsv").empty
