"""Every method on the same folds."""

from dataclasses import replace

import numpy as np

from pedecure.decomposition.gram import Gram
from pedecure.decomposition.methods import Acpca, Method, Pca, Pedecure, Pls
from pedecure.evaluation.heldout import Validated, validate
from pedecure.evaluation.plan import Plan
from pedecure.resources import in_threads

PUBLISHED = "pedecure-published"


def rivals(chosen: Method, plan: Plan) -> dict[str, Method]:
    """The methods that apply to this design, by name, the chosen one first."""
    methods: dict[str, Method] = {
        "pedecure": Pedecure(),
        PUBLISHED: Pedecure("published"),
        "pca": Pca(),
        "pls": Pls(),
        "acpca": Acpca(),
    }
    if plan.design.k > 1 or not plan.design.nuisance:
        del methods[PUBLISHED]
    if not plan.design.nuisance:
        del methods["acpca"]
    return {chosen.name: chosen} | {name: method for name, method in methods.items() if name != chosen.name}


def compare(chosen: Validated, gram: Gram, plan: Plan) -> dict[str, Validated]:
    """Validate the rivals of a method, with as many components as it has."""
    methods = rivals(chosen.method, plan)
    del methods[chosen.method.name]

    def run(name: str) -> Validated:
        return validate(methods[name], gram, plan, 1 if name == PUBLISHED else chosen.count)

    # The slowest go first, so that the threads finish together.
    order = list(reversed(methods))
    found = dict(zip(order, in_threads(run, order), strict=True))
    found = {chosen.method.name: chosen} | {name: found[name] for name in methods}
    if PUBLISHED in found:
        found[PUBLISHED] = _with_residuals(found[PUBLISHED], found["pedecure"])
    return found


def _with_residuals(first: Validated, source: Validated) -> Validated:
    """Residual components do not depend on the tuning, so they are found once."""
    whole, *by_fold = (
        replace(own, directions=np.concatenate([own.directions, other.directions[1:]]))
        for own, other in zip((first.whole, *first.by_fold), (source.whole, *source.by_fold), strict=True)
    )
    return replace(first, whole=whole, by_fold=by_fold)
