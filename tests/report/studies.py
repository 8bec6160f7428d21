"""Small studies run through the whole app, and their reports taken apart."""

from dataclasses import dataclass
from html.parser import HTMLParser
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

from pedecure.cli.api import run

QUICK = {"n_permutations": 19, "n_bootstraps": 4, "folds": 4, "name": "x"}
SPOT_MM = (-12, 6, 9)


class Page(HTMLParser):
    """The visible ``text``, every tag with its attributes, and each table's rows."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.rows, self._pieces = [], [], []
        self._in_cell = False
        self.feed(html)
        self.text = " ".join("".join(self._pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self._in_cell = tag in ("td", "th")
        if tag == "tr":
            self.rows.append([])
        elif self._in_cell:
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        self._in_cell = False

    def handle_data(self, data):
        self._pieces.append(data)
        if self._in_cell:
            self.rows[-1][-1] += data


@dataclass
class Output:
    folder: Path

    @property
    def html(self):
        return self.folder / "desc-x_report.html"

    @property
    def page(self):
        return Page(self.html.read_text(encoding="utf-8"))

    @property
    def methods(self):
        return (self.folder / "logs/desc-x_methods.md").read_text(encoding="utf-8")

    @property
    def figures(self):
        return {path.name.removeprefix("desc-x_"): path for path in self.folder.glob("figures/*")}

    def table(self, suffix):
        return pd.read_csv(self.folder / f"desc-x_{suffix}.tsv", sep="\t")


def people(n, sites=3):
    random = np.random.default_rng(0)
    index = np.arange(n)
    return pd.DataFrame(
        {
            "participant_id": [f"sub-{i:05}" for i in index],
            "group": np.array(["control", "patient"])[index % 2],
            "stage": random.choice(["early", "late", "well"], n),
            "score": (index % 2 + random.normal(size=n)).round(2),
            "age": random.normal(60, 8, n).round(1),
            "sex": random.choice(["F", "M"], n),
            "site": [f"S{i // 2 % sites}" for i in index],
            "family": [f"F{i // 4}" for i in index],
        }
    )


def write_tables(root, n=80, *, sites=3, effect=1.5, names=None, rename=None):
    """Patients are higher in the first three features, and age raises all. Returns the options to run it."""
    names, table = names or [f"region{i}" for i in range(12)], people(n, sites)
    values = np.random.default_rng(1).normal(size=(n, len(names))) + table[["age"]].to_numpy() / 16
    values[1::2, :3] += effect
    (root / "in").mkdir(parents=True)
    features = pd.DataFrame(values.round(4), table["participant_id"], names)
    features.to_csv(root / "in/features.tsv", sep="\t")
    (rename(table) if rename else table).to_csv(root / "in/participants.tsv", sep="\t", index=False)
    return QUICK | {"table": root / "in/features.tsv", "outcome": "group", "nuisance": ["age", "sex"]}


def run_tables(root, options=None, **study):
    options = write_tables(root, **study) | (options or {})
    if method := options.get("method"):
        options |= {"n_permutations": None, "n_bootstraps": 4 if method == "pls" else None}
    return Output(run(root / "in", root / "out", **options))


def run_volumes(root, options=None, *, space="MNI", lesions=False, n=40):
    """Patients are higher around SPOT_MM, which is on the left. The files run from right to left."""
    affine = nib.affines.from_matvec(np.diag([-3.0, 3, 3]), [21, -24, -15])
    places = nib.affines.apply_affine(affine, np.moveaxis(np.indices((15, 16, 14)), 0, -1))
    spot, random = np.exp(-np.square(places - SPOT_MM).sum(axis=-1) / 30), np.random.default_rng(2)
    for i, who in enumerate(people(n)["participant_id"]):
        image = (10 + random.normal(size=spot.shape) + 8 * (i % 2) * spot).astype(np.float32)
        ending = "label-L_mask" if lesions else "cbf"
        path = root / f"in/{who}/anat/{who}_space-{space}_{ending}.nii.gz"
        path.parent.mkdir(parents=True)
        nib.save(nib.Nifti1Image((image > 12).astype(np.uint8) if lesions else image, affine), path)
    people(n).to_csv(root / "in/participants.tsv", sep="\t", index=False)
    options = QUICK | {"outcome": "group", "nuisance": "age"} | (options or {})
    return Output(run(root / "in", root / "out", **options))
