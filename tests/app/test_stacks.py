"""One file with everyone's map gives what a file for each participant gives."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pedecure.cli.main import main
from pedecure.dataset.stack_ids import read_stack_ids
from pedecure.features.stacks import unpack
from pedecure.features.volumes.files import read_volume
from pedecure.resources import limited_threads
from pedecure.settings import Settings
from tests.features import studies
from tests.synthetic import QUICK, SPACE, read_tsv, save


def stacked(study, ids=None):
    """The options for a stack of the study's images in a shuffled order."""
    order = np.random.default_rng(1).permutation(len(study.images))
    stack = save(study.root / "stats" / "all_FA.nii.gz", np.moveaxis(study.images[order], 0, -1))
    listed = study.people["participant_id"][order] if ids is None else ids
    (study.root / "ids.txt").write_text("\n".join(listed))
    return ["--stack", stack, "--stack-ids", study.root / "ids.txt", "--space", SPACE]


def test_a_stack_trains_and_is_scored_like_separate_files(study, tmp_path):
    chosen = ("--where", "age > 50", "--smoothing-fwhm", "4", "--atlas", study.atlas())
    assert study.run(*chosen) == 0
    assert study.run(*chosen, *stacked(study), out=tmp_path / "stack") == 0
    pd.testing.assert_frame_equal(study.scores(tmp_path / "stack"), study.scores())
    assert not list((tmp_path / "stack").glob(".pedecure-scratch*"))

    expected = study.scores().iloc[2]
    one = ("--participant-label", expected["participant_id"])
    for model, files in ((study.out, stacked(study)), (tmp_path / "stack", ("--select", "label=GM"))):
        out = tmp_path / f"by-{model.name}"
        assert study.run("--apply", model / "desc-group_model.npz", *files, *one, out=out, model=()) == 0
        assert_allclose(study.scores(out)["PC1"], expected["PC1_insample"], atol=1e-6)


@pytest.mark.parametrize("kind", [studies.overlays, studies.cifti])
def test_surface_stacks(tmp_path, kind):
    root, people = tmp_path / "study", [f"sub-{i:02d}" for i in range(16)]
    study = kind(root, 16)
    studies.write_phenotypes(root, people)
    (root / "ids.txt").write_text("\n".join(people[::-1]))
    if kind is studies.cifti:
        files, separate = [studies.write_cifti(root / "all.dscalar.nii", study.features[::-1])], []
    else:
        files, separate = [root / "rh.all.mgh", root / "lh.all.mgh"], ["--pattern", study.options["pattern"]]
        for path, half in zip(files[::-1], np.hsplit(study.features[::-1], 2), strict=True):
            studies.write_volume(path, np.pad(half.T, ((1, 0), (0, 0))).astype("f4")[:, None, None])
    scores = []
    for name, options in (("a", separate), ("b", ["--stack", *files, "--stack-ids", root / "ids.txt"])):
        assert (
            main(list(map(str, [root, tmp_path / name, "group", "--outcome", "group", *QUICK, *options])))
            == 0
        )
        scores.append(read_tsv(tmp_path / name / "phenotype/desc-group_scores.tsv"))
    pd.testing.assert_frame_equal(*scores)


def test_the_order_is_never_assumed(study, capsys):
    ids = list(study.people["participant_id"])
    assert study.run(*stacked(study)[:2]) == 64 and "--stack-ids" in capsys.readouterr().err
    assert study.run(*stacked(study, ids[1:])) == 65 and "36 maps, but" in capsys.readouterr().err
    assert study.run(*stacked(study, [ids[1], *ids[1:]])) == 64
    assert "sub-02 more than once" in capsys.readouterr().err


def test_sessions_in_a_stack_are_averaged_on_request(study, tmp_path):
    assert study.run("--atlas", study.atlas()) == 0
    wobble = np.random.default_rng(0).normal(0, 0.01, study.images.shape) * (study.images != 0)
    stack = save(
        tmp_path / "all.nii", np.moveaxis(np.vstack([study.images + wobble, study.images - wobble]), 0, -1)
    )
    ids = pd.concat([study.people[["participant_id"]].assign(session_id=session) for session in "ab"])
    ids.to_csv(tmp_path / "ids.csv", index=False)
    options = ("--stack", stack, "--stack-ids", tmp_path / "ids.csv", "--repeated-scans", "average")
    assert study.run(*options, "--atlas", study.atlas(), out=tmp_path / "mean") == 0
    assert_allclose(study.scores(tmp_path / "mean")["PC1_heldout"], study.scores()["PC1_heldout"], atol=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        "sub-02\nsub-01\n",
        "\ufeff02\r\n\r\n01\r\n",
        "# in the order of the stack\nparticipant_id\nsub-02\nsub-01",
        "age;Subject ID\n40;02\n50;01\n",
        "02_FA\n01_FA\n",
        "FA/sub-02_FA_FA.nii.gz\nFA/sub-01_FA_FA.nii.gz\n",
        "/data/sub-02/anat/sub-02_T1w_struc.nii.gz\n/data/sub-01/surf/lh.thickness.mgh\n",
        "GroupDescriptorFile 1\nClass A\nVariables age\nInput sub-02 A 40\nInput sub-01 A 50\n",
    ],
)
def test_lists_of_ids(tmp_path, text):
    (tmp_path / "ids.txt").write_bytes(text.encode())
    rows = read_stack_ids(tmp_path / "ids.txt", Settings(tmp_path, tmp_path))
    assert list(map(str, rows)) == ["sub-02", "sub-01"]


def test_a_stack_is_never_in_memory_whole(tmp_path):
    values = np.zeros((40, 40, 40, 120), np.float32)
    values[20] = np.arange(120)
    stack = save(tmp_path / "all.nii.gz", values)
    with limited_threads(2):
        tracemalloc.start()
        paths = unpack(stack, dict.fromkeys(range(120), "sub-a"), tmp_path)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < values.nbytes / 4
    assert_array_equal(read_volume(paths[77]).values, values[..., 77])
