"""Every command in docs/pipelines.md, on real file listings, real studies and small synthetic trees."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pedecure import load_model
from pedecure.cli.main import main
from tests.features import studies

RECIPES = re.findall(
    r"^    pedecure (.*)", (Path(__file__).parents[2] / "docs/pipelines.md").read_text(), re.M
)
QUICK = ["--n-permutations", "0", "--n-bootstraps", "0", "--no-report"]
PEOPLE = [f"sub-{i:02d}" for i in range(16)]

# The real listing, words that pick out a recipe, and the files that it must read.
LISTED = [
    ("ds000001-fmriprep", r"fmriprep.* age$", "res-2_label-GM_probseg.nii.gz"),
    ("ds002790-fmriprep", r"fmriprep.* age$", "Asym_label-GM_probseg.nii.gz"),
    ("ci-xcpd-nifti", "stat=alff", "rest_space-MNI152NLin6Asym_res-2_stat-alff_boldmap.nii.gz"),
    ("ci-xcpd-cifti", "stat=alff", "stat-alff_boldmap.dscalar.nii"),
    ("ci-xcpd-cifti", "suffix=thickness", "den-91k_thickness.dscalar.nii"),
    ("ci-xcpd-cifti", "stat=reho", "atlas-HCP_stat-reho_bold.tsv"),
    ("ci-xcpd-cifti", "suffix=morph", "desc-thickness_morph.tsv"),
    ("ci-xcpd-cifti", "suffix=relmat", "atlas-Tian_stat-pearsoncorrelation_relmat.tsv"),
    ("ci-qsirecon", "param=fa", "Asym_model-tensor_param-fa_dwimap.nii.gz"),
    ("ci-qsirecon", "scalarstats", "bundles-DSIStudio_scalarstats.tsv"),
    ("ci-aslprep", "extension=.nii.gz", "Asym_cbf.nii.gz"),
    ("ci-aslprep", "atlas=4S156", "atlas-4S156Parcels_cbf.tsv"),
    ("ds002790-vbm", "derivatives/vbm", "GMvolume.nii.gz"),
    ("ds002790-dwipreproc", "suffix=FA", "FA.nii.gz"),
]
STUDIES = {"soop": 944, "oasis": 234, "abide": 1020, "aomic": 224, "sudmex": 136}
UNLISTED = ["fitlins", "cat12", "derivatives/freesurfer", "aseg.tsv", "--connectivity", "mriqc"]
UNLISTED += ["nodes.csv", "derivatives/afq", "fastsurfer", "ENIGMA", "people.dta", "--features-in"]


def recipe(words):
    (found,) = (line for line in RECIPES if re.search(words, line))
    return shlex.split(found)


def run(arguments, output):
    """The scores that a recipe writes."""
    assert main([str(output) if word == "out" else word for word in arguments] + QUICK) == 0
    return pd.read_csv(next(output.glob("phenotype/*_scores.tsv")), sep="\t")


def assert_finds_the_planted_groups(scores):
    assert list(scores["participant_id"]) == PEOPLE
    assert np.corrcoef(scores["PC1_heldout"], np.arange(len(PEOPLE)) % 2)[0, 1] > 0.7


def fill(path, row):
    """Write 24 values in the form that the pipeline gives a file of this name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.name.endswith(".dscalar.nii"):
        studies.write_cifti(path, row)
    elif path.suffix != ".tsv":
        studies.write_volume(path, row.reshape(studies.SHAPE).astype(np.float32))
    elif "relmat" in path.name:
        upper = np.zeros((4, 4))
        upper[np.triu_indices(4, 1)] = row[:6]
        pd.DataFrame(upper + upper.T, studies.REGIONS, studies.REGIONS).to_csv(
            path, sep="\t", index_label="Node"
        )
    elif "scalarstats" in path.name:
        names = {"bundle": np.repeat(studies.REGIONS, 2), "variable_name": ["fa", "md"] * 4}
        pd.DataFrame(names | {"mean": row[:8], "stdev": 1.5}).to_csv(path, sep="\t", index=False)
    else:
        table = pd.DataFrame([[*row[:3], np.nan]], columns=studies.REGIONS)
        table.to_csv(path, sep="\t", index=False, na_rep="n/a")


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study").mkdir()
    studies.write_phenotypes(tmp_path / "study", PEOPLE)
    return tmp_path / "study"


