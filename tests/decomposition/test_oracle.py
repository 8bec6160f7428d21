"""Agreement with the dense definition, on random problems of every shape."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA as ReferencePCA
from sklearn.model_selection import KFold, LeaveOneGroupOut, ShuffleSplit

from pedecure import PeDecURe, partial_correlations
from pedecure.baselines import ACPCA, PCA, PLS
from pedecure.errors import DataError
from tests import oracle

seeds = st.integers(0, 10**6)


def assert_same_axes(found, expected, atol=1e-7):
    assert_allclose(found * np.sign(np.sum(found * expected, axis=1, keepdims=True)), expected, atol=atol)


@given(
    seeds, st.integers(15, 60), st.sampled_from([1, 2, 3, 4, 5, 20, 90]), st.sampled_from([0, 0.03, 1, 50])
)
def test_first_component(seed, n, p, penalty):
    X, y, nuisance = oracle.problem(seed, n, p, classes=seed % 2 * 2)
    model = PeDecURe(1, penalty=penalty).fit(X, y, nuisance)
    components, eigenvalues = oracle.penalized(X, y, nuisance, penalty)
    assert_allclose(model.components_, components, atol=1e-8)
    assert_allclose(model.eigenvalues_, eigenvalues, rtol=1e-7)


@given(
    seeds,
    st.integers(20, 60),
    st.sampled_from([8, 20, 90]),
    st.sampled_from([0, 0.25, 1]),
    st.sampled_from([2, 3]),
)
def test_corrected_and_residual_components(seed, n, p, t, classes):
    X, y, nuisance = oracle.problem(seed, n, p, classes=classes)
    k = classes - 1
    model = PeDecURe(k + 2, penalty=np.inf, correction=t).fit(X, y, nuisance)
    assert_same_axes(model.components_[:k], oracle.corrected(X, y, nuisance, t))
    assert_allclose(model.components_[k:], oracle.residual(X, y, nuisance, 2), atol=1e-7)
    assert_allclose(model.components_ @ model.components_.T, np.eye(k + 2), atol=1e-9)


@given(seeds, st.sampled_from([2, 3, 4, 12, 70]), st.sampled_from([0, 0.5, 20]), st.booleans())
def test_several_outcome_columns(seed, p, penalty, categorical):
    X, y, nuisance = oracle.problem(seed, 40, p, classes=3)
    if not categorical:
        y = pd.DataFrame(np.random.default_rng(seed).normal(size=(40, 2)) @ [[1, 0.5], [0, 3]] + X[:, :2])
    model = PeDecURe(2, penalty=penalty).fit(X, y, nuisance)
    components, eigenvalues = oracle.penalized(X, y, nuisance, penalty)
    assert_same_axes(model.components_, components)
    assert_allclose(model.eigenvalues_, eigenvalues, rtol=1e-6)


@pytest.mark.parametrize("p", [6, 25, 120])
@pytest.mark.parametrize(
    "splitter", [KFold(4, shuffle=True, random_state=0), ShuffleSplit(4, random_state=0, test_size=0.3)]
)
def test_cv_criterion_and_choice(p, splitter):
    X, y, nuisance = oracle.problem(p, 60, p)
    model = PeDecURe(1, penalty="cv", cv=splitter).fit(X, y, nuisance)
    expected = oracle.cv_criterion(X, y, nuisance, list(splitter.split(X)))
    assert_allclose(model.tuning_path_["criterion"], expected, atol=1e-8)
    assert (model.penalty_, model.correction_) == pytest.approx(oracle.CANDIDATES[expected.argmax()])
    refit = PeDecURe(1, penalty=model.penalty_, correction=model.correction_).fit(X, y, nuisance)
    assert_allclose(refit.components_, model.components_, atol=1e-10)


def test_a_level_absent_from_a_training_fold_contributes_no_column():
    X, y, nuisance = oracle.problem(1, 60, 30, sites=4)
    model = PeDecURe(1, penalty="cv", cv=LeaveOneGroupOut()).fit(X, y, nuisance, groups=nuisance["site"])
    splits = list(LeaveOneGroupOut().split(X, groups=nuisance["site"]))
    assert_allclose(model.tuning_path_["criterion"], oracle.cv_criterion(X, y, nuisance, splits), atol=1e-8)


def test_residual_components_by_iteration():
    X, y, nuisance = oracle.problem(0, 400, 450)
    model = PeDecURe(3, penalty="cv").fit(X, y, nuisance)
    assert_allclose(model.components_[1:], oracle.residual(X, y, nuisance, 2), atol=1e-8)
    table = partial_correlations(model.transform(X)[:, 1:], y, nuisance)
    assert table["marginal_r"].abs().max() < 1e-9


def test_with_fewer_features_than_nuisance_columns_no_infinite_penalty_is_chosen():
    X, y, nuisance = oracle.problem(0, 50, 2)
    path = PeDecURe(1, penalty="cv").fit(X, y, nuisance).tuning_path_
    assert np.array_equal(np.isfinite(path["criterion"]), np.isfinite(path["penalty"]))
    with pytest.raises(DataError, match="finite penalty"):
        PeDecURe(1, penalty=np.inf).fit(X, y, nuisance)


def test_without_noise_only_the_uncorrected_limit_is_a_candidate():
    _, y, nuisance = oracle.problem(0, 50, 1)
    X = np.hstack(oracle.code(y) + oracle.code(nuisance)) @ np.random.default_rng(0).normal(size=(4, 80))
    path = PeDecURe(1, penalty="cv").fit(X, y, nuisance).tuning_path_
    assert np.array_equal(np.isfinite(path["criterion"]), path["correction"] == 0)


@pytest.mark.parametrize(("n", "p", "available"), [(12, 40, 1 + 11 - 4), (40, 6, 1 + 6 - 4), (40, 3, 1)])
def test_the_number_of_components_is_bounded_by_the_ranks(n, p, available):
    X, y, nuisance = oracle.problem(0, n, p)
    assert len(PeDecURe(available, penalty=1).fit(X, y, nuisance).components_) == available
    with pytest.raises(DataError, match=f"hold only {available}:"):
        PeDecURe(available + 1, penalty=1).fit(X, y, nuisance)


@given(seeds, st.sampled_from([5, 80]))
def test_pca_and_pls_equal_scikit_learn(seed, p):
    X, y, _ = oracle.problem(seed, 40, p, classes=0)
    assert_allclose(
        PCA().fit(X).components_, ReferencePCA(3, svd_solver="full").fit(X).components_, atol=1e-8
    )
    assert_same_axes(PLS().fit(X, y).components_, PLSRegression(3, scale=False).fit(X, y).x_weights_.T)


def test_pls_with_several_outcomes_equals_scikit_learn():
    X, y, _ = oracle.problem(0, 50, 70, classes=3)
    reference = PLSRegression(3, scale=False, tol=1e-22, max_iter=10**5).fit(X, oracle.code(y)[0])
    assert_same_axes(PLS().fit(X, y).components_, reference.x_weights_.T)


@pytest.mark.parametrize("p", [10, 90, 400])
def test_acpca_equals_its_definition(p):
    X, _, nuisance = oracle.problem(0, 350 if p == 400 else 40, p)
    centred, A = X - X.mean(axis=0), np.hstack(oracle.code(nuisance))
    expected = np.linalg.eigh(centred.T @ centred - 0.1 * centred.T @ A @ A.T @ centred)[1].T[:-4:-1]
    assert_same_axes(ACPCA(penalty=0.1).fit(X, nuisance=nuisance).components_, expected)


def test_a_term_of_several_columns_gets_its_adjusted_partial_r():
    X, y, nuisance = oracle.problem(3, 80, 1)
    X[:, 0] += 2 * (nuisance["site"] == "s2").to_numpy()
    terms = oracle.code(y) + oracle.code(nuisance)
    expected = [oracle.partial(X[:, 0], terms, index) for index in range(3)]
    assert expected[2] > 0
    assert_allclose(partial_correlations(X, y, nuisance)["partial_r"], expected, atol=1e-10)
