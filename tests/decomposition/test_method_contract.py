"""What every method must do, including one that somebody adds as a subclass."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pedecure.decomposition.design import Design
from pedecure.decomposition.matrix import MemoryMatrix
from pedecure.decomposition.methods import METHODS, Method, Pedecure
from pedecure.decomposition.terms import as_terms
from pedecure.errors import UsageError
from pedecure.evaluation.analysis import Request, analyse
from pedecure.evaluation.heldout import validate
from pedecure.evaluation.plan import Plan
from tests import oracle


@dataclass(frozen=True)
class Tilted(Pedecure):
    """Another fit than its parent's, and nothing else."""

    def fit(self, gram, design, masks, splits, count):
        fits = super().fit(gram, design, masks, splits, count)
        tilt = np.linalg.qr(np.eye(gram.factor.shape[1]) + 0.1 * np.tri(gram.factor.shape[1]))[0]
        tilt *= np.sign(tilt.diagonal())
        return [replace(fit, directions=fit.directions @ tilt) for fit in fits]


EVERY = [*(method() for method in METHODS.values()), Pedecure("published"), Pedecure(2.0), Tilted()]
TESTED = [method for method in EVERY if method.is_tested]


def prepared(classes=2):
    X, y, nuisance = oracle.problem(0, 60, 30, classes=classes)
    plan = Plan.make(Design(as_terms(y, "y"), as_terms(nuisance, "a")), 4)
    return X, plan, plan.reduce(MemoryMatrix(X), False, 3)


@pytest.mark.parametrize("method", TESTED, ids=repr)
def test_the_tested_statistic_comes_from_the_written_scores(method):
    X, plan, _ = prepared()
    evidence = analyse(MemoryMatrix(X), plan, Request(method, False, 2, 19, 0), X[:, 0]).evidence
    terms = [plan.design.columns[at].T for at in plan.design.slices]
    assert evidence.test.statistic == pytest.approx(oracle.partial(evidence.scores[:, 0], terms, 0), abs=1e-8)


@pytest.mark.parametrize("method", TESTED, ids=repr)
def test_a_shortcut_gives_what_refitting_gives(method):
    _, plan, gram = prepared()
    versions = np.random.default_rng(1).normal(size=(3, 1, 60))
    arguments = (gram, plan.design, versions, plan.training, plan.folds)
    assert_allclose(method.outcome_scores(*arguments), Method.outcome_scores(method, *arguments), atol=1e-7)


@pytest.mark.parametrize("method", EVERY, ids=repr)
def test_components_are_orthonormal_and_a_frozen_method_repeats_them(method):
    _, plan, gram = prepared()
    fit = validate(method, gram, plan, 3).whole
    assert_allclose(fit.directions @ fit.directions.T, np.eye(3), atol=1e-9)
    frozen = method.frozen(fit)
    (again,) = frozen.fit(gram, plan.design, np.ones((1, 60), dtype=bool), [], 3)
    assert type(frozen) is type(method)
    assert_allclose(np.abs(np.vecdot(again.directions, fit.directions)), 1, atol=1e-8)


@pytest.mark.parametrize("method", EVERY, ids=repr)
def test_a_method_describes_itself(method):
    _, plan, gram = prepared()
    fit = validate(method, gram, plan, 3).whole
    assert method.title in next(method.published_sentences("We used", fit, plan.design))


def test_a_setting_that_a_method_cannot_use_is_refused():
    with pytest.raises(UsageError, match="--method pls has no use for --penalty, --n-permutations"):
        METHODS["pls"].from_options(10, penalty=1.0)
