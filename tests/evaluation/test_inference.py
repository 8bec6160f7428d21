"""The test, the intervals and the maps, against naive refits and planted truths."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from benchmarks import calibration
from pedecure import PeDecURe, partial_correlations
from pedecure.decomposition.design import Design
from pedecure.decomposition.folds import splits_within
from pedecure.decomposition.matrix import MemoryMatrix
from pedecure.decomposition.methods import Pedecure
from pedecure.decomposition.terms import as_terms
from pedecure.errors import DataError
from pedecure.evaluation import importance, leakage
from pedecure.evaluation.analysis import Request, analyse
from pedecure.evaluation.heldout import validate
from pedecure.evaluation.permutation import Shuffler, permutation_test
from pedecure.evaluation.plan import Plan
from tests import oracle

DATASETS = 40


def planned(y, nuisance, **options):
    return Plan.make(Design(as_terms(y, "y"), as_terms(nuisance, "a")), **options)


def rates(scenario, count=DATASETS):
    return pd.DataFrame(
        [calibration.one_dataset(scenario, 19, 10_000 + seed) for seed in range(count)]
    ).mean()


@pytest.mark.parametrize("penalty", ["cv", "published"])
def test_each_permutation_equals_a_naive_refit_with_its_tuning(penalty):
    X, y, nuisance = oracle.problem(0, 50, 80)
    plan = planned(y, nuisance, n_folds=5)
    found = permutation_test(Pedecure(penalty), plan.reduce(MemoryMatrix(X), False, 1), plan, 3)
    outcome = oracle.code(y)[0][:, 0]
    fitted = LinearRegression().fit(A := np.hstack(oracle.code(nuisance)), outcome).predict(A)
    shuffle, random = Shuffler(plan), plan.random("permutations")
    versions = [outcome] + [fitted + shuffle((outcome - fitted)[None], random)[0] for _ in range(3)]
    for version, statistic in zip(versions, [found.statistic, *found.null], strict=True):
        scores = np.empty(50)
        for train in plan.training:
            model = PeDecURe(1, penalty=penalty, cv=PredefinedSplit(plan.folds[train]))
            scores[~train] = model.fit(X[train], version[train], nuisance[train]).transform(X[~train])[:, 0]
        assert statistic == pytest.approx(
            partial_correlations(scores, version, nuisance)["partial_r"][0], abs=1e-8
        )
    assert found.p == 1 / 4


@given(st.integers(0, 10**6), st.booleans())
def test_shuffling_keeps_blocks_and_families_intact(seed, families):
    random = np.random.default_rng(seed)
    groups = np.repeat(np.arange(60), random.integers(1, 4, 60))
    blocks, rows = groups % 2, np.arange(len(groups))
    plan = Plan(Design(as_terms(rows, "y"), ()), rows % 3, groups if families else None, blocks)
    source = np.abs(Shuffler(plan)(rows[None] + 1.0, random)[0]).astype(int) - 1
    assert sorted(source) == list(rows) and (source != rows).any()
    assert (blocks[source] == blocks).all()
    assert (pd.Series(groups[source]).groupby(groups).nunique() == 1).all() == families


def test_groups_that_are_sites_are_shuffled_within():
    rows = np.arange(60)
    plan = Plan(Design(as_terms(rows, "y"), ()), rows % 3, rows % 4, rows % 4)
    source = Shuffler(plan)(rows[None] * 1.0, np.random.default_rng(0))[0]
    assert (source % 4 == rows % 4).all() and (source != rows).mean() > 0.8


def test_sessions_move_together_within_groups_that_are_sites():
    rows = np.arange(120)
    people, sites = rows // 2, rows // 30
    plan = Plan(Design(as_terms(rows, "y"), ()), sites, sites, sites, people=people)
    source = Shuffler(plan)(rows[None] * 1.0, np.random.default_rng(0))[0].astype(int)
    assert (sites[source] == sites).all() and (source != rows).mean() > 0.8
    assert (people[source[::2]] == people[source[1::2]]).all()


@pytest.mark.parametrize("count", [3, 5, 6])
def test_no_test_is_made_that_could_never_reject(count):
    sites = np.repeat(np.arange(count), 20 + np.arange(count))
    X, y, nuisance = oracle.problem(0, len(sites), 10)
    plan = planned(y, nuisance, groups=sites)
    gram = plan.reduce(MemoryMatrix(X), False, 1)
    if count < 6:
        with pytest.raises(DataError, match="--permute-within"):
            permutation_test(Pedecure(0.0), gram, plan, 300)
    else:
        assert len(np.unique(permutation_test(Pedecure(0.0), gram, plan, 500).null.round(9))) >= 32


@pytest.mark.parametrize("scenario", ["none", "confounded", "sites", "families"])
def test_the_level_holds_and_intervals_cover(scenario):
    found, most = rates(scenario), stats.binom.ppf(0.995, DATASETS, 0.05) / DATASETS
    assert max(found["permutation test rejects"], found["split-sample test rejects"]) <= most
    assert min(found["age interval covers"], found["other intervals cover"]) >= 1 - most


def test_a_curved_effect_fires_the_check():
    assert rates("curved", 10)["curvature check fires"] == 1


def test_a_planted_pattern_is_found_and_recovered():
    found = rates("planted", 10)
    assert found["permutation test rejects"] >= 0.8
    assert found["planted features among the most stable"] > 0.6


def test_stability_ratios_of_noise_have_unit_spread():
    random = np.random.default_rng(0)
    plan = planned(np.arange(200) % 2, random.normal(size=200))
    gram = plan.reduce(MemoryMatrix(random.normal(size=(200, 3000))), False, 1)
    ratios, _ = importance.stability(validate(Pedecure(), gram, plan, 1), gram, plan, None)
    assert ratios.std() == pytest.approx(1, abs=0.08)


def test_the_curvature_check_names_the_term_that_removes_it():
    random = np.random.default_rng(0)
    age, y = random.uniform(20, 80, 200), np.arange(200) % 2
    scores = ((age - 50) ** 2 / 100 + random.normal(size=200))[:, None]
    (row,) = leakage.curvature(scores, planned(y, {"my age": age}).design).itertuples()
    assert (row.curved, row.add_terms) == (True, ["I(`my age`**2)"])
    assert not leakage.curvature(scores, planned(y, {"age": age, "I(age**2)": age**2}).design)["curved"].any()


def test_overlap_reports_each_groups_range():
    age, y = np.r_[30:70, 60:100], pd.Series(["control"] * 40 + ["case"] * 40)
    (row,) = leakage.overlap(planned(y, {"age": age}).design).itertuples()
    assert (row.n_outside, row.notable, row.detail) == (60, True, "case from 60 to 99; control from 30 to 69")


@pytest.mark.parametrize("sites", [2, 4])
def test_sites_held_out_and_baselines_equal_naive_fits(sites):
    X, y, nuisance = oracle.problem(0, 80, 30, sites=sites, classes=0)
    plan = planned(y, nuisance)
    found = analyse(MemoryMatrix(X), plan, Request(Pedecure(1.0), False, 1, 0, 0, ["site"]), X.mean(axis=1))
    scores = np.empty(80)
    for site in nuisance["site"].unique():
        train = (nuisance["site"] != site).to_numpy()
        varying = nuisance.loc[train, nuisance[train].nunique() > 1]
        scores[~train] = PeDecURe(1, penalty=1).fit(X[train], y[train], varying).transform(X[~train])[:, 0]
    assert_allclose(
        found.comparison.sites["partial_r"], partial_correlations(scores, y, nuisance)["partial_r"], atol=1e-8
    )
    accuracy = found.comparison.prediction.query("variable == 'group'").set_index("method")["value"]
    for name, values in (
        ("nuisance-alone", np.hstack(oracle.code(nuisance))),
        ("mean-alone", X.mean(axis=1)[:, None]),
    ):
        predicted = cross_val_predict(LinearRegression(), values, y, cv=PredefinedSplit(plan.folds))
        assert accuracy[name] == pytest.approx(r2_score(y, predicted))


def sites_figure(X, y, site, groups=None):
    plan = planned(y, {"site": pd.Categorical(site)}, groups=groups)
    found = analyse(MemoryMatrix(X), plan, Request(Pedecure(), False, 1, 0, 0, ["site"]), X.mean(axis=1))
    return None if found.comparison.sites is None else found.comparison.sites["partial_r"][0]


@pytest.mark.parametrize("sites", [2, 4])
def test_a_person_scanned_at_two_sites_is_never_on_both_sides(sites):
    random = np.random.default_rng(0)
    people = np.r_[:150, :60]
    site = np.r_[np.arange(150) % sites, (np.arange(60) + 1) % sites]
    X = random.normal(size=(150, 3000))[people] + 0.1 * random.normal(size=(210, 3000))
    y = random.normal(size=150)[people]
    assert sites_figure(X, y, site) > 0.4
    assert abs(sites_figure(X, y, site, people)) < 0.25


def test_sites_are_not_held_out_if_everyone_visited_both():
    random, people = np.random.default_rng(0), np.arange(80) // 2
    assert sites_figure(random.normal(size=(80, 9)), people % 2, np.arange(80) % 2, people) is None


def test_tuning_scores_only_rows_of_its_training_set():
    rows = np.arange(30) < 15
    splits = splits_within(rows[None], np.arange(30) % 3)
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(15))