def test_every_recipe_is_run():
    patterns = [words for _, words, _ in LISTED] + UNLISTED + [f"^{name}" for name in STUDIES]
    assert {tuple(recipe(words)) for words in patterns} == {tuple(shlex.split(line)) for line in RECIPES}


@pytest.mark.parametrize(("layout", "words", "ending"), LISTED)
def test_real_listings(shared, study, layout, words, ending):
    """All other files are empty, so opening one would fail the run."""
    arguments, source = recipe(words), shared / "layouts" / layout
    root = study.parent / arguments[0]
    listing = (source / "files.txt").read_text().splitlines()
    model = next(found[0] for line in listing if (found := re.search(r"sub-\w+(?=/)", line)))
    own = [line for line in listing if f"{model}/" in line and "." in Path(line).name]
    for who, row in zip(PEOPLE, studies.planted(len(PEOPLE), 24), strict=True):
        for path in (root / line.replace(model, who) for line in own):
            path.parent.mkdir(parents=True, exist_ok=True)
            fill(path, row) if path.name.endswith(ending) else path.touch()
    for description in source.glob("dataset_description.json"):
        shutil.copy(description, root)
    assert_finds_the_planted_groups(run(arguments, study.parent / "out"))


@pytest.mark.parametrize(("name", "rows"), STUDIES.items())
def test_real_studies(shared, tmp_path, monkeypatch, name, rows):
    monkeypatch.chdir(shared / "data")
    scores = run(recipe(f"^{name}"), tmp_path / "out")
    assert len(scores) == rows and np.corrcoef(scores["PC1_heldout"], scores["PC1_insample"])[0, 1] > 0.5


@pytest.mark.parametrize(
    ("words", "name", "decoy"),
    [
        (
            "fitlins",
            "node-subject/{0}/{0}_contrast-faces_stat-effect_statmap.nii.gz",
            "node-run/{0}/{0}_run-1_contrast-faces_stat-effect_statmap.nii.gz",
        ),
        ("cat12", "mri/mwp1{0}_T1w.nii", "mri/mwp2{0}_T1w.nii"),
        ("cat12", "{0}/anat/mwp1{0}_T1w.nii", "{0}/anat/mwp2{0}_T1w.nii"),
    ],
)
def test_trees_without_datatype_folders(study, words, name, decoy):
    root = study.parent / recipe(words)[0]
    for who, row in zip(PEOPLE, studies.planted(len(PEOPLE), 24), strict=True):
        fill(root / name.format(who), row)
        fill(root / decoy.format(who), row[::-1] * 0)
    assert_finds_the_planted_groups(run(recipe(words), study.parent / "out"))


def test_freesurfer_folders_and_their_group_tables_give_the_same_scores(study):
    values = studies.freesurfer(study / "derivatives/freesurfer", len(PEOPLE)).features
    etiv = [1500 + i * i % 17 for i in range(len(PEOPLE))]
    aseg = pd.DataFrame({"Left-Hippocampus": values[:, 8], "EstimatedTotalIntraCranialVol": etiv}, PEOPLE)
    aseg.to_csv("aseg.tsv", sep="\t", index_label="Measure:volume")
    for side, half in zip(("lh", "rh"), np.split(values[:, :8], 2, axis=1), strict=True):
        table = pd.DataFrame(half, PEOPLE, [f"{side}_{name}_thickness" for name in studies.REGIONS])
        table.to_csv(f"{side}.aparc.tsv", sep="\t", index_label=f"{side}.aparc.thickness")
    from_folders = run(recipe("derivatives/freesurfer"), study.parent / "a")
    assert_finds_the_planted_groups(from_folders)
    pd.testing.assert_frame_equal(from_folders, run(recipe("aseg.tsv"), study.parent / "b"), atol=1e-6)


def test_connectivity_from_fmriprep(study):
    studies.bold(study / "derivatives/fmriprep", len(PEOPLE)).options["atlas"].rename("atlas.nii.gz")
    assert_finds_the_planted_groups(run(recipe("--connectivity"), study.parent / "out"))


