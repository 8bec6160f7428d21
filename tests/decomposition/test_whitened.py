"""The default fit and the adjusted score, against a literal refit and planted truths."""

import logging

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import PredefinedSplit

from pedecure import PeDecURe, PedecureError, partial_correlations
from pedecure.decomposition.design import Design
from pedecure.decomposition.folds import splits_within
from pedecure.decomposition.matrix import MemoryMatrix
from pedecure.decomposition.methods import RegressedRidge, Whitened
from pedecure.decomposition.ridge import SHRINKAGES
from pedecure.decomposition.terms import as_terms
from pedecure.evaluation.heldout import validate
from pedecure.evaluation.plan import Plan
from tests import oracle


def validated(X, y, nuisance, folds, method=None, count=1):
    plan = Plan(Design(as_terms(y, "y"), as_terms(nuisance, "a")), folds)
    return validate(method or Whitened(), plan.reduce(MemoryMatrix(X), False, count), plan, count)


def unit(vector):
    return vector / np.linalg.norm(vector)


# The shapes reach the solver by directions, by rows with all shrinkages at once, and by rows one at a time.
@pytest.mark.parametrize(("n", "p"), [(90, 12), (70, 150), (410, 90)])
def test_every_fold_equals_a_dense_refit(n, p):
    X, y, nuisance = oracle.problem(0, n, p, classes=0)
    folds, A = np.arange(n) % 3, np.hstack(oracle.curved(nuisance))
    found = validated(X, y, nuisance, folds)
    for train in (folds != fold for fold in range(1 if n > 100 else 3)):
        component, adjusted, slopes = oracle.whitened(
            X[train], y.to_numpy()[train], A[train], folds[train], X.var(axis=0).sum()
        )
        features, effect = X[~train] - X[train].mean(axis=0), (A[~train] - A[train].mean(axis=0)) @ slopes
        assert_allclose(found.held_out[~train, 0], features @ component, atol=1e-5)
        assert_allclose(found.adjusted_held_out[~train, 0], features @ adjusted - effect, atol=1e-5)


@pytest.mark.parametrize("p", [12, 150])
def test_the_estimator_equals_the_dense_fit_and_its_documented_refit(p):
    X, y, nuisance = oracle.problem(1, 90, p, classes=0)
    folds, A = np.arange(90) % 5, np.hstack(oracle.curved(nuisance))
    model = PeDecURe(cv=PredefinedSplit(folds)).fit(X, y, nuisance)
    component, adjusted, slopes = oracle.whitened(X, y.to_numpy(), A, folds, X.var(axis=0).sum())
    assert_allclose(model.components_[0], unit(component), atol=1e-6)
    expected = ((X - X.mean(axis=0)) @ adjusted - (A - A.mean(axis=0)) @ slopes) / np.linalg.norm(adjusted)
    assert_allclose(model.adjusted_scores(X, nuisance)[:, 0], expected, atol=1e-6)
    assert_allclose(model.components_ @ model.components_.T, np.eye(3), atol=1e-9)
    assert partial_correlations(model.transform(X)[:, 1:], y, nuisance)["marginal_r"].abs().max() < 1e-7
    refit = PeDecURe(penalty=model.penalty_, correction=model.correction_, cv=PredefinedSplit(folds))
    assert_allclose(refit.fit(X, y, nuisance).components_, model.components_, atol=1e-12)


def test_the_adjusted_score_does_not_depend_on_the_penalty():
    X, y, nuisance = oracle.problem(0, 60, 40)
    first, second = (PeDecURe(penalty=one).fit(X, y, nuisance) for one in ("auto", "published"))
    assert_allclose(first.adjusted_scores(X, nuisance), second.adjusted_scores(X, nuisance), atol=1e-10)


@pytest.mark.parametrize("columns", [1, 2])
def test_a_left_out_outcome_does_not_reach_its_own_scores(columns):
    X, _, nuisance = oracle.problem(1, 60, 200)
    y, folds = np.random.default_rng(5).normal(size=(60, columns)), np.arange(60) % 10
    changed = np.where((folds == 3)[:, None], 3 - 5 * y, y)
    before, after = (validated(X, values, nuisance, folds, count=columns) for values in (y, changed))
    for old, new in ((before.held_out, after.held_out), (before.adjusted_held_out, after.adjusted_held_out)):
        assert_allclose(new[folds == 3], old[folds == 3], atol=1e-7)
        assert np.abs(new - old)[folds != 3].max() > 0.1


