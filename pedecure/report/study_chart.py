"""The poster's figure: each method's partial correlations over the resampling study's replicates."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from pedecure.evaluation.resampling_study import ResamplingStudy
from pedecure.report.canvas import GREY, METHOD_COLOURS, MOST_TERMS, panels, short
from pedecure.report.findings import TITLES

_QUANTILES = [0.025, 0.25, 0.5, 0.75, 0.975]


def study_boxplots(study: ResamplingStudy) -> Figure:
    """A row for each variable, a column for each sample, and a box for each component and method."""
    table = study.correlations
    methods, variables = list(study.top_share), table["variable"].unique()[:MOST_TERMS]
    components = sorted(table["component"].unique(), key=lambda name: (name != "ADJ1", name))
    groups = table.groupby(["variable", "sample", "component", "method"])["partial_r"]
    boxes = groups.quantile(np.array(_QUANTILES)).unstack().reset_index()
    offsets = (boxes["method"].map(methods.index) - (len(methods) - 1) / 2) * 0.8 / len(methods)
    boxes["x"] = boxes["component"].map(components.index) + offsets
    samples = {
        "train": f"Confounded training samples (n = {study.train_size}, in-sample)",
        "test": f"Balanced test samples (n = {study.test_size})",
    }

    figure, axes = panels(len(variables), 2, 1.9, left=1.0, top=0.95, bottom=0.55, gaps=(0.4, 0.5))
    for variable, row in zip(variables, axes, strict=True):
        row[0].set_ylabel(f"{short(variable, 22)}\npartial correlation")
        for sample, ax in zip(samples, row, strict=True):
            own = boxes[(boxes["variable"] == variable) & (boxes["sample"] == sample)]
            low, first, median, third, high = (own[quantile] for quantile in _QUANTILES)
            colours = [METHOD_COLOURS[method] for method in own["method"]]
            ax.axhline(0, color=GREY, linewidth=0.6, zorder=0)
            ax.vlines(own["x"], low, high, colours, linewidth=1)
            ax.vlines(own["x"], first, third, colours, linewidth=7)
            ax.hlines(median, own["x"] - 0.04, own["x"] + 0.04, "black", linewidth=1.2)
            ax.set(xlim=(-0.5, len(components) - 0.5), ylim=(-1.05, 1.05), yticks=np.linspace(-1, 1, 5))
            ax.set_xticks(range(len(components)), components)
    for title, ax in zip(samples.values(), axes[0], strict=True):
        ax.set_title(title)
    handles = [Patch(color=METHOD_COLOURS[method], label=TITLES[method]) for method in methods]
    figure.legend(handles=handles, loc="upper center", ncols=4)
    note = (
        f"{study.replicates:,} replicates. Boxes: median and quartiles. Whiskers: 2.5th to 97.5th percentile."
    )
    figure.text(0.5, 0.08 / figure.get_figheight(), note, ha="center", color="#555555")
    return figure
