"""Held-out scores see nothing of their own participants, and `cv` tuning removes what it claims to."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.model_selection import PredefinedSplit

from pedecure import PeDecURe, partial_correlations
from pedecure.decomposition.design import Design
from pedecure.decomposition.matrix import MemoryMatrix
from pedecure.decomposition.methods import Pedecure, Pls
from pedecure.decomposition.terms import as_terms
from pedecure.evaluation.heldout import validate
from pedecure.evaluation.plan import Plan
from tests import oracle


def validated(X, y, nuisance, count=1, folds=None, method=None):
    design = Design(as_terms(y, "y"), as_terms(nuisance, "a"))
    plan = Plan.make(design) if folds is None else Plan(design, folds)
    return validate(method or Pedecure(), plan.reduce(MemoryMatrix(X), False, count), plan, count)


def within_three_standard_errors_of_zero(values):
    values = np.array(values)
    return (np.abs(values.mean(axis=0)) < 3 * values.std(axis=0, ddof=1) / np.sqrt(len(values))).all()


@pytest.mark.parametrize("p", [15, 150])
def test_they_equal_refitting_and_retuning_without_each_fold(p):
    X, y, nuisance = oracle.problem(0, 70, p)
    found = validated(X, y, nuisance)
    folds = found.tested.argmax(axis=0)
    for fold in range(10):
        train = folds != fold
        model = PeDecURe(1, penalty="cv", cv=PredefinedSplit(folds[train])).fit(
            X[train], y[train], nuisance[train]
        )
        assert_allclose(found.held_out[~train], model.transform(X[~train]), atol=1e-8)


@pytest.mark.parametrize("method", [Pedecure(), Pedecure("published"), Pls()])
def test_a_left_out_outcome_does_not_reach_its_own_score(method):
    X, y, nuisance = oracle.problem(1, 60, 200, classes=0)
    folds = np.arange(60) % 10
    changed = y.where(folds != 3, -5 * y)
    before, after = (
        validated(X, values, nuisance, 3, folds, method).held_out[:, 0] for values in (y, changed)
    )
    assert_allclose(after[folds == 3], before[folds == 3], atol=1e-9)
    assert np.abs(after - before)[folds != 3].max() > 0.1


def test_on_pure_noise_they_centre_on_zero_while_training_scores_do_not():
    held_out, in_sample = [], []
    for seed in range(200):
        random = np.random.default_rng(seed)
        y, nuisance = random.permutation(np.arange(60) % 2), random.normal(size=(60, 2))
        found = validated(random.normal(size=(60, 300)), y, nuisance, 2)
        held_out.append(partial_correlations(found.held_out, y, nuisance)["partial_r"])
        in_sample.append(partial_correlations(found.in_sample, y, nuisance)["partial_r"][0])
    assert within_three_standard_errors_of_zero(held_out)
    assert np.mean(in_sample) > 0.8


def test_aligning_several_outcome_components_creates_no_association():
    found = []
    for seed in range(300):
        random = np.random.default_rng(seed)
        y, nuisance = random.normal(size=(60, 2)), random.normal(size=60)
        scores = validated(random.normal(size=(60, 120)), y, nuisance, 2, method=Pedecure(1.0)).held_out
        found.append(partial_correlations(scores, y, nuisance)["partial_r"])
    assert within_three_standard_errors_of_zero(found)


def test_one_true_outcome_lends_no_association_to_the_others():
    found = []
    for seed in range(300):
        random = np.random.default_rng(seed)
        y, X, nuisance = random.normal(size=(80, 4)), random.normal(size=(80, 120)), random.normal(size=80)
        X[:, 0] += 4 * y[:, 3]
        scores = validated(X, y, nuisance, 4, method=Pedecure(1.0)).held_out
        found.append(partial_correlations(scores[:, 1], y, nuisance)["partial_r"][0])
    assert within_three_standard_errors_of_zero(found)


@pytest.mark.parametrize("seed", range(4))
def test_equally_strong_outcome_components_are_aligned_with_their_twins(seed):
    random = np.random.default_rng(seed)
    y, X = random.normal(size=(120, 2)), random.normal(size=(120, 150))
    X[:, :2] += 3 * y
    found = validated(X, y, random.normal(size=120), 2)
    assert np.corrcoef(found.held_out.T, found.in_sample.T).diagonal(2).min() > 0.95


def test_cv_leaves_under_a_fifth_of_the_published_tunings_leakage():
    leakage = {"cv": [], "published": []}
    for seed in range(30):
        random = np.random.default_rng(seed)
        first, second = np.linalg.qr(random.normal(size=(5000, 2)))[0].T
        patterns = 4 * np.array([first, 0.5 * first + np.sqrt(0.75) * second])
        age = random.normal(size=20_200)
        y = age + random.normal(size=20_200) > 0
        effects = np.column_stack([age, y])
        X = effects[:200] @ patterns + random.normal(size=(200, 5000))
        for penalty, found in leakage.items():
            (weights,) = PeDecURe(1, penalty=penalty).fit(X, y[:200], age[:200]).components_
            scores = effects[200:] @ (patterns @ weights) + random.normal(
                size=20_000
            )  # unit weights on unit noise
            found.append(partial_correlations(scores, y[200:], age[200:])["partial_r"][1])
    assert np.mean(leakage["published"]) > 0.4
    assert abs(np.mean(leakage["cv"])) < np.mean(leakage["published"]) / 5


def oasis(shared):
    people = pd.read_csv(shared / "data/oasis/participants.tsv", sep="\t", index_col=0).dropna(subset="group")
    X = pd.read_csv(shared / "data/oasis/thickness.tsv", sep="\t", index_col=0).reindex(people.index).dropna()
    people = people.loc[X.index]
    return (
        X.to_numpy(),
        people["group"].eq("dementia").to_numpy(),
        np.column_stack([people["age"], people["sex"] == "M"]),
    )


def abide(shared):
    folder = shared / "data/abide"
    X = pd.concat([pd.read_csv(path, sep="\t", index_col=0) for path in sorted(folder.glob("?h.*"))], axis=1)
    X = X.filter(regex="^[lr]h_(?!MeanThickness)")
    X = X[(X > 0).all(axis=1)]
    people = pd.read_csv(folder / "Phenotypic_V1_0b_preprocessed1.csv", index_col="FILE_ID").loc[X.index]
    return X.to_numpy(), people["DX_GROUP"].eq(1).to_numpy(), people[["AGE_AT_SCAN", "SEX"]].to_numpy(float)


def test_on_oasis_each_component_resembles_its_in_sample_twin(shared):
    X, y, nuisance = oasis(shared)
    for values in (X, X / X.std(axis=0)):
        found = validated(values, y, nuisance, 3)
        assert np.corrcoef(found.held_out.T, found.in_sample.T).diagonal(3).min() > 0.8


@pytest.mark.parametrize(
    ("load", "sizes", "expected"), [(oasis, (100, 80), (0.156, 0.049)), (abide, (200, 500), (0.131, -0.009))]
)
def test_leakage_after_biased_training_on_real_data(shared, load, sizes, expected):
    X, y, nuisance = load(shared)
    leaning = ((nuisance - nuisance.mean(axis=0)) / nuisance.std(axis=0)).sum(axis=1)
    weights = expit(2 * (2 * y - 1) * leaning / leaning.std())
    found = []
    for seed in range(150):
        random = np.random.default_rng(seed)
        test, rest = np.split(random.permutation(len(X)), [sizes[1]])
        train = random.choice(rest, sizes[0], replace=False, p=weights[rest] / weights[rest].sum())
        models = [
            PeDecURe(1, penalty=penalty).fit(X[train], y[train], nuisance[train])
            for penalty in (np.inf, "cv")
        ]
        scores = np.hstack([model.transform(X[test]) for model in models])
        found.append(partial_correlations(scores, y[test], nuisance[test])["partial_r"][[1, 4]])
    assert_allclose(np.mean(found, axis=0), expected, atol=0.05)


@pytest.mark.parametrize("twin", [lambda age, noise: age**2, lambda age, noise: age + noise])
def test_terms_that_predict_each_other_cannot_hide_their_leakage(twin):
    random = np.random.default_rng(0)
    age = random.normal(65, 8, 2200)
    y = age + random.normal(0, 8, 2200) > 65
    patterns = np.linalg.qr(random.normal(size=(1000, 2)))[0].T
    X = np.column_stack([age / 2 + 2 * y, 3 * y]) @ patterns + random.normal(size=(2200, 1000))
    nuisance = pd.DataFrame({"age": age, "twin": twin(age, random.normal(0, 0.5, 2200))})
    found = {}
    for penalty in (0, "cv"):
        scores = PeDecURe(1, penalty=penalty).fit(X[:200], y[:200], nuisance[:200]).transform(X[200:])[:, 0]
        table = partial_correlations(scores, y[200:], nuisance[200:]).set_index("variable")["partial_r"]
        terms = [1.0 * y[200:, None], nuisance[200:].to_numpy()]
        assert table["all nuisance"] == pytest.approx(oracle.partial(scores, terms, 1), abs=1e-8)
        found[penalty] = table
    assert found[0]["all nuisance"] > 0.6 and found[0][["age", "twin"]].abs().max() < 0.3
    assert found["cv"]["all nuisance"] < 0.25