@pytest.mark.parametrize("columns", [1, 2])
def test_held_out_scores_on_noise_centre_on_zero(columns):
    found = []
    for seed in range(120):
        random = np.random.default_rng(seed)
        y, nuisance = random.normal(size=(60, columns)), random.normal(size=60)
        fit = validated(random.normal(size=(60, 120)), y, nuisance, np.arange(60) % 4, count=columns)
        found.append(partial_correlations(np.hstack([fit.held_out, fit.adjusted_held_out]), y, nuisance))
    values = np.array([table["partial_r"][table["variable"] != "nuisance"] for table in found])
    assert (np.abs(values.mean(axis=0)) < 3 * values.std(axis=0) / np.sqrt(len(values))).all()


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from([8, 90]))
def test_order_of_rows_and_features_units_and_reference_levels_do_not_matter(seed, p):
    X, y, nuisance = oracle.problem(seed, 60, p, sites=4)
    random, folds = np.random.default_rng(seed), np.arange(60) % 5
    model = PeDecURe(1, cv=PredefinedSplit(folds)).fit(X, y, nuisance)
    rows, features = random.permutation(60), random.permutation(p)
    recoded = pd.DataFrame(
        {
            "site": pd.Categorical(nuisance["site"], ["s2", "s0", "s3", "s1"]),
            "age": 1e5 - 365 * nuisance["age"],
        }
    )
    moved = 1000 * X[:, features]
    other = PeDecURe(1, cv=PredefinedSplit(folds[rows])).fit(moved[rows], y[rows], recoded.iloc[rows])
    assert_allclose(other.components_, model.components_[:, features], atol=1e-6)
    assert_allclose(
        other.adjusted_scores(moved, recoded) / 1000, model.adjusted_scores(X, nuisance), atol=1e-6
    )


def test_faster_ageing_is_found_by_the_adjusted_score_and_given_up_by_the_component():
    random = np.random.default_rng(0)
    age = random.normal(size=3300)
    ill = age + random.normal(size=3300) > 0
    X = np.outer(age + ill, random.normal(size=80) / 2) + random.normal(size=(3300, 80))
    model = PeDecURe(1).fit(X[:300], ill[:300], age[:300])
    scores = np.hstack([model.transform(X[300:]), model.adjusted_scores(X[300:], age[300:])])
    component, _, adjusted, leakage = partial_correlations(scores, ill[300:], age[300:])["partial_r"]
    assert adjusted > 0.8 and abs(leakage) < 0.15 and component < 0.2


def test_shared_noise_does_not_hide_the_pattern():
    random = np.random.default_rng(0)
    ill, age = random.random(1200) < 0.5, random.normal(size=1200)
    X = 2 * random.normal(size=(1200, 10)) @ random.normal(size=(10, 500)) + random.normal(size=(1200, 500))
    X += np.outer(ill, 3 * unit(random.normal(size=500)))
    found = {
        penalty: np.corrcoef(
            PeDecURe(1, penalty=penalty).fit(X[:200], ill[:200], age[:200]).transform(X[200:])[:, 0],
            ill[200:],
        )[0, 1]
        for penalty in ("auto", "cv")
    }
    assert found["auto"] > 0.55 and found["cv"] < 0.15


def test_a_number_is_a_curve_unless_it_is_named_linear():
    random = np.random.default_rng(0)
    age, y = random.uniform(-2, 2, 200), random.normal(size=200)
    X = np.outer(y + age**2, np.ones(10)) + random.normal(size=(200, 10))
    grid, same = np.linspace(-1.5, 1.5, 7), np.zeros((7, 10))
    bends = {
        name: np.diff(PeDecURe(1).fit(X, y, {name: age}).adjusted_scores(same, {name: grid})[:, 0], 2)
        for name in ("age", "linear(age)")
    }
    assert (bends["age"] < -0.3).all() and np.abs(bends["linear(age)"]).max() < 1e-9


def test_a_curve_stays_level_far_beyond_the_training_range():
    X, y, nuisance = oracle.problem(0, 90, 20)
    ages = pd.DataFrame({"age": [-50, 0, 60, 150, 300], "site": "s0"})
    scores = PeDecURe(1).fit(X, y, nuisance).adjusted_scores(np.zeros((5, 20)), ages)[:, 0]
    assert list(np.abs(np.diff(scores)) > 1e-9) == [False, True, True, False]


