"""What results must not depend on, what is refused, and life among scikit-learn's tools."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from nilearn.maskers import NiftiMasker
from numpy.testing import assert_allclose
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_limits

from pedecure import PeDecURe, PedecureError
from pedecure.baselines import ACPCA, PCA, PLS
from pedecure.decomposition.design import Design
from pedecure.decomposition.folds import assign_folds
from pedecure.decomposition.terms import as_terms
from tests import oracle
from tests.synthetic import SHAPE, save

penalties = st.sampled_from(["auto", "cv", "published", 2.0])


@given(st.integers(0, 10**6), st.sampled_from([12, 90]), penalties, st.booleans())
def test_order_of_features_units_and_reference_levels_do_not_matter(seed, p, penalty, standardize):
    X, y, nuisance = oracle.problem(seed, 50, p, sites=4)
    model = PeDecURe(penalty=penalty, standardize=standardize)
    expected = model.fit(X, y, nuisance).components_
    order = np.random.default_rng(seed).permutation(p)
    recoded = pd.DataFrame(
        {
            "site": pd.Categorical(nuisance["site"], ["s2", "s0", "s3", "s1"]),
            "age": 1e9 - 365 * nuisance["age"],
        }
    )
    found = model.fit(1000 * X[:, order], pd.Categorical(y, ["g1", "g0"]), recoded).components_
    assert_allclose(found, expected[:, order] * [[-1], [1], [1]], atol=1e-6)


def test_the_sign_and_units_of_a_numeric_outcome_change_only_the_sign():
    X, y, nuisance = oracle.problem(0, 60, 80, classes=0)
    first, second = (PeDecURe(1).fit(X, values, nuisance) for values in (y, 7 - 3 * y))
    assert_allclose(first.tuning_path_["criterion"], second.tuning_path_["criterion"], atol=1e-10)
    assert_allclose(first.components_, -second.components_, atol=1e-10)


def test_threads_do_not_matter():
    X, y, nuisance = oracle.problem(0, 60, 60_000)
    found = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            found.append(PeDecURe().fit(X, y, nuisance).components_)
    assert_allclose(*found, atol=1e-12)


@pytest.mark.parametrize("p", [20, 3000])
def test_single_precision_with_a_large_mean_loses_nothing(p):
    X, y, nuisance = oracle.problem(0, 60, p)
    single = (X + 1e5).astype(np.float32)
    exact = single.astype(float) - 1e5
    found, expected = (PeDecURe().fit(values, y, nuisance) for values in (single, exact))
    assert_allclose(found.components_, expected.components_, atol=1e-9)
    assert_allclose(found.transform(single), expected.transform(exact), atol=1e-7)


@pytest.mark.parametrize("highest", [1, 255])
def test_sparse_bytes_give_the_same_fit_as_floats(highest):
    X, y, nuisance = oracle.problem(0, 60, 500)
    lesions = ((X > 6.5) * highest).astype(np.uint8)
    lesions[::3] = 0
    found, expected = (PeDecURe().fit(values, y, nuisance) for values in (lesions, lesions.astype(float)))
    assert_allclose(found.components_, expected.components_, atol=1e-9)
    assert_allclose(found.mean_, lesions.mean(axis=0))


def test_standardizing_equals_fitting_z_scores_and_spares_constant_features():
    X, y, nuisance = oracle.problem(0, 50, 70)
    z_scores = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    padded = np.column_stack([X, np.full(50, 0.1)])
    model, expected = (
        PeDecURe(standardize=True).fit(padded, y, nuisance),
        PeDecURe().fit(z_scores, y, nuisance),
    )
    assert_allclose(model.components_, np.pad(expected.components_, ((0, 0), (0, 1))), atol=1e-9)
    assert_allclose(model.transform(padded), z_scores @ expected.components_.T, atol=1e-8)


@pytest.mark.parametrize(("n", "p"), [(40, 30_000), (12_000, 15)])
def test_no_large_square_matrix_is_formed(n, p):
    X, y, nuisance = oracle.problem(0, n, p)
    tracemalloc.start()
    PeDecURe().fit(X, y, nuisance)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < max(n, p) ** 2 * 8 / 20


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y, A: (X, y, A.assign(age=1.0)), "'age' is constant"),
        (lambda X, y, A: (X, y, A.assign(copy=y)), "outcome 'group' is collinear with 'copy'"),
        (lambda X, y, A: (X, y, A.assign(months=12 * A.age)), "'months' is collinear with 'age'"),
        (lambda X, y, A: (X, y, A.assign(age=A.age.shift())), "'age' holds missing"),
        (lambda X, y, A: (X, y, A.assign(site=A.site.shift())), "'site' holds missing"),
        (lambda X, y, A: (X, y, A.assign(age=[*A.age[1:], "old"])), "'age' mixes numbers and text"),
        (lambda X, y, A: (X, y, A.assign(age=pd.array([None, *range(39)], "Int64"))), "'age' holds missing"),
        (lambda X, y, A: (X, y, A.assign(day=pd.date_range("2020", periods=40))), "'day' holds dates"),
        (lambda X, y, A: (X[:5], y[:5], A[:5]), "Too few participants"),
        (lambda X, y, A: (X[1:], y, A), "X has 39 rows"),
        (lambda X, y, A: (X, y, A[1:]), "different numbers of rows"),
        (lambda X, y, A: (np.where(X > 8, np.nan, X), y, A), "NaN"),
        (lambda X, y, A: (np.where(X > 8, np.inf, X), y, A), "infinite"),
        (lambda X, y, A: (0 * X, y, A), "must vary"),
        (lambda X, y, A: (np.zeros((40, 90)), y, A), "must vary"),
    ],
)
def test_bad_data_are_refused_by_name(change, message):
    with pytest.raises(PedecureError, match=message):
        PeDecURe().fit(*change(*oracle.problem(0, 40, 20)))


@pytest.mark.parametrize(
    "options", [{"penalty": -1}, {"penalty": "best"}, {"correction": 0.5}, {"n_components": 0}]
)
def test_bad_parameters_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        PeDecURe(**options).fit(*oracle.problem(0, 40, 20))


@given(st.integers(0, 10**6), st.sampled_from([0, 2, 3]), st.integers(1, 3))
def test_folds_are_balanced_and_keep_groups_whole(seed, classes, family):
    _, y, _ = oracle.problem(seed, 90, 1, classes=classes)
    groups = np.arange(90) // family if family > 1 else None
    folds = assign_folds(Design(as_terms(y, "y"), ()), 5, groups, np.random.default_rng(seed))
    counts = pd.crosstab(folds, y if classes else y > y.median())
    assert len(counts) == 5
    assert (counts.max() - counts.min()).max() <= (1 if groups is None else 2 * family)
    assert groups is None or (pd.Series(folds).groupby(groups).nunique() == 1).all()


class _ACPCAWithANuisanceTerm(ACPCA):
    """scikit-learn's checks pass no nuisance, which AC-PCA cannot do without."""

    def fit(self, X, y=None):
        return super().fit(X, nuisance=np.arange(self._matrix(X, reset=True).shape[0]))


# Some checks' data hold a single component, so one is asked for. None is exempted.
@parametrize_with_checks([PeDecURe(1), PCA(1), PLS(1), _ACPCAWithANuisanceTerm(1, penalty=0.01)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_grid_search_after_a_masker_routes_the_nuisance_terms(study, tmp_path):
    masker = NiftiMasker(
        save(tmp_path / "mask.nii.gz", np.ones(SHAPE, np.uint8)), reports=False, standardize=None
    )
    paths, y, nuisance = (
        [str(path) for path in study.paths],
        study.people["group"],
        study.people[["age", "sex"]],
    )
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(masker, PeDecURe(1), LinearDiscriminantAnalysis())
        search = GridSearchCV(pipeline, {"pedecure__penalty": [10.0, "cv"]}, cv=2, error_score="raise")
        search.fit(paths, y, nuisance=nuisance)
    direct = PeDecURe(1, penalty=search.best_params_["pedecure__penalty"]).fit(
        study.images.reshape(36, -1), y, nuisance
    )
    assert_allclose(search.best_estimator_[1].components_, direct.components_, atol=1e-8)
    assert search.best_score_ > 0.8
