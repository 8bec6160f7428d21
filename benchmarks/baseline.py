"""The script that a careful user would write instead: pybids, a nilearn masker and scikit-learn's PLS.

    python benchmarks/baseline.py DATASET PARTICIPANTS_TSV OUTCOME {mask,atlas} FILE OUTPUT [JOBS]

It neither tunes nor validates. With JOBS it reads the images in that many joblib processes.
"""

import sys

import numpy as np
import pandas as pd
from bids import BIDSLayout
from joblib import Parallel, delayed
from nilearn.maskers import NiftiLabelsMasker, NiftiMasker
from sklearn.cross_decomposition import PLSRegression


def transform_each(masker, paths):
    return np.vstack([masker.transform(path) for path in paths])


def main(dataset, participants, outcome, kind, overlay, output, jobs="1"):
    layout = BIDSLayout(dataset, validate=False, is_derivative=True)
    files = {f"sub-{file.entities['subject']}": file.path for file in layout.get(extension=".nii.gz")}
    people = pd.read_csv(participants, sep="\t", index_col="participant_id").dropna(
        subset=[outcome, "age", "sex"]
    )
    people = people[people.index.isin(files)]
    paths = [files[name] for name in people.index]
    masker = (NiftiMasker if kind == "mask" else NiftiLabelsMasker)(
        overlay, standardize=None, reports=False
    ).fit()
    parts = np.array_split(paths, int(jobs))
    X = np.vstack(Parallel(int(jobs))(delayed(transform_each)(masker, part.tolist()) for part in parts))
    model = PLSRegression(3).fit(X, people[outcome])
    masker.inverse_transform(model.x_weights_.T).to_filename(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