def test_a_new_site_gets_the_training_average_and_the_log_says_so(caplog):
    X, y, nuisance = oracle.problem(0, 90, 20)
    model = PeDecURe(1).fit(X, y, nuisance)
    each = [model.adjusted_scores(X, nuisance.assign(site=site)) for site in ("s0", "S1", "s2")]
    assert not caplog.records
    with caplog.at_level(logging.WARNING):
        new = model.adjusted_scores(X, nuisance.assign(site="elsewhere"))
    assert_allclose(new, np.mean(each, axis=0), atol=1e-9)
    assert "never saw site elsewhere" in caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda A: A[["age"]], "nuisance values of training: site"),
        (lambda A: A.assign(site=1.0), "'site' was coded as categories"),
        (lambda A: A[1:], "X has 40 rows"),
    ],
)
def test_nuisance_values_that_do_not_fit_are_refused(change, message):
    X, y, nuisance = oracle.problem(0, 40, 20)
    with pytest.raises(PedecureError, match=message):
        PeDecURe().fit(X, y, nuisance).adjusted_scores(X, change(nuisance))


def test_nuisance_values_are_found_by_name_or_else_by_position():
    X, y, nuisance = oracle.problem(0, 40, 20)
    named, plain = (
        PeDecURe(1).fit(X, y, values) for values in (nuisance[["age"]], nuisance["age"].to_numpy())
    )
    assert_allclose(
        named.adjusted_scores(X, nuisance.assign(unused=np.nan)), plain.adjusted_scores(X, nuisance["age"])
    )


def test_a_splitter_that_tests_too_few_rows_is_refused():
    with pytest.raises(PedecureError, match="let cv test more rows"):
        PeDecURe(cv=[(np.arange(54), np.arange(54, 60))]).fit(*oracle.problem(0, 60, 20))


def test_each_outcome_column_has_the_adjusted_score_that_it_would_have_alone():
    X, _, nuisance = oracle.problem(0, 80, 30)
    y, cv = X[:, :2] + np.random.default_rng(1).normal(size=(80, 2)), PredefinedSplit(np.arange(80) % 4)
    together = PeDecURe(cv=cv).fit(X, y, nuisance)
    alone = [PeDecURe(1, cv=cv).fit(X, column, nuisance) for column in y.T]
    expected = np.hstack([model.adjusted_scores(X, nuisance) for model in alone])
    assert_allclose(together.adjusted_scores(X, nuisance), expected, atol=1e-8)
    for model in alone:
        assert np.linalg.norm(together.components_[:2] @ model.components_[0]) == pytest.approx(1)


def test_the_ridge_row_is_scikit_learns_regress_out_then_ridge():
    X, y, nuisance = oracle.problem(0, 80, 50, classes=0)
    folds, A, y = np.arange(80) % 4, np.hstack(oracle.code(nuisance)), oracle.code(y)[0][:, 0]

    def predicted(train, alpha):
        left = X - LinearRegression().fit(A[train], X[train]).predict(A)
        return Ridge(alpha).fit(left[train], y[train]).predict(left) - y[train].mean()

    def error(train, alpha):
        total = 0
        for inner in (train & (folds != fold) for fold in set(folds[train])):
            nuisance_part = LinearRegression().fit(A[inner], y[inner]).predict(A)
            total += np.square(y - nuisance_part - predicted(inner, alpha))[train & ~inner].sum()
        return total

    found, train = validated(X, y, nuisance, folds, RegressedRidge()).adjusted_held_out[:, 0], folds != 0
    best = min(SHRINKAGES * X.var(axis=0).sum(), key=lambda alpha: error(train, alpha))
    assert_allclose(found[~train], predicted(train, best)[~train], atol=1e-6)


@pytest.mark.parametrize("unit_size", [1, 1e-20, 1e20])
def test_single_precision_inner_products_barely_move_the_fit(monkeypatch, unit_size):
    X, y, nuisance = oracle.problem(0, 60, 3000)
    X = ((X + 1000) * unit_size).astype(np.float32)
    X[1] = X[0]  # so that K has a direction of rounding error alone
    exact = PeDecURe().fit(X, y, nuisance)
    monkeypatch.setattr("pedecure.decomposition.reduction._WORK_WORTH_HASTE", 0)
    quick = PeDecURe().fit(X, y, nuisance)
    assert_allclose(quick.components_, exact.components_, atol=1e-6)
    assert_allclose(quick.mean_, X.mean(axis=0, dtype=float), rtol=1e-8)
    assert (quick.components_ != exact.components_).any() or unit_size != 1


def test_the_solver_for_half_samples_agrees_with_the_others():
    X, y, nuisance = oracle.problem(0, 80, 100, classes=0)
    plan = Plan(Design(as_terms(y, "y"), as_terms(nuisance, "a")), np.arange(80) % 4)
    gram, masks = plan.reduce(MemoryMatrix(X), False, 1), np.arange(80) < np.array([[40], [80]])
    alone, among = (
        Whitened().fit(gram, plan.design, sets, splits_within(sets, plan.folds), 1)[0]
        for sets in (masks[:1], masks)
    )
    assert_allclose(alone.directions, among.directions, atol=1e-7)
