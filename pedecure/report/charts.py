"""Charts of the evidence: held-out scores, the methods side by side, tuning, the test and the row checks."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pedecure.decomposition.arrays import Floats
from pedecure.decomposition.design import Design
from pedecure.decomposition.methods import Components
from pedecure.decomposition.partials import Regression
from pedecure.decomposition.terms import Term, as_categories
from pedecure.evaluation.evidence import Evidence
from pedecure.evaluation.permutation import OutcomeTest
from pedecure.report.canvas import (
    BLUE,
    GREY,
    METHOD_COLOURS,
    MOST_TERMS,
    RED,
    WIDTH,
    margin_for,
    panels,
    short,
)
from pedecure.report.findings import TITLES, as_equation, first_scores, wide

MOST_POINTS = 500
_MOST_LABELS = 40
_CURVE_BINS = 8


def term_effects(scores: Floats, design: Design) -> tuple[Floats, Floats]:
    """Each term's fitted part of the scores (terms, n), and what none of them explains (n,)."""
    slopes, columns = Regression.of_scores(design, scores[None]).slopes[0], design.columns
    effects = np.stack([slopes[at] @ columns[at] for at in design.slices])
    return effects, scores - scores.mean() - effects.sum(axis=0)


def scores_chart(evidence: Evidence, name: str) -> Figure:
    """One component's held-out scores against each term, with the other terms regressed out."""
    design = evidence.design
    terms, scores = list(map(as_categories, design.terms[:MOST_TERMS])), evidence.scores[name].to_numpy()
    effects, residuals = term_effects(scores / (scores.std() or 1), design)
    broad = [at for at, term in enumerate(terms) if len(term.levels) > 5]
    narrow = [at for at in range(len(terms)) if at not in broad]
    columns = 2 if len(narrow) in (1, 2, 4) else 3
    narrow_rows = -(-len(narrow) // columns)

    figure, axes = panels(
        narrow_rows + len(broad), columns, 2.1, bottom=0.95 if broad else 0.55, gaps=(1.1, 0.7)
    )
    places = dict(zip(narrow, axes.flat, strict=False))
    for row, at in enumerate(broad, narrow_rows):
        places[at] = figure.add_subplot(axes[0, 0].get_gridspec()[row, :])
    for unused in axes.flat[len(narrow) :]:
        unused.remove()
    for at, ax in places.items():
        term, is_outcome = terms[at], at < len(design.outcome)
        against(ax, term, effects[at], effects[at] + residuals, RED if is_outcome else BLUE)
        ax.set_title(f"{'Outcome' if is_outcome else 'Nuisance'}: {as_equation(evidence, name, term)}")
        if ax.get_subplotspec().is_first_col():
            ax.set_ylabel(f"{'Held-out ' * (evidence.sample == 'heldout')}{name}, adjusted (SD)")
    return figure


def against(ax: Axes, term: Term, effect: Floats, scores: Floats, colour: str) -> None:
    """A bounded number of points, under means that come from everyone."""
    shown = np.random.default_rng(0).permutation(len(scores))[:MOST_POINTS]
    label = short(term.name)
    if term.codes is None:
        x = term.columns[:, 0] if term.width == 1 else effect
        label = label if term.width == 1 else f"Fitted effect of {short(term.name, 22)}"
        bins = x if len(np.unique(x)) <= _CURVE_BINS else pd.Series(x).rank() * _CURVE_BINS // (len(x) + 1)
        spread = np.zeros(len(shown))
    else:
        x = bins = term.codes.astype(float)
        spread = np.random.default_rng(1).uniform(-0.25, 0.25, len(shown))
        count = len(term.levels)
        ax.set_xlim(-0.6, count - 0.4)
        if count > _MOST_LABELS:
            ax.set_xticks([])
            label += f" ({count} levels)"
        elif count > 5:
            labels = [short(level, 12) for level in term.levels]
            ax.set_xticks(range(count), labels, rotation=35, ha="right", rotation_mode="anchor", size=8)
        else:
            ax.set_xticks(range(count), [short(level, 38 // count) for level in term.levels])
    means = pd.DataFrame({"x": x, "y": scores}).groupby(np.asarray(bins)).mean()
    ax.axhline(0, color=GREY, linewidth=0.6)
    ax.plot(x[shown] + spread, scores[shown], "o", color=colour, alpha=0.4, markersize=3.5, markeredgewidth=0)
    line = "-" if term.codes is None else ""
    ax.plot(means["x"], means["y"], f"D{line}", color="black", markersize=4, linewidth=1)
    ax.set_xlabel(label)


def comparison_chart(associations: pd.DataFrame, outcomes: int) -> Figure:
    """The first ``outcomes`` variables are outcomes."""
    table = wide(first_scores(associations), "score").iloc[:, :MOST_TERMS]
    labels = [
        f"{short(name, 28)}\n({'outcome' if at < outcomes else 'nuisance'})" for at, name in enumerate(table)
    ]
    left = margin_for("\n".join(labels).splitlines())
    figure, ((ax,),) = panels(1, 1, 0.3 + 0.95 * len(labels), left=left, top=0.7)
    for rank, (score, row) in enumerate(table.iterrows()):
        method, name = str(score).split()
        y = np.arange(len(row)) + (rank - (len(table) - 1) / 2) * 0.85 / len(table)
        ax.hlines(y, 0, row, METHOD_COLOURS[method], linewidth=2)
        style = {"color": METHOD_COLOURS[method], "markerfacecolor": "white" if name == "ADJ1" else None}
        ax.plot(row.to_numpy(), y, "oDs^vPX<>"[rank], label=f"{TITLES[method]}: {name}", **style)
    ax.axvline(0, color="black", linewidth=0.6)
    ax.set_xticks(np.linspace(-1, 1, 9))
    ax.set_yticks(range(len(labels)), labels)
    ax.set(xlim=(-1.02, 1.02), ylim=(len(labels) - 0.5, -0.5), xlabel="Held-out partial correlation")
    figure.legend(loc="upper center", ncols=3)
    return figure


def tuning_chart(fit: Components) -> Figure:
    """The criterion along the path, in the candidates' order."""
    if "shrinkage" in fit.path:
        return _blend_chart(fit.path)
    path, tuning = list(zip(fit.path["penalty"], fit.path["correction"], strict=True)), fit.tuning
    values = np.where(np.isinf(fit.path["criterion"]), np.nan, fit.path["criterion"])
    chosen = path.index((tuning["penalty"], tuning["correction"]))
    figure, ((ax,),) = panels(1, 1, 2.0, width=0.7 * WIDTH, top=0.15, bottom=0.7)
    is_cv = tuning["rule"] == "cv"
    ax.plot(values, ".-" if is_cv else "-", color=BLUE)
    ax.plot(chosen, values[chosen], "o", color=RED, markersize=9)
    ticks = [0, *range(1, 10, 2), *range(10, len(path), 2)] if is_cv else list(range(0, len(path), 20))
    labels = [f"{path[at][0]:g}" if np.isfinite(path[at][0]) else f"∞\nt = {path[at][1]:g}" for at in ticks]
    ax.set_xticks(ticks, labels, size=8)
    ax.set_xlabel("Penalty λ, then noise correction t" if is_cv else "Penalty λ")
    ax.set_ylabel("Cross-validated criterion" if is_cv else "In-sample criterion")
    return figure


def _blend_chart(path: Mapping[str, Floats]) -> Figure:
    figure, ((ax,),) = panels(1, 1, 2.0, width=0.7 * WIDTH, top=0.15)
    for prefix, name, colour in (("", "PC1", BLUE), ("adjusted_", "ADJ1", RED)):
        ax.plot(path[f"{prefix}criterion"], color=colour, label=name)
        ax.scatter(
            range(len(path["share"])), path[f"{prefix}criterion"], 400 * path[f"{prefix}share"], colour
        )
    ax.set_xticks(range(len(path["share"])), [f"{value:g}" for value in path["shrinkage"]])
    ax.set(xlabel="Shrinkage (more whitening to the right)", ylabel="Cross-validated correlation")
    ax.legend()
    return figure


def null_chart(test: OutcomeTest) -> Figure:
    figure, ((ax,),) = panels(1, 1, 1.6, width=0.7 * WIDTH, top=0.15)
    ax.stairs(
        *np.histogram(test.null, 30, (test.null.min() - 0.1, test.null.max() + 0.1)),
        fill=True,
        color=GREY,
        label="Permuted",
    )
    ax.axvline(test.statistic, color=RED, linewidth=2, label="Observed")
    ax.set(xlabel=f"Studentised statistic of held-out {test.headline}", ylabel="Permutations")
    ax.legend()
    return figure
