"""Charts of what scores are good for: the opening picture, ROC curves, calibration, and sites as a forest."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pedecure.decomposition.arrays import Floats, Mask
from pedecure.decomposition.terms import as_categories
from pedecure.evaluation.calibration import PREDICTED
from pedecure.evaluation.evidence import Evidence
from pedecure.evaluation.performance import Performance, Predictions
from pedecure.evaluation.prediction import auc
from pedecure.report.canvas import BLUE, GREY, RED, WIDTH, Gallery, margin_for, panels, short
from pedecure.report.charts import MOST_POINTS, against
from pedecure.report.findings import headline
from pedecure.report.wording import with_interval

MOST_SITES = 60
_COLOURS = {"PC1": BLUE, "ADJ1": RED}
_MOST_BINS, _FEWEST_IN_A_BIN, _CURVE_POINTS = 10, 20, 400


def illustrate_performance(evidence: Evidence, performance: Performance, gallery: Gallery) -> None:
    gallery.add("overview", overview_chart(evidence), "svg")
    has_two_classes = evidence.design.k == 1 and as_categories(evidence.design.outcome[0]).levels
    if has_two_classes and len(performance.prediction):
        gallery.add("roc", roc_chart(evidence, performance), "svg")
    if performance.predictions:
        gallery.add("calibration", calibration_chart(performance.predictions), "svg")
    if len(sites := first_site_term(performance)):
        gallery.add("sites", forest_chart(sites), "svg")


def first_site_term(performance: Performance) -> pd.DataFrame:
    """The rows that are drawn: PC1 and ADJ1, for the first term that names sites."""
    table = performance.by_site
    if table.empty:
        return table
    return table[(table["held_out"] == table["held_out"].iloc[0]) & table["component"].isin(_COLOURS)]


def overview_chart(evidence: Evidence) -> Figure:
    """The headline score against the outcome, as it is."""
    name, outcome = headline(evidence), as_categories(evidence.design.outcome[0])
    scores = evidence.scores[name].to_numpy()
    figure, ((ax,),) = panels(1, 1, 2.1, width=0.36 * WIDTH, top=0.1, left=0.6, right=0.1)
    scores = (scores - scores.mean()) / (scores.std() or 1)
    against(ax, outcome, outcome.columns[:, 0], scores, _COLOURS.get(name, RED))
    ax.set_ylabel(f"Score ({name}, in SD)")
    return figure


def roc_chart(evidence: Evidence, performance: Performance) -> Figure:
    outcome = as_categories(evidence.design.outcome[0])
    positive, table = np.asarray(outcome.codes) == 1, performance.prediction
    figure, ax = _square()
    for row in table[(table["method"] == evidence.method) & (table["variable"] == outcome.name)].itertuples():
        scores = evidence.scores[row.component].to_numpy()
        if not performance.signed and auc(scores, positive) < 0.5:
            scores = -scores
        label = f"{row.component}: AUC {with_interval(row)}"
        ax.plot(*roc_points(scores, positive), color=_COLOURS[str(row.component)], label=label)
    ax.set(xlim=(-0.01, 1), ylim=(0, 1.01), xlabel="1 − specificity")
    ax.set_ylabel(f"Sensitivity for {short(outcome.name, 16)} = {short(outcome.levels[1], 14)}")
    ax.legend(loc="lower right")
    return figure


def roc_points(scores: Floats, positive: Mask) -> tuple[Floats, Floats]:
    """The shares of negatives and of positives that reach each of a bounded number of thresholds."""
    thresholds = np.unique(scores)[::-1]
    thresholds = np.r_[np.inf, thresholds[:: -(-len(thresholds) // _CURVE_POINTS)], -np.inf]
    false, true = (
        1 - np.searchsorted(np.sort(scores[side]), thresholds) / side.sum() for side in (~positive, positive)
    )
    return false, true


def calibration_chart(predictions: Predictions) -> Figure:
    """What was observed against what was predicted, in bins of equal size."""
    figure, ax = _square()
    truth, line = predictions.truth, next(iter(predictions.calibrations.values()))
    n_bins = int(np.clip(len(truth) // _FEWEST_IN_A_BIN, 2, _MOST_BINS))
    shown = np.random.default_rng(0).permutation(len(truth))[:MOST_POINTS]
    for name in predictions.calibrations:
        predicted, colour = predictions.values[PREDICTED[name]], _COLOURS[name]
        if not line.levels:
            ax.plot(predicted[shown], truth[shown], "o", color=colour, alpha=0.2, markersize=3, mew=0)
        bins = (predicted.rank() - 1) * n_bins // len(truth)
        observed = pd.Series(truth).groupby(bins)
        means = predicted.groupby(bins).mean()
        ax.errorbar(means, observed.mean(), observed.sem(), fmt="o-", color=colour, ms=4, lw=1, label=name)
    if line.levels:
        level = f"{short(line.outcome, 14)} = {short(line.levels[1], 12)}"
        ax.set(xlim=(0, 1), ylim=(0, 1))
        ax.set(xlabel=f"Predicted probability of {level}", ylabel=f"Observed share with {level}")
    else:
        ends = np.percentile(np.r_[truth, predictions.values.to_numpy().ravel()], [0, 100])
        ends += 0.04 * np.ptp(ends) * np.array([-1, 1])
        ax.set(xlim=ends, ylim=ends)
        ax.set(xlabel=f"Predicted {short(line.outcome, 24)}", ylabel=f"Observed {short(line.outcome, 24)}")
    ax.legend(loc="upper left")
    return figure


def forest_chart(table: pd.DataFrame) -> Figure:
    """A line for each of the largest sites, and a panel for each score."""
    sizes = table.drop_duplicates("site").set_index("site")["n"].nlargest(MOST_SITES)
    labels = [f"{short(str(site), 24)} (n = {n:,})" for site, n in sizes.items()]
    by_score = table.groupby("component")
    figure, (axes,) = panels(
        1, by_score.ngroups, 0.3 + 0.2 * len(sizes), left=margin_for(labels), gaps=(0, 0.4)
    )
    for ax, (name, rows) in zip(axes, by_score, strict=True):
        rows, colour = rows.set_index("site").loc[sizes.index], _COLOURS[str(name)]
        is_auc, y = rows["metric"].iloc[0] == "auc", np.arange(len(rows))
        ax.axvline(0.5 if is_auc else 0, color=GREY, linewidth=0.8)
        ax.hlines(y, rows["low"], rows["high"], colour, linewidth=1.2)
        ax.scatter(rows["value"], y, 12 + 50 * rows["n"] / sizes.max(), colour, marker="s")
        ax.set_yticks(y, labels if ax is axes[0] else [""] * len(y))
        ax.set_xticks(np.linspace(0 if is_auc else -1, 1, 5))
        ax.set(ylim=(len(y) - 0.4, -0.6), title=name)
        ax.set_xlabel(f"{'AUC for' if is_auc else 'Correlation with'} {short(rows['variable'].iloc[0])}")
    return figure


def _square() -> tuple[Figure, Axes]:
    """With the diagonal that marks chance in an ROC plot, and the truth in a calibration plot."""
    figure, ((ax,),) = panels(1, 1, 3.4, width=4.35, top=0.15)
    ax.plot([0, 1], [0, 1], "--", color=GREY, linewidth=0.8, transform=ax.transAxes)
    return figure, ax
