"""An analysis as data frames, whether it was just computed or is read back from an output folder."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from pedecure.errors import DataError, MissingInputError, UsageError, suggestion
from pedecure.outputs.formats import label
from pedecure.outputs.publish import manifest_name
from pedecure.outputs.stored_maps import stored_vectors

# The suffix of each attribute's file, where the two differ.
_SUFFIXES = {
    "added_value": "addedvalue",
    "by_site": "bysite",
    "site_scores": "sitescores",
    "patterns": "pattern",
}
_PER_FEATURE = ("loadings", "pattern", "stability", "effects")
_TEXT = ("participant_id", "session_id", "source_id", "name", "variable", "site", "held_out")
_SUMMARY = ["component", "variable", "figure", "value", "low", "high", "p"]


@dataclass(frozen=True, repr=False, eq=False)
class Results:
    """The evidence of one analysis, as data frames. One that does not apply is empty.

    The columns are those of the output files, and ``low`` and ``high`` bound 95% intervals.

    Attributes
    ----------
    scores
        A row for each participant, with columns such as ``PC1_heldout``, ``ADJ1_heldout`` and ``predicted``.
    tests
        Each tested score's ``statistic`` and ``p``, and whether it is the ``headline``.
    associations
        Partial correlations with each variable, for this method and then for the others.
    prediction, added_value, calibration
        AUC or R² of each score; what it adds to the nuisance terms; and the errors of its predictions.
    leakage
        Each score's dependence on each nuisance term.
    by_site, site_scores
        Each site's result with that site held out, and the scores behind them.
    cohort
        With a saved model, how the cohort differs from the training sample.
    loadings, patterns, stability, effects
        A row for each feature: its weight, its slope on the score, its weight's stability, and its own test.
    """

    scores: pd.DataFrame
    tests: pd.DataFrame
    associations: pd.DataFrame
    prediction: pd.DataFrame
    added_value: pd.DataFrame
    calibration: pd.DataFrame
    leakage: pd.DataFrame
    by_site: pd.DataFrame
    site_scores: pd.DataFrame
    cohort: pd.DataFrame
    loadings: pd.DataFrame
    patterns: pd.DataFrame
    stability: pd.DataFrame
    effects: pd.DataFrame

    @classmethod
    def of(cls, tables: Mapping[str, pd.DataFrame], test: Mapping[str, Any] | None) -> Self:
        """From tables by their files' suffixes, and a sidecar's ``Test``."""
        found = {name: table for name, table in tables.items() if len(table)} | {"tests": _tests(test)}
        return cls(*(found.get(suffix, pd.DataFrame()) for suffix in _suffixes()))

    @property
    def p(self) -> float:
        """The headline test's p-value, or NaN if no test was made."""
        return float(self.tests["p"][self.tests["headline"]].max())

    @property
    def summary(self) -> pd.DataFrame:
        """The figures to report, a row for each: those of the first scores of the chosen method."""
        if self.associations.empty:
            return pd.DataFrame(columns=_SUMMARY)
        method, sample = self.associations.loc[0, ["method", "sample"]]
        own = self.associations[self.associations[["method", "sample"]].eq([method, sample]).all(axis=1)]
        nuisance = self.leakage.get("variable", [])
        parts = [own[~own["variable"].isin(nuisance)].assign(figure="partial r", value=own["partial_r"])]
        if len(self.prediction):
            rows = self.prediction[(self.prediction["method"] == method)]
            rows = rows[~rows["variable"].isin(nuisance)]
            # Folders of version 0.1 predict from PC1 alone, and so name no component.
            parts.append(rows.assign(figure=rows["metric"], component=rows.get("component", "PC1")))
        if len(self.added_value):
            parts.append(self.added_value.assign(figure="added " + self.added_value["metric"]))
        if len(self.calibration):
            parts.append(self.calibration.assign(figure="prediction " + self.calibration["metric"]))
        if len(self.leakage):
            parts.append(self.leakage.assign(figure="leakage", value=self.leakage["partial_r"]))
        table = pd.concat([part.reindex(columns=_SUMMARY) for part in parts if len(part)])
        leading = table["component"].isin(["PC1", *self.tests.index])
        return table[leading].sort_values("component", kind="stable", ignore_index=True)

    def __repr__(self) -> str:
        return f"{self._title()}\n{self.summary.to_string(index=False, **_SHOWN)}"

    def _repr_html_(self) -> str:
        return f"<p>{self._title()}</p>{self.summary.to_html(index=False, **_SHOWN)}"

    def _title(self) -> str:
        held = ", ".join(field.name for field in fields(self) if len(getattr(self, field.name)))
        return f"Results for {len(self.scores):,} rows, with 95% intervals. Tables: {held}."


