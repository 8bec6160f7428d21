"""Intervals, added value, calibration and the comparison of cohorts, against independent computations."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import r2_score, roc_auc_score, roc_curve
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from pedecure.decomposition.design import Design
from pedecure.decomposition.folds import members
from pedecure.decomposition.terms import as_categories, as_terms
from pedecure.evaluation.calibration import Calibration, held_out_predictions
from pedecure.evaluation.external import counterpart
from pedecure.evaluation.intervals import Sampling, auc_of, mean_of, r_squared_of
from pedecure.evaluation.prediction import Predictor, added_value_table
from pedecure.evaluation.shift import shift_table, summarise
from pedecure.report.performance_charts import roc_points


def term(values, name="y"):
    return as_categories(as_terms({name: values}, "")[0])


@pytest.mark.parametrize("figure", ["auc", "r2"])
def test_influences_give_the_jackknifes_standard_error(figure):
    random = np.random.default_rng(0)
    y = random.normal(size=150)
    x = (0.5 * y + random.normal(size=150)).round(1)
    if figure == "auc":
        y, estimate, oracle = y > 0.4, auc_of(x, y > 0.4), roc_auc_score
    else:
        estimate, oracle = r_squared_of(x[:, None], y[:, None]), r2_score
    left_out = [oracle(np.delete(y, row), np.delete(x, row)) for row in range(150)]
    assert estimate.value == pytest.approx(oracle(y, x))
    assert np.linalg.norm(estimate.influence) == pytest.approx(np.std(left_out) * np.sqrt(149), rel=0.05)


def test_independent_intervals_are_close_to_the_textbooks():
    x, y = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], 2000).T
    found = Sampling().correlation(x - x.mean(), y - y.mean(), 1999)
    assert_allclose(found[1:], stats.pearsonr(x, y).confidence_interval(), atol=0.003)
    assert_allclose(
        Sampling().plain(mean_of(x))[1:], stats.ttest_1samp(x, 0).confidence_interval(), atol=1e-4
    )


def test_copies_within_groups_do_not_narrow_an_interval():
    x, y = np.random.default_rng(0).normal(size=(2, 200))
    once = Sampling().auc(auc_of(x, y > 0), (100, 100))
    groups = np.tile(np.arange(200), 5)
    copied = Sampling(groups).auc(auc_of(x[groups], y[groups] > 0), (500, 500))
    assert_allclose(copied, once, atol=0.005)


@given(st.integers(0, 999), st.integers(1, 20), st.integers(1, 20), st.floats(0, 50), st.booleans())
def test_an_aucs_interval_holds_it_and_has_width_even_at_one(seed, positives, negatives, gap, held_out):
    positive = np.arange(positives + negatives) < positives
    scores = np.random.default_rng(seed).normal(size=len(positive)).round() + gap * positive
    value, low, high = Sampling(None, held_out).auc(auc_of(scores, positive), (positives, negatives))
    assert -1e-9 <= low <= value + 1e-9 and value - 1e-9 <= high <= 1 + 1e-9 and high - low > 0.02
    false, true = roc_points(scores, positive)
    assert np.trapezoid(true, false) == pytest.approx(np.trapezoid(*roc_curve(positive, scores)[1::-1]))


def test_added_value_is_the_gain_of_two_cross_validated_regressions():
    random, folds = np.random.default_rng(0), np.arange(300) % 5
    age, score, noise = random.normal(size=(3, 300))
    y = age**2 + 0.7 * score + noise
    design = Design(as_terms(y, "y"), as_terms(age, "age"))
    # A score that is only a curve of age adds nothing, and nor does one that goes the wrong way.
    scores = {"real": score, "curve": age**2, "backwards": -score}
    predictors = {name: Predictor(values[:, None], True) for name, values in scores.items()}
    table = added_value_table(predictors, design, ~members(folds), Sampling()).set_index("component")
    alone, both = (
        r2_score(y, cross_val_predict(LinearRegression(), columns, y, cv=PredefinedSplit(folds)))
        for columns in (design.curved.columns, np.column_stack([design.curved.columns, score]))
    )
    assert_allclose(
        table.loc["real", ["nuisance_alone", "with_score", "value"]].astype(float),
        [alone, both, both - alone],
    )
    assert table.loc["real", "low"] > 0 > table.loc["curve", "low"]
    assert table.loc["backwards", "value"] == pytest.approx(0, abs=1e-9)


def test_probabilities_are_those_of_logistic_regression_and_stay_finite():
    random = np.random.default_rng(0)
    scores = 5 + 0.01 * random.normal(size=3000)
    ill = 100 * (scores - 5) + random.logistic(size=3000) > 1
    standard = 100 * (scores[:, None] - 5)
    expected = LogisticRegression(C=1e9).fit(standard, ill).predict_proba(standard)[:, 1]
    assert_allclose(Calibration.fit(scores, term(ill)).predict(scores), expected, atol=0.003)
    apart = Calibration.fit(1.0 * ill[:40], term(ill[:40])).predict(np.array([0.0, 1]))
    assert 0.01 < apart[0] < 0.1 and 0.9 < apart[1] < 0.99
    assert Calibration.fit(-scores, term(ill)).slope == 0


def test_a_persons_own_outcome_does_not_move_their_prediction():
    scores, noise = np.random.default_rng(0).normal(size=(2, 60))
    y, training = scores + noise, ~members(np.arange(60) % 4)
    before = held_out_predictions(scores, term(y), training)
    y[0] += 50
    after = held_out_predictions(scores, term(y), training)
    assert after[0] == before[0] and after[1] != before[1]


def test_summaries_hold_no_extreme_value_and_no_rare_level():
    age = np.r_[np.linspace(20, 40, 99), 97]
    summaries = summarise(as_terms({"age": age, "site": ["a"] * 60 + ["b"] * 38 + ["rare"] * 2}, ""))
    assert summaries["age"].high == pytest.approx(np.sort(age)[-5:].mean(), abs=0.01)
    assert summaries["site"].shares == {"a": 0.6, "b": 0.38}
    assert summarise(as_terms(age[:19], "age")) == {}


def test_only_a_cohort_that_differs_is_notable():
    def people(n, oldest, sites, sexes):
        columns = {"age": random.uniform(20, oldest, n), "site": random.choice(sites, n)}
        return as_terms(columns | {"sex": random.choice(sexes, n)}, "")

    random = np.random.default_rng(0)
    trained = summarise(people(200, 40, ["a", "b"], ["F", "M"]))
    assert not shift_table(trained, people(100, 40, ["A", "B"], ["F", "M"]))["notable"].any()
    table = shift_table(trained, people(1000, 80, ["a", "c"], [1, 2]))
    assert list(table["notable"]) == [True, True, False]
    assert_allclose(table["outside"], [2 / 3, 1 / 2, np.nan], atol=0.06)


@pytest.mark.parametrize(
    ("name", "levels", "given", "truth", "signed"),
    [
        ("dx", ["control", "patient"], False, [0, 1], True),
        ("group", ["Control", "PATIENT"], False, [0, 1], True),
        ("dx", ["patient", "control"], True, [1, 0], False),
        ("dx", ["1", "2"], False, None, False),
        ("dx", ["2", "1"], True, [0, 1], True),
        ("dx", ["a", "b", "c"], True, None, False),
    ],
)
def test_an_outcomes_codes_are_matched_and_never_guessed(name, levels, given, truth, signed):
    design = Design(as_terms({name: pd.Categorical(levels, levels)}, ""), ())
    found = counterpart(design, Calibration("dx", ("control", "patient"), 0, 1, 0.5), given)
    assert (None if found.truth is None else list(found.truth), found.signed) == (truth, signed)
    assert truth or found.remark
