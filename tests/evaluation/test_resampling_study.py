"""The biased samples, and each replicate against fits of scikit-learn and the estimators."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.cross_decomposition import PLSRegression

from pedecure import PeDecURe, partial_correlations
from pedecure.decomposition.design import Design
from pedecure.decomposition.matrix import MemoryMatrix
from pedecure.decomposition.methods import Pedecure
from pedecure.decomposition.terms import as_terms
from pedecure.errors import UsageError
from pedecure.evaluation.analysis import Request, analyse
from pedecure.evaluation.biased_samples import BiasedSampler, StudySettings
from pedecure.evaluation.plan import Plan
from tests import oracle


def planned(n, p, classes=2, groups=None):
    X, y, nuisance = oracle.problem(0, n, p, classes=classes)
    return X, y, nuisance, Plan.make(Design(as_terms(y, "y"), as_terms(nuisance, "a")), groups=groups)


@pytest.mark.parametrize("classes", [0, 2])
def test_training_samples_are_confounded_and_test_samples_balanced(classes):
    _, y, nuisance, plan = planned(600, 1, classes, np.arange(600) // 2)
    outcome, age = oracle.code(y)[0][:, 0], nuisance["age"].to_numpy()
    reached = {}
    for bias in (0, 2):
        sampler = BiasedSampler(plan, StudySettings(1, bias=bias))
        draws = [sampler.draw(np.random.default_rng(seed)) for seed in range(30)]
        for train, test in draws:
            assert (len(set(train)), len(set(test))) == (200, 80) and not set(train // 2) & set(test // 2)
        reached[bias] = np.mean(
            [[np.corrcoef(outcome[rows], age[rows])[0, 1] for rows in draw] for draw in draws], axis=0
        )
    assert 1 - reached[2][0] < 0.8 * (1 - reached[0][0])
    assert abs(reached[2][1]) < 0.05


def test_every_level_of_three_groups_is_balanced_in_the_test_sample():
    _, y, nuisance, plan = planned(900, 1, 3)
    sampler, age = BiasedSampler(plan, StudySettings(1)), nuisance["age"].to_numpy()
    tests = [sampler.draw(np.random.default_rng(seed))[1] for seed in range(30)]
    assert all(np.sum(y[test] == "g0") == 40 for test in tests)
    for level in ("g0", "g1", "g2"):
        assert abs(np.mean([np.corrcoef(y[test] == level, age[test])[0, 1] for test in tests])) < 0.1


def test_sizes_shrink_for_a_small_study():
    sampler = BiasedSampler(planned(200, 1)[3], StudySettings(1))
    assert (sampler.train_size, sampler.test_size) == (100, 40)


@pytest.mark.parametrize("p", [40, 400])
def test_replicates_equal_direct_fits(p):
    X, y, nuisance, plan = planned(200, p)
    settings = StudySettings(3)
    found = analyse(
        MemoryMatrix(X), plan, Request(Pedecure(), False, 3, 0, 0, (), settings), X[:, 0]
    ).resampling
    hits = np.zeros(p)
    for number, random in enumerate(plan.random("study").spawn(3), start=1):
        train, test = BiasedSampler(plan, settings).draw(random)
        model = PeDecURe(penalty="published").fit(X[train], y[train], nuisance.iloc[train])
        expected = partial_correlations(model.transform(X[test]), y[test], nuisance.iloc[test])["partial_r"]
        rows = found.correlations.query(
            f"replicate == {number} and method == 'pedecure-published' and sample == 'test'"
        )
        assert_allclose(rows["partial_r"][:3], expected[:3], atol=1e-8)
        assert_allclose(rows["partial_r"].abs(), expected.abs(), atol=1e-8)
        weights = PLSRegression(1, scale=False).fit(X[train], y[train] == "g1").x_weights_[:, 0]
        hits[np.argsort(-np.abs(weights))[: p // 20]] += 1 / 3
    assert_allclose(found.top_share["pls"], hits)


def test_groups_as_large_as_sites_are_divided_between_the_samples():
    sites = np.arange(500) % 8
    sampler = BiasedSampler(planned(500, 1, groups=sites)[3], StudySettings(1))
    draws = [sampler.draw(np.random.default_rng(seed)) for seed in range(20)]
    for train, test in draws:
        assert (len(set(train)), len(set(test))) == (200, 80) and not set(sites[train]) & set(sites[test])
    assert len({frozenset(sites[test]) for _, test in draws}) > 10


def test_groups_that_cannot_be_divided_are_refused_before_any_fit():
    with pytest.raises(UsageError, match="cannot be divided"):
        BiasedSampler(planned(450, 1, groups=np.arange(450) % 3)[3], StudySettings(1, train_size=320))


def test_small_groups_with_a_rare_outcome_need_no_dividing():
    rows, random = np.arange(400), np.random.default_rng(0)
    design = Design(as_terms(rows % 8 == 0, "y"), as_terms(random.normal(size=400), "a"))
    train, test = BiasedSampler(Plan.make(design, groups=rows // 2), StudySettings(1)).draw(random)
    assert (len(set(train)), len(set(test))) == (200, 80) and not set(train // 2) & set(test // 2)