def test_mriqc_as_nuisance(study):
    studies.voxels(study / "derivatives/fmriprep", len(PEOPLE))
    (study / "derivatives/mriqc").mkdir()
    quality = pd.DataFrame({"bids_name": [f"{who}_T1w" for who in PEOPLE], "cjv": np.sin(range(len(PEOPLE)))})
    quality.to_csv(study / "derivatives/mriqc/group_T1w.tsv", sep="\t", index=False)
    assert_finds_the_planted_groups(run(recipe("mriqc"), study.parent / "out"))
    assert "cjv" in next((study.parent / "out").glob("*_associations.tsv")).read_text()


def test_tract_profiles_for_the_group_and_for_each_person_give_the_same_scores(study):
    index = pd.MultiIndex.from_product(
        [PEOPLE, ["Left Arcuate", "Right Arcuate"], range(12)], names=["subjectID", "tractID", "nodeID"]
    )
    nodes = pd.DataFrame({"fa": studies.planted(len(PEOPLE), 24).ravel(), "md": np.arange(384) % 7}, index)
    nodes.to_csv("nodes.csv")
    for who in PEOPLE:
        (folder := study / "derivatives/afq" / who / "dwi").mkdir(parents=True)
        nodes.loc[who].add_prefix("dti_").reset_index().to_csv(
            folder / f"{who}_desc-profiles_tractography.csv"
        )
    from_group = run(recipe("nodes.csv"), study.parent / "a")
    assert_finds_the_planted_groups(from_group)
    pd.testing.assert_frame_equal(from_group, run(recipe("derivatives/afq"), study.parent / "b"), atol=1e-6)


def test_fastsurfer(study):
    studies.freesurfer(study / "derivatives/fastsurfer", len(PEOPLE))
    for path in list(study.rglob("?h.aparc.stats")):
        path.rename(path.with_suffix(".DKTatlas.mapped.stats"))
    assert_finds_the_planted_groups(run(recipe("fastsurfer"), study.parent / "out"))
    assert "lh_insula_thickness" in load_model(study.parent / "out/desc-group_model.npz").space.names


def enigma_table():
    names = [f"{side}_{region}_thickavg" for side in "LR" for region in studies.REGIONS] + ["Lput", "Rput"]
    return pd.DataFrame(studies.planted(len(PEOPLE), 10), pd.Index(PEOPLE, name="SubjID"), names)


def test_enigma(study):
    table = enigma_table().assign(ICV=[1500 + i * i % 17 for i in range(len(PEOPLE))], LThickness=2.5)
    table.drop(columns=["Lput", "Rput"]).to_csv("CorticalMeasuresENIGMA_ThickAvg.csv")
    table[["Lput", "Rput", "ICV"]].to_csv("LandRvolumes.csv")
    assert_finds_the_planted_groups(run(recipe("ENIGMA"), study.parent / "out"))
    assert load_model(study.parent / "out/desc-group_model.npz").space.names == tuple(enigma_table())


def test_two_cohorts_with_phenotypes_from_stata(study):
    enigma_table()[:8].to_csv("north.csv")
    enigma_table()[8:].to_csv("south.csv")
    people = pd.read_csv(study / "participants.tsv", sep="\t")
    people.assign(cohort=np.repeat([1, 2], 8)).to_stata("people.dta", write_index=False)
    assert_finds_the_planted_groups(run(recipe("people.dta"), study.parent / "out"))


def test_a_model_trained_for_a_second_cohort_scores_its_differently_spelled_table(study):
    (north := enigma_table()).to_csv("north.csv")
    south = north.drop(columns="Rput").rename(columns={"Lput": "Left-Putamen"})
    south.columns = south.columns.str.replace(r"([LR])_(.*)_thickavg", r"\1h_\2_thickness", regex=True)
    south[south.columns[::-1]].to_csv("south.csv")
    trained = run(recipe("--features-in"), study.parent / "a")["PC1_insample"]
    path = study.parent / "a/desc-group_model.npz"
    assert load_model(path).space.names == tuple(north.columns[:-1])
    np.testing.assert_allclose(load_model(path).transform(south)[:, 0], trained, atol=1e-6)
    applied = run(["study", "out", "group", "--table", "south.csv", "--apply", str(path)], study.parent / "b")
    np.testing.assert_allclose(applied.filter(like="PC1").iloc[:, 0], trained, atol=1e-6)
