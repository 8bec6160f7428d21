"""An effect planted on the left is found, named and drawn on the left, for every kind of feature."""

import json

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from nibabel import cifti2
from numpy.testing import assert_allclose

from pedecure.anatomy.atlases import desikan_names, desikan_surface, desikan_volume
from pedecure.anatomy.meshes import LEFT, RIGHT, fsaverage5, fslr
from pedecure.cli.api import run
from pedecure.errors import DataError, UsageError
from pedecure.report.views import deep_views
from tests.features.studies import write_cifti, write_gifti
from tests.report.studies import QUICK, SPOT_MM, Output, people, run_tables, run_volumes

TESTED = {"n_permutations": 39, "n_bootstraps": 0}
NOTHING_ELSE = TESTED | {"no_report": True}


def red_across(output):
    """Where the first row of the main picture is strongly red, from 0 (left) to 1, leaving out its scale."""
    image = imread(output.figures["where.png"])
    image = image[: len(image) // 2, : int(0.9 * image.shape[1])]
    red = (image[..., 0] > image[..., 2] + 0.2).any(axis=0)
    assert red.any()
    return np.flatnonzero(red) / len(red)


def statmap(output, stat):
    (path,) = output.folder.glob(f"tpl-*/anat/*_stat-{stat}_desc-x_statmap.nii.gz")
    return nib.load(path)


def run_files(root, write, n=30, **options):
    """``write(stem, ill, random)`` saves one participant's files."""
    random = np.random.default_rng(0)
    for i, who in enumerate(people(n)["participant_id"]):
        (root / "in" / who).mkdir(parents=True, exist_ok=True)
        write(f"{root}/in/{who}/{who}", i % 2, random)
    people(n).to_csv(root / "in/participants.tsv", sep="\t", index=False)
    return Output(run(root / "in", root / "out", **QUICK | TESTED | {"outcome": "group"} | options))


def hemispheres(space, size, planted):
    def write(stem, ill, random):
        for side in "LR":
            values = 3 + 0.2 * random.normal(size=size)
            values[planted] += ill * (side == "L")
            write_gifti(f"{stem}_hemi-{side}_space-{space}_thickness.shape.gii", values)

    return write


def test_voxels(tmp_path):
    affine = nib.affines.from_matvec(np.eye(3), [-30, -30, -30])
    halves = np.ones((60, 60, 60), np.int16)
    halves[30:] = 2
    nib.save(nib.Nifti1Image(halves, affine), atlas := tmp_path / "sides_dseg.nii.gz")
    (tmp_path / "sides_dseg.tsv").write_text("index\tname\n1\t<port>\n2\tstarboard\n")
    output = run_volumes(tmp_path, TESTED | {"label_atlas": atlas})

    first = output.table("clusters").iloc[0]
    assert (tuple(first[["x", "y", "z"]]), first["region"]) == (SPOT_MM, "<port>")
    assert first["effect"] == pytest.approx(8, abs=1) and first["p_fwe"] == 0.025
    t, surviving, log_p = (statmap(output, stat).get_fdata() for stat in ("t", "surviving", "logpfwe"))
    assert t.max() == pytest.approx(first["t"])
    assert_allclose(surviving, t * (log_p > 1.3))
    assert np.count_nonzero(surviving) == output.table("clusters").query("peak == 1")["size"].sum()
    top = output.page.text.partition("participants were included")[0]
    assert (
        "family-wise error corrected p ≤ 0.05" in top and "peak is in <port>, at x, y, z = -12, 6, 9" in top
    )
    assert "values are higher where group is patient rather than control" in top
    assert "maximum statistic" in output.methods and "sides_dseg.nii.gz" in output.methods


def test_enhanced_lesions_in_mni_space_are_named_without_an_option(tmp_path):
    output = run_volumes(tmp_path, TESTED | {"tfce": True}, lesions=True, space="MNI152NLin6Asym")
    first = output.table("clusters").iloc[0]
    assert first["p_tfce"] <= 0.05 and "left caudate" in first["covers"]
    assert statmap(output, "tfce").get_fdata().max() > 0
    assert "lesions are more common" in output.page.text and "Smith SM" in output.methods
    assert json.loads((output.folder / "desc-x_clusters.json").read_text())["Correction"] == "p_tfce"


@pytest.mark.parametrize("cortex", [True, False], ids=["cortex", "deep"])
def test_freesurfer_regions(tmp_path, cortex):
    regions = ["insula", "precentral", "precuneus"] if cortex else ["Putamen", "Hippocampus", "Caudate"]
    form = "{side[0]}h_{region}_area" if cortex else "{side}-{region}"
    names = [form.format(side=side, region=region) for side in ("left", "right") for region in regions]
    output = run_tables(tmp_path, TESTED, names=[*names, "CSF"], effect=2.5)
    table = output.table("effects")
    assert list(table) == ["name", "effect", "t", "p", "p_fdr", "p_fwe"]
    assert list(table["name"][table["p_fwe"] <= 0.05]) == names[:3]
    assert "3 of the 7 features survive" in output.page.text and "lacks them: CSF" in output.page.text
    if cortex:
        assert red_across(output).max() < 0.52
    else:
        assert len(red_across(output)) > 20


def test_deep_structures_are_drawn_on_their_own_side():
    left = [number for number, name in desikan_names().items() if name.startswith("left")]
    for view in deep_views(desikan_volume().volume, (10, -20)):
        columns = np.nonzero(np.isin(view.numbers, left))[1]
        assert np.quantile(columns, 0.99) < view.numbers.shape[1] / 2


def test_spheres_are_drawn_on_slices(tmp_path):
    (atlas := tmp_path / "places.tsv").write_text(
        "name\tx\ty\tz\nspot\t-12\t6\t9\nmirror\t12\t6\t9\nlow\t0\t-9\t0\n"
    )
    output = run_volumes(tmp_path, TESTED | {"atlas": atlas})
    assert list(output.table("effects").query("p_fwe <= 0.05")["name"]) == ["spot"]
    assert len(red_across(output)) > 20


def test_maps_of_a_template_with_a_cohort(tmp_path):
    output = run_volumes(tmp_path, NOTHING_ELSE, space="MNIPediatricAsym+2")
    start = "tpl-MNIPediatricAsym/cohort-2/anat/tpl-MNIPediatricAsym_cohort-2_space-MNIPediatricAsym+2"
    assert (output.folder / f"{start}_stat-t_desc-x_statmap.nii.gz").exists()


def test_no_place_survives_in_noise(tmp_path):
    output = run_tables(tmp_path, TESTED, effect=0)
    assert "No place survives correction among the 12 features" in output.page.text


def test_no_permutations_turn_it_off(tmp_path):
    output = run_tables(tmp_path, {"n_permutations": 0})
    assert not list(output.folder.glob("*effects*")) and "Where is the effect" not in output.page.text


@pytest.mark.parametrize(("space", "size"), [("fsaverage5", 10_242), ("fsaverage6", 40_962)])
def test_fsaverage_vertices(tmp_path, space, size):
    (number,) = [key for key, name in desikan_names().items() if name == "left supramarginal"]
    planted = np.flatnonzero(desikan_surface(LEFT) == number)
    output = run_files(tmp_path, hemispheres(space, size, planted))
    first = output.table("clusters").iloc[0]
    assert first["structure"] == LEFT and first["size"] == pytest.approx(len(planted), abs=3)
    assert red_across(output).max() < 0.3
    if space == "fsaverage5":
        assert first["region"] == "left supramarginal" and first["x"] < -30
    else:
        assert "Without a --mesh" in output.page.text


def test_cifti_with_cortex_and_voxels(tmp_path):
    affine = nib.affines.from_matvec(np.diag([-2.0, 2, 2]), [-6, -26, 0])
    brain = cifti2.BrainModelAxis.from_surface(np.arange(100, 32_492), 32_492, "CortexLeft")
    brain += cifti2.BrainModelAxis.from_surface(np.arange(32_000), 32_492, "CortexRight")
    brain += cifti2.BrainModelAxis.from_mask(np.ones((6, 6, 6), bool), "ThalamusLeft", affine)
    planted = np.zeros(len(brain))
    planted[:32_392] = np.linalg.norm(fslr(LEFT).points[100:] - [-55, -25, 0], axis=1) < 15
    planted[-216:] = -1

    def write(stem, ill, random):
        path = tmp_path / f"{stem}_space-fsLR_den-91k_alff.dscalar.nii"
        write_cifti(path, 3 + 0.2 * random.normal(size=len(brain)) + ill * planted, brain)

    output = run_files(tmp_path, write, n=20, tfce=True)
    cortex, deep = output.table("clusters").query("peak == 1 and size > 50").to_dict("records")
    assert cortex["structure"] == LEFT and "left superiortemporal" in cortex["covers"]
    assert (deep["structure"], deep["size_mm3"], deep["region"]) == (
        "THALAMUS_LEFT",
        216 * 8,
        "left thalamus",
    )
    assert deep["t"] < 0 < cortex["t"] and red_across(output).max() < 0.3


def test_the_users_own_mesh_and_surface_atlas(tmp_path):
    for side, structure in (("L", LEFT), ("R", RIGHT)):
        mesh = fsaverage5(structure)
        arrays = [(mesh.points.astype("f4"), "pointset"), (mesh.faces.astype("i4"), "triangle")]
        image = nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(*array) for array in arrays])
        nib.save(image, tmp_path / f"hemi-{side}_pial.surf.gii")
        names = {1: "back", 2: "front"}
        write_gifti(tmp_path / f"hemi-{side}_dseg.label.gii", 1 + (mesh.points[:, 1] > 0), names)
    write = hemispheres("own", 10_242, fsaverage5(LEFT).points[:, 1] > 45)
    with pytest.raises(UsageError, match="--mesh"):
        run_files(tmp_path, write, tfce=True)
    given = {"mesh": tmp_path / "hemi-R_pial.surf.gii", "label_atlas": tmp_path / "hemi-L_dseg.label.gii"}
    output = run_files(tmp_path, write, tfce=True, **given)
    assert output.table("clusters")["region"][0] == "L_front" and red_across(output).max() < 0.52


