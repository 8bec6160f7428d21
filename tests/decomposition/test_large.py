"""The operator form for large n and p, made to start early, against the complete factor."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pedecure import PeDecURe
from pedecure.decomposition import reduction
from pedecure.decomposition.design import Design
from pedecure.decomposition.matrix import MemoryMatrix
from pedecure.decomposition.methods import Pedecure, Whitened
from pedecure.decomposition.terms import as_terms
from pedecure.evaluation.analysis import Request, analyse
from pedecure.evaluation.biased_samples import StudySettings
from pedecure.evaluation.heldout import validate
from pedecure.evaluation.permutation import large_sample_test
from pedecure.evaluation.plan import Plan
from tests import oracle


def problem(n):
    X, y, nuisance = oracle.problem(0, n, 700)
    random = np.random.default_rng(1)
    return X + random.normal(size=(n, 3)) * [1, 0.7, 0.5] @ random.normal(size=(3, 700)), y, nuisance


def complete_and_partial(monkeypatch, compute):
    complete = compute()
    monkeypatch.setattr(reduction, "LARGEST_COMPLETE", 300)
    return complete, compute()


@pytest.mark.parametrize("standardize", [False, True])
def test_the_estimator_agrees(monkeypatch, standardize):
    data = problem(400)
    complete, partial = complete_and_partial(
        monkeypatch, lambda: PeDecURe(penalty="cv", standardize=standardize).fit(*data)
    )
    assert_allclose(partial.tuning_path_["criterion"], complete.tuning_path_["criterion"], atol=1e-8)
    assert_allclose(partial.components_[0], complete.components_[0], atol=1e-9)
    assert_allclose(partial.components_[1:], complete.components_[1:], atol=1e-4)


def test_noise_estimated_on_a_sample_barely_moves_the_component(monkeypatch):
    data = problem(900)
    complete, partial = complete_and_partial(
        monkeypatch, lambda: PeDecURe(1, penalty=np.inf, correction=1).fit(*data)
    )
    uncorrected = PeDecURe(1, penalty=np.inf).fit(*data)
    error, correction = (
        np.linalg.norm(own.components_ - complete.components_) for own in (partial, uncorrected)
    )
    assert error < 0.05 * correction


def test_a_whole_analysis_agrees_and_names_its_cheaper_defaults(monkeypatch):
    X, y, nuisance = problem(400)
    plan = Plan.make(Design(as_terms(y, "y"), as_terms(nuisance, "a")))

    def run(permutations=9, subsamples=6, study=None):
        request = Request(Pedecure(), False, 3, permutations, subsamples, ["site"], study)
        return analyse(MemoryMatrix(X.copy()), plan, request, X.mean(axis=1))

    complete, partial = complete_and_partial(monkeypatch, run)
    assert (complete.fit.exact, partial.fit.exact) == (True, False)
    assert_allclose(partial.evidence.scores["PC1"], complete.evidence.scores["PC1"], atol=1e-7)
    assert_allclose(
        partial.fit.in_sample.filter(like="PC"),
        (X - X.mean(axis=0)) @ partial.fit.projection.components.T,
        atol=1e-7,
    )
    statistics = [one.evidence.test.statistics for one in (partial, complete)]
    assert statistics[0]["PC1"] == pytest.approx(statistics[1]["PC1"])
    assert statistics[0]["ADJ1"] == pytest.approx(statistics[1]["ADJ1"], rel=0.02)
    assert_allclose(partial.maps.stability, complete.maps.stability, rtol=1e-5, atol=1e-6)
    by_site = [one.comparison.sites[0].scores["PC1"] for one in (partial, complete)]
    assert np.corrcoef(*by_site)[0, 1] > 0.97  # a large study tunes on three folds there
    monkeypatch.setattr("pedecure.evaluation.analysis.LARGEST_COMPLETE", 300)
    default = run(None, None, StudySettings(2))
    assert (default.evidence.test.kind, default.maps.stability_method) == (
        "large-sample",
        "jackknife over 10 folds",
    )
    assert default.evidence.test.p < 1e-6
    assert default.resampling.train_size == 150


def test_a_tall_matrix_with_sampled_noise_gives_nearly_the_exact_component(monkeypatch):
    data, model = oracle.problem(0, 3500, 40), PeDecURe(1, penalty=np.inf, correction=1)
    exact, uncorrected = model.fit(*data).components_, PeDecURe(1, penalty=np.inf).fit(*data).components_
    monkeypatch.setattr("pedecure.decomposition.gram._MOST_WORK_FOR_EXACT_NOISE", 0)
    assert (
        0 < np.linalg.norm(model.fit(*data).components_ - exact) < 0.05 * np.linalg.norm(uncorrected - exact)
    )


@pytest.mark.parametrize("decay", [0.0, 0.5, 1.0])
def test_the_whitened_fit_keeps_the_exact_fits_signal(monkeypatch, decay):
    random = np.random.default_rng(0)
    age, y = random.normal(size=(2, 3500))
    spreads = 30**decay * np.arange(1, 701) ** -(decay / 2)
    X = (
        random.normal(size=(3500, 700)) * spreads
        + np.column_stack([y, age]) @ random.normal(size=(2, 700)) / 8
    )
    plan = Plan.make(Design(as_terms(y[:500], "y"), as_terms(age[:500], "a")), 5)

    def signal():
        analysis = analyse(MemoryMatrix(X[:500]), plan, Request(Whitened(), False, 1, 0, 0), X[:500, 0])
        weights = [analysis.fit.projection.components[0], analysis.fit.adjustment.projection.components[0]]
        new = [oracle.partial(X[500:] @ one, [y[500:, None], age[500:, None]], 0) for one in weights]
        return np.r_[new, analysis.evidence.associations.query("variable == 'y'")["partial_r"]]

    exact, approximate = complete_and_partial(monkeypatch, signal)
    assert (approximate > 0.97 * exact).all() and (approximate < 1.05 * exact).all()


def test_the_whitened_fit_of_a_large_study_finds_nothing_in_noise(monkeypatch):
    monkeypatch.setattr(reduction, "LARGEST_COMPLETE", 100)
    found = []
    for seed in range(20):
        random = np.random.default_rng(seed)
        plan = Plan.make(
            Design(as_terms(random.normal(size=150), "y"), as_terms(random.normal(size=150), "a")), 3
        )
        fit = validate(
            Whitened(), plan.reduce(MemoryMatrix(random.normal(size=(150, 400))), False, 1), plan, 1
        )
        found.append(large_sample_test([fit], plan).statistic)
    assert abs(np.mean(found)) < 3 * np.sqrt(2 / 20)
