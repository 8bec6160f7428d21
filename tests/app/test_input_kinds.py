"""Each kind of input through the command line: training, maps, scoring and participant jobs."""

import numpy as np
import pandas as pd
import pytest

from pedecure.cli.main import main
from tests.features import studies

N = 16
MODEL = [
    "--outcome",
    "group",
    "--nuisance",
    "age",
    "--n-permutations",
    "0",
    "--n-bootstraps",
    "0",
    "--no-report",
]
MAPS = {
    studies.voxels: [".nii.gz"],
    studies.regions: [".nii.gz"],
    studies.painted: [".nii.gz"],
    studies.cifti: [".dscalar.nii"],
    studies.cifti_regions: [".dscalar.nii"],
    studies.painted_surface: [".dscalar.nii"],
    studies.gifti_pairs: [".shape.gii"] * 2,
    studies.gifti_regions: [".shape.gii"] * 2,
    studies.matrices: [".tsv"],
    studies.overlays: [".mgh"] * 2,
    studies.annotated_overlays: [".mgh"] * 2,
    studies.cifti_pairs: [".dscalar.nii"],
    studies.pscalar: [".dscalar.nii"],
    studies.headerless: [".tsv"],
    studies.npy: [".tsv"],
    studies.pconn: [".tsv"],
    studies.soft_maps: [".nii.gz"],
    studies.spheres: [".nii.gz"],
    studies.bold_maps: [".tsv"],
    studies.bold: [".tsv"],
}


def written(kind, folder):
    """A study, and the options that read it."""
    folder.mkdir()
    study = kind(folder, N)
    studies.write_phenotypes(folder, [f"sub-{i:02d}" for i in range(N)])
    options = [(f"--{name}", *(v if isinstance(v, tuple) else [str(v)])) for name, v in study.options.items()]
    return study, [word for option in options for word in option]


def run(root, output, *options):
    assert main([str(root), str(output), "group", *map(str, options)]) == 0
    return pd.read_csv(next(output.rglob("*_scores.tsv")), sep="\t")


@pytest.mark.parametrize("kind", studies.KINDS, ids=lambda kind: kind.__name__)
def test_train_then_apply(kind, tmp_path):
    study, options = written(kind, tmp_path / "study")
    scores = run(study.root, tmp_path / "out", *MODEL, *options)
    assert np.corrcoef(scores["PC1_heldout"], np.arange(N) % 2)[0, 1] > 0.7
    maps = [path for path in (tmp_path / "out").rglob("*comp-PC1*_loadings.*") if path.suffix != ".json"]
    assert ["".join(path.suffixes) for path in maps] == MAPS.get(kind, [])

    if atlas := study.options.get("atlas"):
        atlas.unlink()  # the model needs nothing else
    model = next((tmp_path / "out").glob("*_model.npz"))
    applied = run(study.root, tmp_path / "one", "--apply", model, "--participant-label", "03", "--no-report")
    np.testing.assert_allclose(applied["PC1"], scores["PC1_insample"][3], atol=1e-5)


@pytest.mark.parametrize("kind", studies.KINDS[:-2], ids=lambda kind: kind.__name__)
def test_scores_equal_those_of_the_same_numbers_in_a_group_table(kind, tmp_path):
    study, options = written(kind, tmp_path / "study")
    table = pd.DataFrame(study.features, [f"sub-{i:02d}" for i in range(N)]).add_prefix("f")
    table.to_csv(tmp_path / "table.tsv", sep="\t", index_label="participant_id")
    common = [*MODEL, "--standardize", "yes"]
    expected = run(study.root, tmp_path / "a", *common, "--table", tmp_path / "table.tsv")
    found = run(study.root, tmp_path / "b", *common, *options)
    columns = ["PC1_heldout", "PC1_insample"]
    np.testing.assert_allclose(found[columns], expected[columns], atol=1e-4)


