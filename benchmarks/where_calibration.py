"""How often the feature-wise tests find a place when there is none, and when there is. Prints Markdown.

    PEDECURE_TEST_DATA=DIR python -m benchmarks.where_calibration [--datasets 1000] [SCENARIO ...]

Beside each rate is that of the usual method: the maximum of the ordinary t over permutations.
"""

import argparse
import os
from functools import cache, partial
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.ndimage import gaussian_filter1d

from pedecure.decomposition.design import Design
from pedecure.decomposition.matrix import MemoryMatrix
from pedecure.decomposition.terms import as_terms
from pedecure.evaluation.featurewise.effects import feature_effects
from pedecure.evaluation.featurewise.enhancement import Enhancement
from pedecure.evaluation.plan import Plan
from pedecure.resources import in_threads

PEOPLE, FEATURES, PERMUTATIONS, PLANTED = 200, 100, 99, 10


def simulated(name, random):
    """Features, outcome, nuisance terms and groups. Age drives the features and the outcome alike."""
    n, p = PEOPLE, 1000 if "1000" in name else FEATURES
    age, luck, sex = random.normal(size=n), random.normal(size=n), random.choice([-1, 1], n)
    site, loadings = random.integers(0, 4, n), random.normal(size=(6, p))
    x = random.normal(size=(n, p)) + 0.5 * np.column_stack([age, random.normal(size=(n, 4))]) @ loadings[1:]
    nuisance, groups = {"age": age, "sex": pd.Categorical(sex)}, None

    hidden = {
        "curved age": 0.7 * (age**2 - 1),
        "age by sex": 0.7 * age * sex,
        "age by site": age * np.linspace(-1, 1, 4)[site],
        "logarithm": np.exp(volume := random.normal(size=n)),
    }.get(name, np.zeros(n))
    x += 0.3 * np.outer(hidden, loadings[0])
    y = 1.0 * (age + hidden + luck > 0)

    if name == "age by site":
        nuisance["site"] = pd.Categorical(site)
    elif name == "logarithm":
        y, nuisance["log volume"] = hidden + luck, volume
    elif "noisy" in name:
        y = 1.0 * (np.arange(n) < 30)
        x *= 1 + y[:, None]
        if "three" in name:
            y = pd.Categorical(np.where(y, 2, luck > 0))
        if "TFCE" in name:
            x = gaussian_filter1d(x, 2, axis=1)
    elif name in ("spreads grow with age", "planted, skewed outcome"):
        y = np.exp(luck + age * name.startswith("spreads"))
        x *= np.exp(0.3 * age * name.startswith("spreads"))[:, None]
    elif name in ("families", "before and after"):
        groups = np.arange(n) // (4 if name == "families" else 2)
        x += 2 * random.normal(size=(n, p))[groups]
        y = luck[groups] if name == "families" else np.arange(n) % 2.0
    elif name == "planted, normal outcome":
        y = luck
    if name.startswith("planted"):
        x[:, :PLANTED] += 0.4 * (y / y.std())[:, None]
    return x, y, nuisance, groups


@cache
def soop():
    """Every fourth voxel along each axis, where at least five people have a lesion."""
    root = Path(os.environ["PEDECURE_TEST_DATA"]) / "data/soop"
    people = pd.read_csv(root / "participants.tsv", sep="\t").dropna(subset=["nihss", "age", "sex"])
    rows, sizes, kept = [], [], []
    for index, who in people["participant_id"].items():
        for path in root.glob(f"derivatives/lesions/{who}/anat/*.nii.gz"):
            lesion = np.asarray(nib.load(path).dataobj) > 0
            rows.append(lesion[::4, ::4, ::4].ravel())
            sizes.append(lesion.sum())
            kept.append(index)
    x, people = np.array(rows, dtype=np.uint8), people.loc[kept]
    age = people["age"].str.rstrip("+").astype(float)
    nuisance = {"age": age, "sex": people["sex"], "size": np.array(sizes, dtype=float)}
    return np.ascontiguousarray(x[:, x.sum(axis=0) >= 5]), nuisance, people["nihss"].to_numpy(float)


