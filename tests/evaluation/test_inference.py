"""The intervals, the maps and the sites, against naive refits and planted truths."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from pedecure import PeDecURe
from pedecure.decomposition.design import Design
from pedecure.decomposition.folds import splits_within
from pedecure.decomposition.matrix import MemoryMatrix
from pedecure.decomposition.methods import Pedecure, Whitened
from pedecure.decomposition.terms import as_terms
from pedecure.evaluation import confounding, importance
from pedecure.evaluation.analysis import Request, analyse
from pedecure.evaluation.heldout import validate
from pedecure.evaluation.leakage import leakage_table
from pedecure.evaluation.plan import Plan
from tests import oracle


def planned(y, nuisance, **options):
    return Plan.make(Design(as_terms(y, "y"), as_terms(nuisance, "a")), **options)


@pytest.mark.parametrize("method", [Whitened(), Pedecure()], ids=["auto", "cv"])
@pytest.mark.parametrize("complete", [True, False])
def test_stability_ratios_of_noise_are_standard_normal(monkeypatch, method, complete):
    monkeypatch.setattr("pedecure.decomposition.reduction.LARGEST_COMPLETE", 2000 if complete else 100)
    random = np.random.default_rng(0)
    plan = planned(np.arange(200) % 2, random.normal(size=200))
    gram = plan.reduce(MemoryMatrix(random.normal(size=(200, 6000))), False, 1)
    ratios, _ = importance.stability(validate(method, gram, plan, 1), gram, plan, None)
    assert ratios.std() == pytest.approx(1, abs=0.08)
    assert np.mean(np.abs(ratios) > 3) < 0.006


def test_stability_finds_the_planted_features():
    random, y = np.random.default_rng(0), np.arange(120) % 2
    X, plan = (
        random.normal(size=(120, 300)) + np.outer(y, np.arange(300) < 20),
        planned(y, random.normal(size=120)),
    )
    gram = plan.reduce(MemoryMatrix(X), False, 1)
    (ratios,), _ = importance.stability(validate(Whitened(), gram, plan, 1), gram, plan, None)
    assert np.mean(np.argsort(-ratios)[:20] < 20) > 0.8


@pytest.mark.parametrize("name", ["age", "linear(age)"])
def test_leakage_along_a_curve_is_seen_and_so_is_a_changing_spread(name):
    random = np.random.default_rng(0)
    age, y, noise = random.uniform(20, 80, 400), np.arange(400) % 2, random.normal(size=400)
    scores = pd.DataFrame({"curved": (age - 50) ** 2 / 300 + noise, "fanning": noise * age, "clean": noise})
    table = leakage_table(scores, planned(y, {name: age}).design, None, True).set_index("component")
    expected = oracle.partial(scores["curved"].to_numpy(), [y[:, None], oracle.spline_basis(age)], 1)
    assert abs(table["partial_r"]["curved"]) == pytest.approx(expected, abs=0.01)
    assert list(table["leaks"]) == [True, False, False]
    assert table["resolution"]["clean"] <= table["at_most"]["clean"] < 0.25
    assert table["spread_ratio"]["fanning"] == pytest.approx(70 / 30, rel=0.2)
    assert table["spread_ratio"].notna().sum() == 1


def test_overlap_reports_each_groups_range():
    age, y = np.r_[30:70, 60:100], pd.Series(["control"] * 40 + ["case"] * 40)
    (row,) = confounding.overlap(planned(y, {"age": age}).design).itertuples()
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
    assert_allclose(found.comparison.sites[0].scores["PC1"], scores, atol=1e-8)
    accuracy = found.performance.prediction.query("variable == 'group'").set_index("method")["value"]
    for name, values in (
        ("nuisance-alone", plan.design.curved.columns),
        ("mean-alone", X.mean(axis=1)[:, None]),
    ):
        predicted = cross_val_predict(LinearRegression(), values, y, cv=PredefinedSplit(plan.folds))
        assert accuracy[name] == pytest.approx(r2_score(y, predicted))


def test_fits_on_other_sites_are_tuned_as_the_saved_model_is():
    X, y, nuisance = oracle.problem(0, 120, 30, sites=4)
    plan = planned(y, nuisance)
    (found,) = analyse(
        MemoryMatrix(X), plan, Request(Pedecure(), False, 1, 0, 0, ["site"]), X[:, 0]
    ).comparison.sites
    train = (nuisance["site"] != "s0").to_numpy()
    model = PeDecURe(1, penalty="cv", cv=PredefinedSplit(plan.folds[train])).fit(
        X[train], y[train], nuisance[train]
    )
    assert_allclose(found.scores["PC1"][~train], model.transform(X[~train])[:, 0], atol=1e-8)


def sites_figure(X, y, site, groups=None):
    plan = planned(y, {"site": pd.Categorical(site)}, groups=groups)
    found = analyse(MemoryMatrix(X), plan, Request(Pedecure(), False, 1, 0, 0, ["site"]), X.mean(axis=1))
    return found.comparison.sites[0].associations["partial_r"][0] if found.comparison.sites else None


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
