"""The feature-wise tests against nilearn's permuted_ols, on one core each. Prints a Markdown table.

    python -m benchmarks.where_speed

nilearn's time for 1000 permutations is extrapolated from two shorter runs, as it would take many minutes.
"""

import time
import warnings
from functools import partial

import nibabel as nib
import numpy as np
from nilearn.maskers import NiftiMasker
from nilearn.mass_univariate import permuted_ols
from scipy.ndimage import gaussian_filter

from pedecure.anatomy.places import Part, Places
from pedecure.decomposition.design import Design
from pedecure.decomposition.matrix import MemoryMatrix
from pedecure.decomposition.terms import as_terms
from pedecure.evaluation.featurewise.effects import feature_effects
from pedecure.evaluation.featurewise.enhancement import Enhancement
from pedecure.evaluation.plan import Plan
from pedecure.features.volumes.files import Grid
from pedecure.resources import limited_threads

PEOPLE, VOXELS, PERMUTATIONS = 400, 100_000, 1000
SHAPE = (60, 72, 60)


def cpu_seconds(function):
    started = time.process_time()
    function()
    return time.process_time() - started


def extrapolated(function, few, more):
    """The time for all permutations, counting what does not grow with them only once."""
    function(n_perm=1)
    short, long = (cpu_seconds(partial(function, n_perm=count)) for count in (few, more))
    return short + (long - short) / (more - few) * (PERMUTATIONS - few)


def main():
    random = np.random.default_rng(0)
    radii = np.square((np.indices(SHAPE).T + 0.5) / SHAPE - 0.5).sum(axis=-1).T
    inside = (radii.ravel().argsort().argsort() < VOXELS).reshape(SHAPE)
    x = np.stack([gaussian_filter(random.standard_normal(SHAPE, "f4"), 1.5)[inside] for _ in range(PEOPLE)])
    y, age, sex = random.normal(size=PEOPLE), random.normal(size=PEOPLE), random.choice(["F", "M"], PEOPLE)
    plan = Plan.make(Design(as_terms(y, "y"), as_terms({"age": age, "sex": sex}, "")))

    def ours(count, enhanced):
        places = Places([Part(None, np.flatnonzero(inside), Grid(SHAPE, np.eye(4)))])
        enhancement = Enhancement(places.neighbours(np.arange(VOXELS)), 0.5) if enhanced else None
        feature_effects(MemoryMatrix(x), plan, count, enhancement)

    masker = NiftiMasker(nib.Nifti1Image(inside.astype(np.uint8), np.eye(4))).fit()
    theirs = partial(permuted_ols, y[:, None], x, np.column_stack([age, sex == "M"]), random_state=0)
    rows = [
        ("Maximum statistic", False, partial(extrapolated, theirs, 10, 110)),
        ("With TFCE", True, partial(extrapolated, partial(theirs, masker=masker, tfce=True), 3, 28)),
    ]
    print("| Test | pedecure | permuted_ols | Ratio |\n|---|---|---|---|")
    with limited_threads(1), warnings.catch_warnings(action="ignore"):
        for name, enhanced, baseline in rows:
            ours(2, enhanced)
            own, other = cpu_seconds(partial(ours, PERMUTATIONS, enhanced)), baseline()
            print(f"| {name} | {own:.1f} s | {other:.0f} s | {other / own:.0f}× |", flush=True)


if __name__ == "__main__":
    main()
