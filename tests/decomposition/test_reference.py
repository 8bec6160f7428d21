"""Agreement with the authors' R packages."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pedecure import PeDecURe, partial_correlations
from pedecure.baselines import ACPCA


@pytest.fixture(params=["binary", "single", "wide", "oasis"])
def example(request):
    if request.param == "oasis":
        folder = request.getfixturevalue("shared") / "data/oasis"
        features = pd.read_csv(folder / "thickness.tsv", sep="\t", index_col=0)
        people = pd.read_csv(folder / "participants.tsv", sep="\t", index_col=0).dropna(subset="group")
        people = people.loc[people.index.intersection(features.index)].rename(columns={"group": "outcome"})
    else:
        folder = Path(__file__).parents[1] / "reference" / request.param
        features = pd.read_csv(folder / "features.tsv", sep="\t", index_col=0)
        people = pd.read_csv(folder / "participants.tsv", sep="\t", index_col=0)
    expected = json.loads((folder / "expected.json").read_text())
    return features.loc[people.index], people["outcome"], people[expected["variables"][:-1]], expected


def assert_same_fit(model, example, expected):
    X, y, nuisance, everything = example
    sign = np.sign(model.components_[0] @ expected["pc1"])
    assert_allclose(sign * model.components_[0], expected["pc1"], atol=1e-8, rtol=0)
    assert_allclose(model.eigenvalues_[0], expected["eigenvalue"], rtol=1e-8)
    table = partial_correlations(sign * model.transform(X)[:, 0], y, nuisance)
    table = table.set_index("variable").loc[everything["variables"]]
    for kind in ("partial", "marginal"):
        assert_allclose(table[f"{kind}_r"], expected[f"{kind}_r"], atol=1e-8, rtol=0)
        assert_allclose(table[f"{kind}_p"], expected[f"{kind}_p"], rtol=1e-8)


def test_fixed_penalties(example):
    X, y, nuisance, expected = example
    for fit in expected["fixed"]:
        assert_same_fit(PeDecURe(penalty=fit["lambda"]).fit(X, y, nuisance), example, fit)


def test_published_tuning(example):
    X, y, nuisance, expected = example
    model = PeDecURe(penalty="published").fit(X, y, nuisance)
    assert_allclose(model.tuning_path_["criterion"], expected["criterion_on_grid"], atol=1e-8, rtol=0)
    assert model.penalty_ == pytest.approx(expected["tuned"]["lambda"], abs=1e-8)
    assert_same_fit(model, example, expected["tuned"])


def test_acpca(example):
    X, _, nuisance, expected = example
    for fit in expected["acpca"]["fixed"]:
        found = ACPCA(penalty=fit["lambda"]).fit(X, nuisance=nuisance).components_
        signs = np.sign(np.sum(found * fit["components"], axis=1, keepdims=True))
        assert_allclose(signs * found, fit["components"], atol=1e-8, rtol=0)
    assert ACPCA().fit(X, nuisance=nuisance).penalty_ == pytest.approx(expected["acpca"]["tuned_lambda"])