def test_connections(tmp_path):
    nodes = [f"{side}h_{region}" for side in "lr" for region in ("insula", "cuneus", "frontalpole")]

    def write(stem, ill, random):
        upper = np.triu(0.05 * random.normal(size=(6, 6)), 1)
        upper[1, 2] += 0.4 * ill
        table = pd.DataFrame(upper + upper.T + np.eye(6), nodes, nodes)
        table.to_csv(f"{stem}_atlas-A_relmat.tsv", sep="\t", index_label="Node")

    output = run_files(tmp_path, write)
    assert list(output.table("effects").query("p_fwe <= 0.05")["name"]) == ["lh_cuneus--lh_frontalpole"]
    assert red_across(output).max() < 0.55 and "wherematrix.svg" in output.figures


def test_the_pattern_does_not_show_age(tmp_path):
    """Ten regions fall with the outcome, twenty with age alone, and five with age while rising with it."""
    random, n = np.random.default_rng(0), 300
    age, x = random.normal(size=n), random.normal(size=(n, 100))
    ill = age + random.normal(size=n) > 0
    x[ill, :10] -= 0.8
    x[ill, 30:35] += 0.8
    x[:, 10:35] -= 1.5 * age[:, None]
    table = people(n).assign(group=np.where(ill, "patient", "control"), age=60 + 8 * age)
    (tmp_path / "in").mkdir()
    table.to_csv(tmp_path / "in/participants.tsv", sep="\t", index=False)
    pd.DataFrame(x, table["participant_id"]).add_prefix("roi").to_csv(tmp_path / "x.tsv", sep="\t")
    options = NOTHING_ELSE | {"table": tmp_path / "x.tsv", "outcome": "group", "nuisance": "age", "name": "x"}
    for _, pattern in (
        Output(run(tmp_path / "in", tmp_path / "out", **options)).table("pattern").iloc[:, 1:].items()
    ):
        assert (pattern[:10] < 0).all() and (pattern[30:35] > 0).all()
        assert pattern[10:30].abs().mean() < pattern[:10].abs().mean() / 5


def test_options_that_cannot_apply_are_refused(tmp_path):
    with pytest.raises(UsageError, match="--tfce needs voxels or vertices"):
        run_tables(tmp_path / "a", NOTHING_ELSE | {"tfce": True})
    far_away = nib.Nifti1Image(np.ones((4, 4, 4), np.int16), nib.affines.from_matvec(np.eye(3), [500, 0, 0]))
    nib.save(far_away, atlas := tmp_path / "far.nii.gz")
    with pytest.raises(DataError, match="covers none of the analysed voxels"):
        run_volumes(tmp_path / "b", NOTHING_ELSE | {"label_atlas": atlas})
    with pytest.raises(UsageError, match="--mesh is for surface maps"):
        run_volumes(tmp_path / "c", NOTHING_ELSE | {"mesh": atlas})
