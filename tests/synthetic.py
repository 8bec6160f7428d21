"""A small study of 3D images on disk, and running the app on it."""

import json
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

from pedecure.cli.main import main

SHAPE = (9, 10, 8)
AFFINE = np.array([[2.0, 0, 0, -8], [0, 2, 0, -10], [0, 0, 2, -6], [0, 0, 0, 1]])
SPACE = "MNI152NLin2009cAsym"
MODEL = ("--outcome", "group", "--nuisance", "age", "sex")
QUICK = ("--no-report", "--n-permutations", "0", "--n-bootstraps", "0")


def save(path, values, affine=AFFINE):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(values, affine, dtype=values.dtype), path)
    return path


def read_tsv(path):
    return pd.read_csv(path, sep="\t", keep_default_na=False, na_values="n/a")


def contents(folder):
    """Every visible file of a folder, by relative path."""
    paths = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    return {str(path): (folder / path).read_bytes() for path in paths if not path.parts[0].startswith(".")}


@dataclass
class Study:
    root: Path
    people: pd.DataFrame
    images: np.ndarray
    paths: list

    @property
    def dataset(self):
        return self.root / "derivatives" / "pipeline"

    @property
    def out(self):
        return self.root.parent / f"{self.root.name}-out"

    def arguments(self, *options, out=None, model=MODEL, quick=QUICK):
        return [str(part) for part in (self.dataset, out or self.out, "group", *model, *quick, *options)]

    def run(self, *options, **keywords):
        return main(self.arguments(*options, **keywords))

    def save_people(self):
        self.people.to_csv(self.root / "participants.tsv", sep="\t", index=False, na_rep="n/a")

    def scores(self, out=None, name="group"):
        return read_tsv((out or self.out) / f"phenotype/desc-{name}_scores.tsv")

    def map(self, ending="comp-PC1_desc-group_loadings", out=None):
        (path,) = (out or self.out).glob(f"tpl-*/anat/*_{ending}.nii.gz")
        return nib.load(path).get_fdata()

    def atlas(self, name=f"tpl-{SPACE}_atlas-boxes_dseg.nii.gz"):
        """Twelve boxes whose ids have gaps, with their names."""
        i, j, k = np.indices(SHAPE)
        labels = (3 * (1 + i // 3 + 3 * (j // 5) + 6 * (k // 4))).astype(np.int16)
        labels[0] = 0
        ids = np.unique(labels)[1:]
        path = save(self.root.parent / "atlas" / name, labels)
        table = pd.DataFrame({"index": ids, "name": [f"box{label}" for label in ids]})
        table[::-1].to_csv(path.parent / "atlas-boxes_dseg.tsv", sep="\t", index=False)
        return path


def make_study(root, n=36, seed=0, ending=f"_space-{SPACE}_label-GM_probseg.nii.gz", change=None):
    """Patients have less grey matter in one corner, and everyone loses it with age in an overlapping one."""
    random = np.random.default_rng(seed)
    age = random.normal(size=n)
    ill = (age + 2 * random.normal(size=n)).argsort().argsort() >= n // 2
    people = pd.DataFrame(
        {
            "participant_id": [f"sub-{number:02}" for number in range(1, n + 1)],
            "group": np.where(ill, "patient", "control"),
            "age": (60 + 10 * age).round(1),
            "sex": random.permutation(np.resize(["F", "M"], n)),
        }
    )
    images = 0.6 + 0.2 * np.cos(np.indices(SHAPE).sum(axis=0)) + 0.03 * random.normal(size=(n, *SHAPE))
    images[:, 1:5, :5, :4] -= 0.06 * ill[:, None, None, None]
    images[:, 3:7, :5, :4] -= 0.03 * age[:, None, None, None]
    images[:, 0] = 0
    images = images.astype(np.float32)
    images = images if change is None else change(images)
    study = Study(root, people, images, [])
    for name, image in zip(people["participant_id"], images, strict=True):
        study.paths.append(save(study.dataset / name / "anat" / f"{name}{ending}", image))
    description = {
        "Name": "x",
        "BIDSVersion": "1.9.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "x"}],
    }
    (study.dataset / "dataset_description.json").write_text(json.dumps(description))
    study.save_people()
    return study
