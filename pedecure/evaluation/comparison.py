"""Every method on the same folds."""

from pedecure.decomposition.design import Design
from pedecure.decomposition.folds import members
from pedecure.decomposition.methods import Acpca, Method, Pca, Pedecure, Pls, RegressedRidge, Whitened
from pedecure.decomposition.reduction import FeatureGram
from pedecure.evaluation.heldout import Validated, validate
from pedecure.evaluation.plan import Plan
from pedecure.resources import in_threads

# PeDecURe under a penalty other than the chosen one.
AUTO, CV, PUBLISHED = "pedecure-auto", "pedecure-cv", "pedecure-published"


def rivals(chosen: Method, design: Design) -> dict[str, Method]:
    """The methods that apply to this design, by name, the chosen one first."""
    methods: dict[str, Method] = {chosen.name: chosen}
    methods.setdefault("pedecure", Whitened())
    penalties: dict[str, Method] = {AUTO: Whitened()}
    if design.nuisance or design.k > 1:
        penalties[CV] = Pedecure("cv")
    if design.k == 1:
        penalties[PUBLISHED] = Pedecure("published")
    methods |= {name: method for name, method in penalties.items() if method != methods["pedecure"]}
    for method in (RegressedRidge(), Pca(), Pls(), *([Acpca()] if design.nuisance else [])):
        methods.setdefault(method.name, method)
    return methods


def compare(
    chosen: Validated, gram: FeatureGram, plan: Plan, residuals: bool = False
) -> dict[str, Validated]:
    """Validate the rivals of a method, with as many components as it has.

    PeDecURe's other penalties get their ``residuals`` components only if asked, as those barely differ.
    """
    methods = rivals(chosen.method, plan.design)
    del methods[chosen.method.name]
    whitenable = gram.for_whitening(plan.design, members(plan.folds))

    def run(name: str) -> Validated:
        is_brief = name in (AUTO, CV, PUBLISHED) and not residuals
        count = min(plan.design.k, chosen.count) if is_brief else chosen.count
        return validate(methods[name], whitenable if methods[name].whitens else gram, plan, count)

    # The slowest go first, so that the threads finish together.
    order = list(reversed(methods))
    found = dict(zip(order, in_threads(run, order), strict=True))
    return {chosen.method.name: chosen} | {name: found[name] for name in methods}
