import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nilearn.mass_univariate import permuted_ols
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.ndimage import label

from pedecure.decomposition import matrix
from pedecure.decomposition.dask_matrix import DaskMatrix
from pedecure.decomposition.design import Design
from pedecure.decomposition.matrix import MemoryMatrix
from pedecure.decomposition.terms import as_terms
from pedecure.evaluation.featurewise import batches, effects, passes
from pedecure.evaluation.featurewise.effects import feature_effects
from pedecure.evaluation.featurewise.enhancement import Enhancement
from pedecure.evaluation.featurewise.nulls import false_discovery_p
from pedecure.evaluation.featurewise.tiles import SparseTile, Tile, statistic
from pedecure.evaluation.featurewise.units import Units
from pedecure.evaluation.featurewise.versions import prepare
from pedecure.evaluation.plan import Plan


def plan_of(outcome, nuisance, seed=0, **more):
    return Plan.make(Design(as_terms(outcome, "y"), as_terms(nuisance, "a")), 3, seed=seed, **more)


def planted(n=90, p=40, seed=0):
    """The first four features rise with the outcome, and all of them with age."""
    random = np.random.default_rng(seed)
    age = random.normal(60, 8, n)
    y = 3 * (age / 8 + random.normal(size=n))
    x = 100 + 5 * random.normal(size=(n, p)) + age[:, None]
    x[:, :4] += 1.5 * y[:, None]
    return x, y, {"age": age, "sex": random.choice(["F", "M"], n)}


def chain(p):
    return Enhancement(sparse.csr_array(sparse.eye(p, k=1) + sparse.eye(p, k=-1)), 0.5)


def test_effects_and_t_are_those_of_an_ordinary_regression():
    x, y, nuisance = planted()
    plan = plan_of(y, nuisance)
    found = feature_effects(MemoryMatrix(x), plan, 19)
    columns = np.column_stack([y, plan.design.basis.columns])
    slopes, squares, *_ = np.linalg.lstsq(columns, x)
    df = len(x) - columns.shape[1]
    errors = np.sqrt(squares / df * np.linalg.inv(columns.T @ columns)[0, 0])
    assert found.df == df
    assert_allclose(found.slopes[0], slopes[0])
    assert_allclose(found.statistic, slopes[0] / errors)


def test_agreement_with_nilearn_where_everyone_is_equally_variable():
    x, y, nuisance = planted(n=300)
    x[:, 4:12] += np.outer(y, np.linspace(0.1, 0.4, 8))
    plan = plan_of(y, nuisance)
    found = feature_effects(MemoryMatrix(x), plan, 2000)
    theirs = permuted_ols(y[:, None], x, plan.design.basis.columns[:, 1:], n_perm=2000, random_state=0)
    assert_allclose(found.statistic, theirs["t"][0], rtol=1e-6)
    assert np.abs(found.p_fwe - 10 ** -theirs["logp_max_t"][0]).mean() < 0.03
    assert np.abs(found.p - 2 * stats.t.sf(np.abs(found.statistic), found.df)).mean() < 0.025
    assert found.surviving[:4].all() and not found.surviving[12:].any()
    assert (found.p <= found.p_fwe).all() and (found.p <= found.p_fdr).all()


def test_several_groups_give_f_and_each_level_against_the_first():
    random = np.random.default_rng(0)
    group, x = np.resize(["a", "b", "c"], 75), random.normal(size=(75, 20))
    x[group == "c", 0] += 2
    found = feature_effects(MemoryMatrix(x), plan_of(group, None), 99)
    a, b, c = (x[group == level] for level in "abc")
    assert_allclose(found.statistic, stats.f_oneway(a, b, c).statistic)
    table = found.table()
    assert_allclose(
        [table["effect_y_b"], table["effect_y_c"]], [b.mean(0) - a.mean(0), c.mean(0) - a.mean(0)]
    )
    assert "F" in table and np.flatnonzero(found.surviving).tolist() == [0]


def test_before_and_after_gives_the_paired_t():
    random, people = np.random.default_rng(0), np.repeat(np.arange(20), 2)
    x = 10 * random.normal(size=(20, 30))[people] + random.normal(size=(40, 30))
    x[1::2, :3] += 2.5
    plan = plan_of(np.tile(["a", "b"], 20), {"age": random.normal(size=20)[people]}, groups=people)
    found = feature_effects(MemoryMatrix(x), plan, 199)
    assert_allclose(found.statistic, stats.ttest_rel(x[1::2], x[::2]).statistic)
    assert found.df == 19 and np.flatnonzero(found.surviving).tolist() == [0, 1, 2]