@pytest.mark.parametrize("kind", studies.KINDS, ids=lambda kind: kind.__name__)
def test_participant_jobs_change_no_result(kind, tmp_path):
    study, options = written(kind, tmp_path / "study")
    for label in ("00", "05"):
        job = [str(study.root), str(tmp_path / "a"), "participant", "--participant-label", label]
        assert main([*job, *options]) == 0
    stored, fresh = (run(study.root, tmp_path / name, *MODEL, *options) for name in "ab")
    pd.testing.assert_frame_equal(stored, fresh)


def test_a_region_that_someone_lacks_is_filled_in_training_and_in_scoring(tmp_path, capsys):
    study, _ = written(studies.one_row, tmp_path / "study")
    run(study.root, tmp_path / "whole", *MODEL)
    path = next(study.root.glob("sub-04/*.tsv"))
    pd.read_csv(path, sep="\t").drop(columns="fusiform").to_csv(path, sep="\t", index=False)
    capsys.readouterr()
    assert len(run(study.root, tmp_path / "part", *MODEL)) == N
    said = "".join(capsys.readouterr())
    assert "most in sub-04 (1)" in said
    assert "fusiform" in next((tmp_path / "part").glob("*_loadings.tsv")).read_text()
    model = next((tmp_path / "whole").glob("*_model.npz"))
    assert len(run(study.root, tmp_path / "new", "--apply", model)) == N
    assert "most in sub-04 (1)" in capsys.readouterr().out


def test_a_failed_thickness_is_listed_among_the_exclusions(tmp_path):
    study, _ = written(studies.freesurfer, tmp_path / "study")
    studies.write_stats(study.root / "sub-07", [[0, 2, 2, 2], [2] * 4], {"Left-Hippocampus": 9}, 1500)
    assert "sub-07" not in set(run(study.root, tmp_path / "out", *MODEL)["participant_id"])
    assert "sub-07\tFreeSurfer failed" in next((tmp_path / "out").glob("*_exclusions.tsv")).read_text()


def test_repeated_scans_stop_or_are_averaged_or_kept_in_one_fold(tmp_path):
    study, _ = written(studies.cifti, tmp_path / "study")
    once = run(study.root, tmp_path / "once", *MODEL)
    for i, row in enumerate(study.features):
        next(study.root.glob(f"sub-{i:02d}/*.nii")).unlink()
        for session, sign in (("a", 1), ("b", -1)):
            path = studies.file_of(study.root, i, f"ses-{session}_space-fsLR_thickness.dscalar.nii")
            studies.write_cifti(path, row + sign * np.roll(row, i) / 16)
    assert main([str(study.root), str(tmp_path / "stop"), "group", *MODEL]) == 64
    averaged = run(study.root, tmp_path / "mean", *MODEL, "--repeated-scans", "average")
    np.testing.assert_allclose(averaged["PC1_heldout"], once["PC1_heldout"], atol=1e-4)
    sessions = run(study.root, tmp_path / "rows", *MODEL, "--repeated-scans", "sessions")
    assert len(sessions) == 2 * N and (sessions.groupby("participant_id")["fold"].nunique() == 1).all()


@pytest.mark.parametrize("option", [["--smoothing-fwhm", "4"], ["--measure", "x"], ["--select", "desc=x"]])
def test_group_tables_refuse_options_that_would_do_nothing(tmp_path, capsys, option):
    study, _ = written(studies.one_row, tmp_path / "study")
    table = pd.DataFrame(study.features, [f"sub-{i:02d}" for i in range(N)], studies.REGIONS)
    table.to_csv(tmp_path / "table.tsv", sep="\t", index_label="participant_id")
    command = [
        str(study.root),
        str(tmp_path / "out"),
        "group",
        *MODEL,
        "--table",
        str(tmp_path / "table.tsv"),
    ]
    assert main([*command, *option]) == 64 and option[0] in capsys.readouterr().err
    assert main([*command, "--atlas", str(studies.volume_atlas(tmp_path))]) == 0
    assert list((tmp_path / "out").rglob("*comp-PC1*_loadings.nii.gz"))
