"""The test: its statistic against naive refits, its rearrangements, and its level and power."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.model_selection import PredefinedSplit

from benchmarks import calibration
from pedecure import PeDecURe
from pedecure.decomposition.design import Design
from pedecure.decomposition.matrix import MemoryMatrix
from pedecure.decomposition.methods import Pedecure, Whitened
from pedecure.decomposition.terms import as_terms
from pedecure.errors import DataError
from pedecure.evaluation.heldout import validate
from pedecure.evaluation.permutation import large_sample_test, outcome_test
from pedecure.evaluation.plan import Plan
from pedecure.evaluation.rearrangements import Shuffler
from pedecure.evaluation.statistic import independent_p
from tests import oracle

DATASETS = 30


def planned(y, nuisance, **options):
    return Plan.make(Design.of(as_terms(y, "y"), as_terms(nuisance, "a")), **options)


def fitted(X, plan, *methods):
    gram = plan.reduce(MemoryMatrix(X), False, 1)
    return [validate(method, gram, plan, plan.design.k) for method in methods or [Whitened()]]


def rates(scenario, count=DATASETS):
    return pd.DataFrame(
        [calibration.one_dataset(scenario, 19, 10_000 + seed) for seed in range(count)]
    ).mean()


@pytest.mark.parametrize("penalty", ["cv", "published"])
def test_each_permutation_equals_a_naive_refit_with_its_tuning(penalty):
    X, y, nuisance = oracle.problem(0, 60, 80)
    plan, basis = planned(y, nuisance, n_folds=5), oracle.wide_basis(nuisance)
    found = outcome_test(fitted(X, plan, Pedecure(penalty)), plan, 3)
    outcome = oracle.code(y)[0][:, 0]
    left, shuffle, random = oracle.left_by(basis, outcome), Shuffler(plan), plan.random("permutations")
    versions = [outcome] + [outcome - left + shuffle(left[None], random)[0] for _ in range(3)]
    flips = plan.random("flips")
    versions += [outcome - left + left * flips.choice([-1, 1], 60) for _ in range(3)]
    expected = []
    for version in versions:
        scores = np.empty(60)
        for train in plan.training:
            model = PeDecURe(1, penalty=penalty, cv=PredefinedSplit(plan.folds[train]))
            scores[~train] = model.fit(X[train], version[train], nuisance[train]).transform(X[~train])[:, 0]
        expected.append(oracle.studentised(scores, version, basis))
    assert_allclose([found.statistic, *found.null], expected[:4], atol=1e-7)
    as_large = np.array(expected) >= expected[0]
    assert found.p == max(as_large[:4].mean(), as_large[4:].mean())


def test_dependent_rows_are_summed_before_squaring():
    X, y, nuisance = oracle.problem(0, 90, 20)
    plan = planned(y, nuisance, groups=np.arange(90) // 3)
    fits = fitted(X, plan)
    expected = oracle.studentised(
        fits[0].adjusted_held_out[:, 0], oracle.code(y)[0][:, 0], oracle.wide_basis(nuisance), plan.groups
    )
    found = large_sample_test(fits, plan)
    assert (found.headline, found.statistic) == ("ADJ1", pytest.approx(expected))
    assert found.p == pytest.approx(stats.norm.sf(expected / np.sqrt(2)))


def test_the_test_for_new_people_is_a_t_test_of_the_products():
    scores, outcome = np.random.default_rng(0).normal(size=(2, 1, 40))
    assert_allclose(
        independent_p(scores, outcome, None, 40), stats.ttest_1samp((scores * outcome)[0], 0).pvalue
    )


@given(st.integers(0, 10**6), st.booleans())
def test_shuffling_keeps_blocks_and_families_intact(seed, families):
    random = np.random.default_rng(seed)
    groups = np.repeat(np.arange(60), random.integers(1, 4, 60))
    blocks, rows = groups % 2, np.arange(len(groups))
    plan = Plan(Design(as_terms(rows, "y"), ()), rows % 3, groups if families else None, blocks)
    values = groups if families else rows
    source = np.abs(Shuffler(plan)(values[None] + 1.0, random)[0]).astype(int) - 1
    assert sorted(source) == list(values) and (source != values).any()
    assert ((source if families else blocks[source]) % 2 == blocks).all()
    assert (pd.Series(source).groupby(groups).nunique() == 1).all() == families


def test_rows_are_exchanged_with_those_whose_predicted_outcome_is_similar():
    random, rows = np.random.default_rng(0), np.arange(200)
    with_age, without = (
        Shuffler(planned(rows + 5 * random.normal(size=200), nuisance))(1.0 * rows[None], random)[0]
        for nuisance in (1.0 * rows, None)
    )
    assert (with_age // 20 == rows // 20).all() and (with_age != rows).mean() > 0.9
    assert abs(np.corrcoef(without, rows)[0, 1]) < 0.2


def test_the_two_visits_of_a_person_are_swapped_at_random():
    rows = np.arange(200)
    plan = Plan(Design(as_terms(rows % 2, "y"), ()), rows // 2 % 3, rows // 2)
    pairs = Shuffler(plan)(1.0 * rows[None] % 2, np.random.default_rng(0)).reshape(100, 2)
    assert (np.sort(pairs) == [0, 1]).all() and 30 < pairs[:, 0].sum() < 70


def test_groups_that_are_sites_are_shuffled_within():
    rows = np.arange(60)
    plan = Plan(Design(as_terms(rows, "y"), ()), rows % 3, rows % 4, rows % 4)
    source = Shuffler(plan)(rows[None] * 1.0, np.random.default_rng(0))[0]
    assert (source % 4 == rows % 4).all() and (source != rows).mean() > 0.8


def test_sessions_move_together_within_groups_that_are_sites():
    rows = np.arange(120)
    people, sites = rows // 2, rows // 30
    plan = Plan(Design(as_terms(people, "y"), ()), sites, sites, sites, people=people)
    source = Shuffler(plan)(people[None] * 1.0, np.random.default_rng(0))[0].astype(int)
    assert (source // 15 == sites).all() and (source != people).mean() > 0.8
    assert (source[::2] == source[1::2]).all()


@pytest.mark.parametrize("count", [3, 5, 6])
def test_no_test_is_made_that_could_never_reject(count):
    sites = np.repeat(np.arange(count), 20 + np.arange(count))
    X, y, nuisance = oracle.problem(0, len(sites), 10)
    plan = planned(y, nuisance, groups=sites)
    if count < 6:
        with pytest.raises(DataError, match="--permute-within"):
            outcome_test(fitted(X, plan), plan, 300)
    else:
        assert len(np.unique(outcome_test(fitted(X, plan), plan, 500).null.round(9))) >= 32


@pytest.mark.parametrize(
    "scenario", ["curved", "age-by-site", "logarithm", "unequal-spread", "families", "paired"]
)
def test_the_level_holds_and_intervals_cover(scenario):
    found, most = rates(scenario), stats.binom.ppf(0.995, DATASETS, 0.05) / DATASETS
    assert found.filter(like="rejects").max() <= most
    assert found["Leakage intervals cover"] >= 1 - most


@pytest.mark.parametrize("scenario", ["planted", "planted-paired"])
def test_a_planted_pattern_is_found(scenario):
    assert rates(scenario, 10).filter(like="rejects").min() >= 0.8


@pytest.mark.parametrize("method", [Whitened(), Pedecure()], ids=["auto", "cv"])
@pytest.mark.parametrize("patterns", [1, 2])
def test_the_components_p_values_say_how_many_to_read(patterns, method):
    counts = []
    for seed in range(20):
        random = np.random.default_rng(seed)
        y, X = random.normal(size=(150, 3)) + random.normal(size=(150, 1)), random.normal(size=(150, 30))
        X[:, 0] += y.sum(axis=1) / 2
        X[:, 1] += (y[:, 1] - y[:, 2]) * (patterns - 1)
        plan = planned(y, random.normal(size=150), n_folds=4)
        found = outcome_test(fitted(X, plan, method), plan, 19).p_values
        counts.append(sum(found[f"PC{number}"] <= 0.05 for number in (1, 2, 3)))
    assert min(counts) == patterns and 20 - counts.count(patterns) <= stats.binom.ppf(0.995, 20, 0.05)


def test_the_basis_narrows_in_a_small_sample_whatever_the_outcome():
    _, y, nuisance = oracle.problem(0, 120, 1, sites=20)
    first, second = (planned(values, nuisance).design.basis for values in (y, y[::-1]))
    assert (first.curved, first.products) == (["age"], []) and first.columns.shape[1] == 1 + 8 + 19
    assert_allclose(first.columns, second.columns)
    assert planned(*oracle.problem(0, 200, 1, sites=20)[1:]).design.basis.products == [("age", "site")]