@pytest.mark.parametrize("size", [60, 2])
def test_differences_between_blocks_are_no_evidence(size):
    random, blocks = np.random.default_rng(0), np.arange(240) // size
    offsets = 3 * random.normal(size=240)[blocks]
    y, x = offsets + random.normal(size=240), random.normal(size=(240, 30))
    x[:, 0] += offsets
    x[:, 1] += y - offsets
    found = feature_effects(MemoryMatrix(x), plan_of(y, None, blocks=blocks), 199)
    columns = np.column_stack([y, pd.get_dummies(blocks)]).astype(float)
    assert_allclose(found.slopes[0], np.linalg.lstsq(columns, x)[0][0])
    assert found.df == 240 - columns.shape[1] and np.flatnonzero(found.p_fdr <= 0.01).tolist() == [1]


@given(st.integers(0, 1000), st.integers(1, 3), st.sampled_from([1, 2, 5, 12]))
def test_the_statistic_is_the_sandwich_form(seed, k, size):
    random, n = np.random.default_rng(seed), 96
    codes = random.permutation(n) if size == 1 else random.integers(0, n // size, n)
    nuisance = np.linalg.qr(np.column_stack([np.ones(n), random.normal(size=(n, 2))]))[0]
    maker = np.eye(n) - nuisance @ nuisance.T
    x, y = random.normal(size=(n, 5)), random.normal(size=(k, n))
    units = Units(codes, nuisance)
    versions = prepare(y[None], lambda values: values @ maker, units, np.float64)
    tile = Tile(x, lambda values: values @ maker, units)
    found = statistic(tile.correlations(versions.columns), tile.spreads(versions))[:, 0]

    values, vectors = np.linalg.eigh(maker * (codes[:, None] == codes))
    e = maker @ y.T
    enlarged = (vectors / np.sqrt(values)) @ vectors.T @ e
    for s, value in zip((maker @ x).T, found, strict=True):
        sums = pd.DataFrame(s[:, None] * enlarged).groupby(codes).sum().to_numpy()
        unexplained = np.linalg.lstsq(e, s)[1][0] / (s @ s)
        assert value == pytest.approx(s @ e @ np.linalg.solve(sums.T @ sums, s @ e) / unexplained)


@given(st.integers(0, 1000), st.integers(1, 2))
def test_sparse_tiles_match_dense_ones(seed, k):
    random, n = np.random.default_rng(seed), 200
    x = (random.random((n, 6)) < 0.1).astype(np.uint8)
    x[:, 0], x[:50] = 0, 0
    nuisance = np.linalg.qr(np.column_stack([np.ones(n), random.normal(size=(n, 2))]))[0]
    maker, units = np.eye(n) - nuisance @ nuisance.T, Units(np.arange(n), nuisance)
    versions = prepare(random.normal(size=(1, k, n)), lambda values: values @ maker, units, np.float64)
    dense, thin = (
        Tile(x, lambda values: values @ maker, units),
        SparseTile(x[20:], np.arange(20, n), nuisance),
    )
    assert_allclose(thin.correlations(versions.columns), dense.correlations(versions.columns), atol=1e-12)
    assert_allclose(thin.energies(), dense.energies(), atol=1e-12)
    for pair, spread in dense.spreads(versions).items():
        assert_allclose(thin.spreads(versions)[pair], spread, atol=1e-12)
    assert_allclose(thin.shuffled_spreads(versions)[0, 0][1:], dense.spreads(versions)[0, 0][1:], rtol=0.3)


def test_the_sparse_route_finds_the_same_lesions(monkeypatch):
    random = np.random.default_rng(0)
    x = (random.random((400, 300)) < 0.1).astype(np.uint8)
    plan = plan_of(2.0 * x[:, :3].sum(axis=1) + random.normal(size=400), {"size": x.sum(axis=1) * 1.0})
    monkeypatch.setattr(passes, "MANY_FEATURES", 100)
    thin, dense = (feature_effects(MemoryMatrix(values), plan, 199) for values in (x, x.astype(float)))
    assert_allclose(thin.statistic, dense.statistic)
    assert_allclose(thin.p_fwe, dense.p_fwe, atol=0.06)
    assert thin.surviving[:3].all()


def test_blocks_batches_and_dask_change_nothing(monkeypatch):
    x, y, nuisance = planted(p=700)
    plan = plan_of(y, nuisance)
    monkeypatch.setattr(passes, "MANY_FEATURES", 100)
    monkeypatch.setattr(batches, "MANY_FEATURES", 100)
    monkeypatch.setattr(batches, "_FEWEST_FLIPS", 5)
    whole = feature_effects(MemoryMatrix(x), plan, 40, chain(700)).table()
    monkeypatch.setattr(matrix, "block_width", lambda *_: 130)
    monkeypatch.setattr(batches, "_VALUES_PER_BATCH", 5000)
    monkeypatch.setattr(effects, "_MAP_VALUES", 2100)
    for features in (MemoryMatrix(x), DaskMatrix(da.from_array(x, chunks=(-1, 333)))):
        for name, values in feature_effects(features, plan, 40, chain(700)).table().items():
            assert_allclose(values, whole[name], rtol=1e-3, err_msg=name)


def test_features_that_are_constant_or_all_nuisance_or_all_outcome():
    x, y, nuisance = planted()
    x[:, 5], x[:, 6], x[:, 7] = 3.3, 2 * nuisance["age"], 2 * y
    found = feature_effects(MemoryMatrix(x), plan_of(y, nuisance), 99)
    assert found.statistic[5:7].tolist() == [0, 0] and found.p[5:7].tolist() == [1, 1]
    assert found.slopes[0, 7] == pytest.approx(2) and found.surviving[[0, 1, 2, 3, 7]].all()
    assert all(np.isfinite(values).all() for values in found.table().values())


@pytest.mark.parametrize("scenario", ["small noisy group", "families", "lesions"])
def test_the_family_wise_error_holds_where_a_permuted_t_fails(scenario):
    rejected = []
    for seed in range(100):
        random, groups = np.random.default_rng(seed), None
        x, nuisance = random.normal(size=(150, 60)), random.normal(size=150)
        if scenario == "small noisy group":
            y = 1.0 * (np.arange(150) < 25)
            x[:25] *= 2
        elif scenario == "families":
            groups = np.arange(150) // 3
            x, y = x + 2 * x[groups], random.normal(size=50)[groups]
        else:
            nuisance = random.beta(1, 6, 150)
            x, y = (
                1.0 * (random.random(x.shape) < nuisance[:, None]),
                nuisance * (1 + random.normal(size=150)),
            )
        rejected.append(feature_effects(MemoryMatrix(x), plan_of(y, nuisance, seed, groups=groups), 39))
    assert sum(one.surviving.any() for one in rejected) <= 10


@given(st.lists(st.integers(1, 40), min_size=1))
def test_false_discovery_rates_match_scipy(counts):
    p = np.array(counts) / 40
    assert_allclose(false_discovery_p(p), stats.false_discovery_control(p))


def test_enhancement_is_the_integral_over_thresholds():
    heights = np.convolve(np.random.default_rng(0).normal(size=60), np.ones(4), "same")
    heights = np.round(heights * 64) / 64
    expected, step = np.zeros(60), 0.002
    for threshold in np.arange(step / 2, np.abs(heights).max(), step):
        for sign in (1, -1):
            clusters = label(sign * heights >= threshold)[0]
            expected += (clusters > 0) * np.bincount(clusters)[clusters] ** 0.5 * threshold**2 * step
    assert_allclose(chain(60)(heights[None])[0], expected, rtol=0.01, atol=1e-4)


def test_enhancement_finds_a_broad_weak_effect():
    random = np.random.default_rng(0)
    y, x = np.resize([0.0, 1], 80), random.normal(size=(80, 600))
    x[:, 100:200] -= 0.6 * y[:, None]
    found = feature_effects(MemoryMatrix(x), plan_of(y, None), 199, chain(600))
    assert found.surviving[100:200].sum() > 2 * np.sum(found.p_fwe <= 0.05) > 0
    assert not found.surviving[:90].any() and not found.surviving[210:].any()
    assert (found.tfce[found.surviving] < 0).all()
