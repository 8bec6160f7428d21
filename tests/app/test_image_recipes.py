"""Every command in docs/image-recipes.md finds a planted effect in files laid out as it says."""

import re
import shlex
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from nibabel import cifti2

from pedecure.cli.main import main
from tests.features import studies
from tests.features.studies import REGIONS, SHAPE, write_volume
from tests.synthetic import QUICK, read_tsv

PAGE = (Path(__file__).parents[2] / "docs/image-recipes.md").read_text()
N = 20
PEOPLE = [f"sub-{i:02d}" for i in range(N)]


def made(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_participant(study, who, row):
    for side, half in zip("lr", np.split(row, 2), strict=True):
        for name in ("thickness", "thickness.fwhm10"):
            studies.write_overlay(made(study / f"freesurfer/{who}/surf/{side}h.{name}.fsaverage.mgh"), half)
    parcels, matrix = studies.parcels(range(4)), studies.square(row[:6])
    scalars = cifti2.Cifti2Image(row[None, :4], (cifti2.ScalarAxis(["thickness"]), parcels))
    nib.save(scalars, made(study / f"hcp/{who}/thickness.pscalar.nii"))
    nib.save(cifti2.Cifti2Image(matrix, (parcels, parcels)), study / f"hcp/{who}/rest.pconn.nii")
    np.savetxt(made(study / f"mrtrix/{who}/connectome.csv"), np.triu(matrix), delimiter=",")
    np.save(made(study / f"matrices/{who}.npy"), matrix)
    studies.write_afni(made(study / f"afni/{who}/beta+tlrc.HEAD"), 64 * row.reshape(SHAPE), 1 / 64)
    write_volume(made(study / f"derivatives/vbm/{who}/{who}_gm.nii.gz"), row.reshape(SHAPE))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root, values = tmp_path_factory.mktemp("recipes"), studies.planted(N, 24).astype(np.float32)
    for who, row in zip(PEOPLE, values, strict=True):
        write_participant(root / "study", who, row)
    studies.write_phenotypes(root / "study", PEOPLE)

    for side, half in zip("lr", np.hsplit(values[::-1], 2), strict=True):
        write_volume(root / f"{side}h.thickness.mgh", half.T[:, None, None])
        atlas = made(root / f"study/freesurfer/fsaverage/label/{side}h.aparc.annot")
        studies.write_annotation(atlas, np.repeat(range(4), 3), REGIONS)
    (root / "study.fsgd").write_text(
        "GroupDescriptorFile 1\n" + "".join(f"Input {p} A\n" for p in PEOPLE[::-1])
    )
    (root / "ids.txt").write_text("".join(f"FA/{who}_FA\n" for who in PEOPLE))
    for stack, mask in (("all_FA_skeletonised", "mean_FA_skeleton_mask"), ("GM_mod_merg_s3", "GM_mask")):
        write_volume(made(root / f"stats/{stack}.nii.gz"), values.T.reshape(*SHAPE, N))
        write_volume(root / f"stats/{mask}.nii.gz", (studies.VOLUME_LABELS < 9).astype(np.uint8))

    (root / "fs_default.txt").write_text(
        "".join(f"{i} R.{i} {name} 1 2 3 255\n" for i, name in enumerate(REGIONS, 1))
    )
    studies.soft_atlas(root).rename(root / "HarvardOxford-cort-prob-2mm.nii.gz")
    labels = "".join(f'<label index="{i}">{name}</label>' for i, name in enumerate(REGIONS))
    xml = f"<atlas><header><type>Probabilistic</type></header><data>{labels}</data></atlas>"
    (root / "HarvardOxford-Cortical.xml").write_text(xml)
    studies.coordinates(root)
    write_volume(root / "new.nii.gz", values[3].reshape(SHAPE))
    return root


@pytest.mark.parametrize(
    "command", re.findall(r"^    pedecure (.*)", PAGE, re.M), ids=lambda text: text[-40:]
)
def test_a_command(folder, tmp_path, monkeypatch, command):
    monkeypatch.chdir(folder)
    dataset, _, *options = shlex.split(command)
    assert main([dataset, str(tmp_path / "out"), *options, *QUICK]) == 0
    scores = read_tsv(tmp_path / "out/phenotype/desc-group_scores.tsv")
    assert list(scores["participant_id"]) == PEOPLE
    assert np.corrcoef(scores["PC1_heldout"], np.arange(N) % 2)[0, 1] > 0.7


def test_the_masker(folder, monkeypatch):
    monkeypatch.chdir(folder)
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.S)[1], names)
    expected = read_tsv("out/phenotype/desc-group_scores.tsv")["PC1_insample"][3]
    assert np.asarray(names["scores"])[0, 0] == pytest.approx(expected, abs=1e-4)
