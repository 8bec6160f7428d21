"""What every method must do, including one that somebody adds as a subclass."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pedecure.decomposition.design import Design
from pedecure.decomposition.matrix import MemoryMatrix
from pedecure.decomposition.methods import METHODS, Method, Pedecure, Whitened
from pedecure.decomposition.terms import as_terms
from pedecure.errors import UsageError
from pedecure.evaluation.analysis import Request, analyse
from pedecure.evaluation.heldout import validate
from pedecure.evaluation.plan import Plan
from tests import oracle


@dataclass(frozen=True)
class Tilted(Whitened):
    """Another fit than its parent's, and nothing else."""

    def fit(self, gram, design, masks, splits, count):
        fits = super().fit(gram, design, masks, splits, count)
        tilt = np.linalg.qr(np.eye(gram.factor.shape[1]) + 0.1 * np.tri(gram.factor.shape[1]))[0]
        tilt *= np.sign(tilt.diagonal())
        return [replace(fit, directions=fit.directions @ tilt) for fit in fits]


EVERY = [
    *(method.from_options() for method in METHODS.values()),
    Pedecure("cv"),
    Pedecure("published"),
    Pedecure(2.0),
    Tilted(),
]
TESTED = [method for method in EVERY if method.is_tested]


def label(method):
    return f"{type(method).__name__}-{getattr(method, 'penalty', '')}"


def prepared(classes=2):
    X, y, nuisance = oracle.problem(0, 60, 30, classes=classes)
    plan = Plan.make(Design(as_terms(y, "y"), as_terms(nuisance, "a")), 4)
    return X, plan, plan.reduce(MemoryMatrix(X), False, 3)


@pytest.mark.parametrize("method", TESTED, ids=label)
def test_the_tested_statistic_comes_from_the_written_scores(method):
    X, plan, _ = prepared()
    evidence = analyse(MemoryMatrix(X), plan, Request(method, False, 2, 19, 0), X[:, 0]).evidence
    basis, outcome = oracle.wide_basis(oracle.problem(0, 60, 30)[2]), plan.design.columns[0]
    for name in ("PC1", "ADJ1"):
        expected = oracle.studentised(evidence.scores[name].to_numpy(), outcome, basis)
        assert evidence.test.statistics[name] == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("method", TESTED, ids=label)
def test_a_shortcut_gives_what_refitting_gives(method):
    _, plan, gram = prepared()
    versions = np.random.default_rng(1).normal(size=(3, 1, 60))
    arguments = (gram, plan.design, versions, plan.training, plan.folds)
    assert_allclose(method.outcome_scores(*arguments), Method.outcome_scores(method, *arguments), atol=1e-7)
    observed = method.outcome_scores(gram, plan.design, plan.design.columns[None, :1], *arguments[3:])
    written = validate(method, gram, plan, 1)
    assert_allclose(observed[0].T, np.hstack([written.held_out, written.adjusted_held_out]), atol=1e-7)


@pytest.mark.parametrize("method", [Whitened(), Pedecure("cv")], ids=["auto", "cv"])
def test_with_several_outcome_columns_the_tested_scores_span_the_written_ones(method):
    _, plan, gram = prepared(classes=3)
    (tested,) = method.outcome_scores(
        gram, plan.design, plan.design.columns[None, :2], plan.training, plan.folds
    )
    written = validate(method, gram, plan, 2).held_out
    for rows in ~plan.training:
        assert_allclose(oracle.left_by(tested[:2, rows].T, written[rows]), 0, atol=1e-7)


@pytest.mark.parametrize("method", EVERY, ids=label)
def test_components_are_orthonormal_and_a_frozen_method_repeats_them(method):
    _, plan, gram = prepared()
    fit = validate(method, gram, plan, 3).whole
    assert_allclose(fit.directions @ fit.directions.T, np.eye(3), atol=1e-9)
    frozen = method.frozen(fit)
    (again,) = frozen.fit(gram, plan.design, np.ones((1, 60), dtype=bool), [], 3)
    assert type(frozen) is type(method)
    # The whitened fit leaves out shrinkages that have under 1% of its blend.
    closeness = 0.001 if method.whitens else 1e-8
    assert_allclose(np.abs(np.vecdot(again.directions, fit.directions)), 1, atol=closeness)


@pytest.mark.parametrize("method", EVERY, ids=label)
def test_a_method_describes_itself(method):
    _, plan, gram = prepared()
    fit = validate(method, gram, plan, 3).whole
    assert method.title in next(method.published_sentences("We used", fit, plan.design))


def test_a_setting_that_a_method_cannot_use_is_refused():
    with pytest.raises(UsageError, match="--method pls has no use for --penalty"):
        METHODS["pls"].from_options(penalty=1.0)