@cache
def sparse_soop():
    x = sparse.csc_array(soop()[0], dtype=np.float32)
    return x, x.sum(axis=0)


def lesions(name, random):
    x, nuisance, nihss = soop()
    size = nuisance["size"] / nuisance["size"].std()
    if name == "SOOP, size plus noise":
        y = size + random.normal(size=len(x))
    elif name == "SOOP, counts that grow with size":
        y = 1.0 * random.poisson(2 + 5 * size)
    else:
        y = np.empty(len(x))
        for alike in np.array_split(np.argsort(size), len(x) // 20):
            y[alike] = random.permutation(nihss[alike])
    return x, y, nuisance, None


SCENARIOS = {
    **dict.fromkeys(
        [
            "straight age",
            "curved age",
            "age by sex",
            "age by site",
            "logarithm",
            "small noisy group",
            "small noisy group, 1000 features",
            "small noisy group of three",
            "small noisy group, TFCE",
            "spreads grow with age",
            "families",
            "before and after",
            "planted, two groups",
            "planted, normal outcome",
            "planted, skewed outcome",
        ],
        simulated,
    ),
    **dict.fromkeys(
        [
            "SOOP, size plus noise",
            "SOOP, counts that grow with size",
            "SOOP, NIHSS shuffled among like sizes",
        ],
        lesions,
    ),
}


def usual_method(x, plan, random):
    """Which features survive permuting the ordinary statistic, with the same nuisance basis."""
    basis = plan.design.basis.columns.astype(np.float32)
    x, squares = sparse_soop() if x.dtype == np.uint8 else (x, np.square(x).sum(axis=0))
    lengths = squares - np.square(basis.T @ x).sum(axis=0)
    outcome = plan.design.basis.residuals(plan.design.columns[: plan.design.k])
    versions = np.stack([outcome, *(random.permutation(outcome, axis=1) for _ in range(PERMUTATIONS))])
    versions = np.linalg.qr(plan.design.basis.residuals(versions).mT)[0].mT.astype(np.float32)
    products = (versions.reshape(-1, len(basis)) @ x).reshape(*versions.shape[:2], -1)
    explained = np.square(products).sum(axis=1) / lengths
    return explained[0] > np.sort(explained[1:].max(axis=1))[-(PERMUTATIONS + 1) // 20]


def one_dataset(name, seed):
    random = np.random.default_rng([seed, *name.encode()])
    x, y, nuisance, groups = SCENARIOS[name](name, random)
    plan = Plan.make(Design(as_terms(y, "y"), as_terms(nuisance, "")), groups=groups, seed=seed)
    in_a_row = sparse.csr_array(sparse.eye(FEATURES, k=1) + sparse.eye(FEATURES, k=-1))
    enhancement = Enhancement(in_a_row, 0.5) if "TFCE" in name else None
    effects = feature_effects(MemoryMatrix(x), plan, PERMUTATIONS, enhancement)
    found = effects.surviving, effects.p_fdr <= 0.05, usual_method(x, plan, random)
    return [mask[:PLANTED].mean() if name.startswith("planted") else mask.any() for mask in found]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=[""], help="the beginnings of their names")
    parser.add_argument("--datasets", type=int, default=1000)
    options = parser.parse_args()
    print("| Scenario | `p_fwe` | `p_fdr` | Permuted t |\n|---|---|---|---|")
    for name in SCENARIOS:
        if name.startswith(tuple(options.scenarios)):
            first = one_dataset(name, 0)  # on its own, as it may read the study
            rest = in_threads(partial(one_dataset, name), range(1, options.datasets))
            rates = np.mean([first, *rest], axis=0)
            print(f"| {name} | {' | '.join(f'{rate:.3f}' for rate in rates)} |", flush=True)


if __name__ == "__main__":
    main()
