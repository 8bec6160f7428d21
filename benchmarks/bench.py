"""Timing whole processes and calls, and the inputs that the benchmarks share."""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import deflate
import nibabel as nib
import numpy as np
import pandas as pd
from nilearn.datasets import load_mni152_gm_template
from scipy.spatial import KDTree

PEDECURE = (sys.executable, "-m", "pedecure")
# What the baseline lacks in any case: tuning, held-out scores and the comparison of methods stay on.
CORE = ("--no-report", "--n-permutations", "0", "--n-bootstraps", "0")
REPEATS = int(os.environ.get("PEDECURE_BENCHMARK_REPEATS", 3))
FIRST_RELEASE = "47ec712"
# A child's peak memory starts from its parent's, so a small process stands between.
_STOPWATCH = """
import resource, subprocess, sys, time
started = time.perf_counter()
printed = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, check=True).stdout.split()
seconds, usage = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
# A script that prints one number and nothing else has skipped that many seconds of repeats.
print(seconds + (float(printed[0]) if len(printed) == 1 else 0), usage.ru_maxrss / 2**20)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float | None = None

    def __str__(self):
        time_taken = f"{self.seconds:.3g} s" if self.seconds >= 0.1 else f"{self.seconds * 1000:.3g} ms"
        return time_taken + (f", {self.gigabytes:.2f} GB" if self.gigabytes else "")


def process(*command, repeats=None):
    """The quickest of some runs of a command, so that the one that counts finds its files cached."""
    command = [sys.executable, "-c", _STOPWATCH, *map(str, command)]
    runs = [
        subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()
        for _ in range(repeats or REPEATS)
    ]
    return Cost(*min(tuple(map(float, run)) for run in runs))


def call(function, repeats=None):
    """The quickest of some calls. The first large allocation is slow, so one call alone would mislead."""
    times = []
    for _ in range(repeats or REPEATS):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return Cost(min(times))


def heading(title, *columns):
    columns = columns or ("Work", "Compared with", "pedecure", "Speed-up", "Target")
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)


def row(work, other_name, other, ours, target):
    ratio = other.seconds / ours.seconds
    print(
        f"| {work} | {other_name}: {other} | {ours} | {ratio:,.{0 if ratio > 30 else 2}f}× | {target} |",
        flush=True,
    )


def simulated(n, p, sites=0, dtype=np.float32):
    """Features, a numeric outcome that is confounded with age, and nuisance terms."""
    random = np.random.default_rng(0)
    nuisance = pd.DataFrame({"age": random.normal(60, 10, n).round(1), "sex": random.choice(["F", "M"], n)})
    if sites:
        nuisance["site"] = [f"s{site}" for site in random.integers(sites, size=n)]
    y = (nuisance["age"].to_numpy() - 60) / 10 + random.normal(size=n)
    effects = np.column_stack([y, nuisance["age"] / 10, random.normal(size=(n, 5))]).astype(dtype)
    patterns = (random.normal(size=(7, p)) * np.array([[0.05, 0.1, 0.4, 0.3, 0.2, 0.15, 0.1]]).T).astype(
        dtype
    )
    X = random.standard_normal((n, p), dtype=dtype)
    for start in range(0, n, 100):
        X[start : start + 100] += effects[start : start + 100] @ patterns
    return X, y, nuisance


def save_people(folder, y, nuisance):
    people = nuisance.assign(score=y).set_axis([f"sub-{index:05}" for index in range(len(y))])
    people.to_csv(folder / "participants.tsv", sep="\t", index_label="participant_id")
    description = {
        "Name": "x",
        "BIDSVersion": "1.9.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "x"}],
    }
    (folder / "dataset_description.json").write_text(json.dumps(description))
    return people.index


class Inputs:
    """Inputs are made once in ``folder``. The real ones come from ``PEDECURE_TEST_DATA``."""

    def __init__(self, folder):
        self.folder = folder
        self.real = Path(os.environ["PEDECURE_TEST_DATA"]).resolve() / "data"
        self.soop = self.real / "soop/derivatives/lesions"

    @property
    def out(self):
        """An empty output folder."""
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        return self.folder / "out"

    def group(self, dataset, *options, outcome="score", program=PEDECURE):
        model = ("--outcome", outcome, "--nuisance", "age", "sex")
        return process(*program, dataset, self.out, "group", *model, *options)

    def baseline(self, dataset, kind, overlay, jobs=1):
        return self._script("baseline.py", dataset, kind, overlay, self.folder / "weights.nii.gz", jobs)

    def tuned_script(self, dataset, mask):
        return self._script("tuned_script.py", dataset, mask, self.folder / "weights.nii.gz")

    def _script(self, name, dataset, *arguments):
        people, outcome = (self.real / "soop", "nihss") if dataset == self.soop else (dataset, "score")
        script = Path(__file__).with_name(name)
        return process(sys.executable, script, dataset, people / "participants.tsv", outcome, *arguments)

    @cached_property
    def first_release(self):
        """The command that runs version 0.1.0, from the project's git history.

        That version also needs the packages pybase64 and charset-normalizer.
        """
        if not (folder := self.folder / FIRST_RELEASE).exists():
            archive = self.folder / "release.zip"
            root = Path(__file__).parents[1]
            subprocess.run(
                ["git", "-C", root, "archive", "-o", archive, FIRST_RELEASE, "pedecure"], check=True
            )
            shutil.unpack_archive(archive, folder)
        return "env", f"PYTHONPATH={folder}", sys.executable, "-P", "-m", "pedecure"

    @cached_property
    def soop_mask(self):
        """The voxels that are lesioned in 5% of all SOOP's masks."""
        if not (path := self.folder / "soop_mask.nii.gz").exists():
            images = [nib.load(file) for file in sorted(self.soop.glob("sub-*/anat/*.nii.gz"))]
            counts = sum(np.asarray(image.dataobj, dtype=np.int16) for image in images)
            nib.save(nib.Nifti1Image((counts >= 0.05 * len(images)).astype(np.uint8), images[0].affine), path)
        return path

    def grey_matter(self, n, millimetres=2, voxels=None):
        """A dataset of float32 maps, with a mask and an atlas of 400 regions beside it."""
        folder = self.folder / f"grey-{n}-{millimetres}mm"
        found = folder / "maps", folder / "mask.nii.gz", folder / "atlas.nii.gz"
        if found[2].exists():
            return found
        found[0].mkdir(parents=True, exist_ok=True)
        template = load_mni152_gm_template(millimetres)
        grey, random = template.get_fdata(dtype=np.float32), np.random.default_rng(0)
        mask = grey >= (np.sort(grey, axis=None)[-voxels] if voxels else 0.2)
        support = mask if voxels else grey > 0.01
        _, y, nuisance = simulated(n, 1)
        patterns = random.standard_normal((7, support.sum()), dtype=np.float32) / 100
        for name, score, age in zip(save_people(found[0], y, nuisance), y, nuisance["age"], strict=True):
            effects = np.array([score / 3, age / 20, *random.normal(size=5)], dtype=np.float32)
            values = np.zeros_like(grey)
            values[support] = grey[support] * (
                0.9 + effects @ patterns + random.standard_normal(support.sum()) / 20
            )
            (found[0] / name / "anat").mkdir(parents=True, exist_ok=True)
            path = found[0] / name / "anat" / f"{name}_space-MNI152NLin2009aSym_label-GM_probseg.nii.gz"
            path.write_bytes(deflate.gzip_compress(nib.Nifti1Image(values, template.affine).to_bytes(), 1))
        places, labels = np.argwhere(mask), np.zeros(grey.shape, np.int16)
        labels[mask] = 1 + KDTree(places[random.choice(len(places), 400, replace=False)]).query(places)[1]
        nib.save(nib.Nifti1Image(mask.astype(np.uint8), template.affine), found[1])
        nib.save(nib.Nifti1Image(labels, template.affine), found[2])
        return found
