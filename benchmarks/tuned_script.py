"""A script, tuned with joblib, that gives what pedecure's default run gives.

    python benchmarks/tuned_script.py DATASET PARTICIPANTS_TSV OUTCOME MASK OUTPUT

It masks the images, regresses out age and sex, cross-validates ridge on a precomputed kernel, permutes that,
and tests each voxel with nilearn's `permuted_ols`. It makes only a few permutations of each kind, and prints
the seconds that the rest of the 1000 would add.
"""

import sys
import time

import numpy as np
import pandas as pd
from bids import BIDSLayout
from joblib import Parallel, cpu_count, delayed
from nilearn.maskers import NiftiMasker
from nilearn.mass_univariate import permuted_ols
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, KFold, permutation_test_score

PERMUTATIONS, FEW_REFITS, FEW_MAPS = 1000, 3, 20


def transform_each(masker, paths):
    return np.vstack([masker.transform(path) for path in paths]).astype(np.float32)


def seconds(function, *arguments, **options):
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


def main(dataset, participants, outcome, mask, output):
    layout, jobs = BIDSLayout(dataset, validate=False, is_derivative=True), cpu_count()
    files = {f"sub-{file.entities['subject']}": file.path for file in layout.get(extension=".nii.gz")}
    people = pd.read_csv(participants, sep="\t", index_col="participant_id").dropna(
        subset=[outcome, "age", "sex"]
    )
    people = people[people.index.isin(files)]
    masker = NiftiMasker(mask, standardize=None, reports=False).fit()
    parts = np.array_split([files[name] for name in people.index], jobs)
    X = np.vstack(Parallel(jobs)(delayed(transform_each)(masker, part.tolist()) for part in parts))

    age = people["age"].astype(str).str.rstrip("+").astype(float)
    confounds, y = np.column_stack([age, people["sex"] == "M"]), people[outcome].to_numpy(float)
    basis = np.linalg.qr(np.column_stack([np.ones(len(y)), confounds]))[0].astype(np.float32)
    left, y_left = X - basis @ (basis.T @ X), y - basis @ (basis.T @ y)
    kernel = (left @ left.T).astype(float)

    # As a user would: α is tuned once, and only the ten folds are repeated for each permutation.
    folds, alphas = (
        KFold(10, shuffle=True, random_state=0),
        kernel.diagonal().mean() * np.logspace(-1.5, 2, 8),
    )
    search = GridSearchCV(KernelRidge(kernel="precomputed"), {"alpha": alphas}, cv=folds, n_jobs=jobs)
    ridge = search.fit(kernel, y_left).best_estimator_
    masker.inverse_transform(ridge.dual_coef_.astype(np.float32) @ left).to_filename(output)
    del left

    def refits(count):
        return seconds(
            permutation_test_score, ridge, kernel, y_left, cv=folds, n_permutations=count, n_jobs=jobs
        )

    def maps(count):
        options = {"n_perm": count, "n_jobs": jobs, "random_state": 0, "verbose": 0}
        return seconds(permuted_ols, y[:, None], X, confounds, **options)

    # Two sizes of each give the cost of one more permutation. The smaller run is then taken off again.
    more = 0
    for test, few in ((refits, FEW_REFITS * jobs), (maps, FEW_MAPS * jobs)):
        small, large = test(jobs), test(jobs + few)
        more += (large - small) / few * (PERMUTATIONS - jobs - few) - small
    print(more)


if __name__ == "__main__":
    main(*sys.argv[1:])
