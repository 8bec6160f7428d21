"""Every method on the same folds."""

from dataclasses import replace

import numpy as np

from pedecure.decomposition.gram import Gram
from pedecure.decomposition.methods import Acpca, Method, Pca, Pedecure, Pls
from pedecure.evaluation.heldout import Validated, validate
from pedecure.evaluation.plan import Plan
from pedecure.resources import in_threads

# PeDecURe under a tuning other than the chosen one.
CV, PUBLISHED = "pedecure-cv", "pedecure-published"


def rivals(chosen: Method, plan: Plan) -> dict[str, Method]:
    """The methods that apply to this design, by name, the chosen one first."""
    methods: dict[str, Method] = {chosen.name: chosen}
    methods.setdefault("pedecure", Pedecure())
    if plan.design.nuisance:
        tunings = {CV: Pedecure()} | ({PUBLISHED: Pedecure("published")} if plan.design.k == 1 else {})
        methods |= {name: method for name, method in tunings.items() if method != methods["pedecure"]}
    for method in (Pca(), Pls(), *([Acpca()] if plan.design.nuisance else [])):
        methods.setdefault(method.name, method)
    return methods


def compare(chosen: Validated, gram: Gram, plan: Plan) -> dict[str, Validated]:
    """Validate the rivals of a method, with as many components as it has."""
    methods = rivals(chosen.method, plan)
    del methods[chosen.method.name]

    def run(name: str) -> Validated:
        count = min(plan.design.k, chosen.count) if name in (CV, PUBLISHED) else chosen.count
        return validate(methods[name], gram, plan, count)

    # The slowest go first, so that the threads finish together.
    order = list(reversed(methods))
    found = dict(zip(order, in_threads(run, order), strict=True))
    found = {chosen.method.name: chosen} | {name: found[name] for name in methods}
    return found | {
        name: _with_residuals(found[name], found["pedecure"]) for name in (CV, PUBLISHED) if name in found
    }


def _with_residuals(first: Validated, source: Validated) -> Validated:
    """Residual components do not depend on the tuning, so they are found once."""
    whole, *by_fold = (
        replace(fit, directions=np.concatenate([fit.directions, other.directions[fit.n_outcome :]]))
        for fit, other in zip((first.whole, *first.by_fold), (source.whole, *source.by_fold), strict=True)
    )
    return replace(first, whole=whole, by_fold=by_fold)