_SHOWN: dict[str, Any] = {"float_format": "{:.3g}".format, "na_rep": ""}


def load_results(folder: str | os.PathLike[str], name: str | None = None) -> Results:
    """Read a finished run, of this or any earlier version.

    Parameters
    ----------
    folder : path
        The output folder.
    name : str, optional
        The analysis's ``desc-`` label. It may be left out if the folder holds only one.

    Returns
    -------
    Results
        Its ``scores`` are indexed by ``participant_id``, and by ``session_id`` if rows are sessions.
    """
    folder = Path(folder)
    name = _chosen(folder, name)
    try:
        listed = json.loads((folder / manifest_name(name)).read_bytes())["Files"]
        files = {Path(path).name: folder / path for path in listed}
        tables = {
            suffix: _read(files[file], suffix)
            for suffix in _suffixes()
            if (file := f"desc-{name}_{suffix}.tsv") in files
        }
        if "loadings" not in tables:
            tables |= stored_vectors(files, name)
        sidecar = files.get(f"desc-{name}_associations.json")
        return Results.of(tables, json.loads(sidecar.read_bytes()).get("Test") if sidecar else None)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise DataError(
            f"The analysis '{name}' in {folder} is incomplete or damaged ({error}). Copy it or run it again."
        ) from error


def _suffixes() -> list[str]:
    return [_SUFFIXES.get(field.name, field.name) for field in fields(Results)]


def _chosen(folder: Path, name: str | None) -> str:
    start, end = manifest_name("*").split("*")
    names = sorted(path.name[len(start) : -len(end)] for path in folder.glob(manifest_name("*")))
    if not names:
        raise MissingInputError(f"{folder} holds no finished analysis. Give the output folder of a run.")
    if name is None and len(names) > 1:
        raise UsageError(f"{folder} holds several analyses, so give a name. {suggestion('', names)}")
    if name is not None and label(name) not in names:
        raise MissingInputError(f"{folder} holds no analysis named '{name}'. {suggestion(name, names)}")
    return names[0] if name is None else label(name)


def _read(path: Path, suffix: str) -> pd.DataFrame:
    table = pd.read_csv(
        path, sep="\t", dtype=dict.fromkeys(_TEXT, str), na_values="n/a", keep_default_na=False
    )
    for column in table.columns.intersection(_TEXT):
        # The apostrophe that kept a spreadsheet from running the cell.
        table[column] = table[column].str.replace(r"^'(?=\s*[=+@-])", "", regex=True)
    if suffix == "scores":
        return table.set_index([column for column in ("participant_id", "session_id") if column in table])
    return table.set_index("name") if suffix in _PER_FEATURE else table


def _tests(test: Mapping[str, Any] | None) -> pd.DataFrame:
    # Version 0.1 made one test, of the outcome components.
    headline = test.get("Component", "PC1") if test else None
    each = test.get("Components", {headline: test}) if test else {}
    columns = {
        "statistic": np.array([one["Statistic"] for one in each.values()], dtype=float),
        "p": np.array([one["P"] for one in each.values()], dtype=float),
        "headline": np.array([name == headline for name in each], dtype=bool),
    }
    table = pd.DataFrame(columns, pd.Index(list(each), name="component"))
    return table.assign(kind=test["Kind"] if test else "")
