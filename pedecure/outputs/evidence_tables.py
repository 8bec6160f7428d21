"""The evidence as tables, by their files' suffixes. The output folder and the Python API share them."""

from typing import Any

import pandas as pd

from pedecure.decomposition.arrays import Floats
from pedecure.evaluation.analysis import Analysis
from pedecure.evaluation.associations import association_table
from pedecure.evaluation.evidence import Evidence
from pedecure.evaluation.performance import Performance


def evidence_tables(evidence: Evidence, performance: Performance) -> dict[str, pd.DataFrame]:
    """What held-out and applied scores both have. A table that does not apply is empty."""
    return {
        "associations": evidence.associations,
        "prediction": performance.prediction,
        "addedvalue": performance.added_value,
        "calibration": performance.errors,
        "leakage": evidence.leakage,
        "bysite": performance.by_site,
    }


def fitted_tables(analysis: Analysis) -> dict[str, pd.DataFrame]:
    """The same for a fit, whose associations also have its in-sample scores and the other methods."""
    evidence, rivals = analysis.evidence, analysis.comparison.associations
    in_sample = association_table(analysis.fit.in_sample, evidence.design, evidence.method, "insample")
    associations = [evidence.associations, in_sample, rivals[rivals["method"] != evidence.method]]
    tables = evidence_tables(evidence, analysis.performance)
    tables["associations"] = pd.concat(associations, ignore_index=True)
    if sites := analysis.comparison.sites:
        tables["sitesheldout"] = pd.concat([one.associations for one in sites], ignore_index=True)
    return tables


def feature_vectors(analysis: Analysis) -> dict[str, dict[str, Floats]]:
    """The ``loadings``, ``pattern`` and ``stability`` that a fit has, each by the score's name."""
    fit, maps = analysis.fit, analysis.maps
    weights = [*fit.projection.components, *(fit.adjustment.projection.components if fit.adjustment else ())]
    vectors = {"loadings": dict(zip(fit.in_sample.columns, weights, strict=True))}
    if maps.patterns is not None:
        vectors["pattern"] = maps.patterns
    if maps.stability is not None:
        vectors["stability"] = dict(zip(fit.in_sample.columns, maps.stability, strict=False))
    return vectors


def predictions_and_folds(analysis: Analysis) -> dict[str, Any]:
    """The columns that follow a fit's scores."""
    predictions = analysis.performance.predictions
    predicted = (
        {} if predictions is None else {str(name): v.to_numpy() for name, v in predictions.values.items()}
    )
    return {**predicted, "fold": analysis.plan.folds + 1}


def site_scores(analysis: Analysis, ids: pd.DataFrame) -> pd.DataFrame:
    """Everyone's scores from a fit that saw nobody of their site, after the columns that say who they are."""
    tables = [
        ids.assign(held_out=one.site.name, site=pd.Index(one.site.levels)[one.site.codes]).join(one.scores)
        for one in analysis.comparison.sites
    ]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def describe_test(evidence: Evidence) -> dict[str, Any] | None:
    """The sidecar's ``Test``."""
    if not (test := evidence.test):
        return None
    return {
        "Kind": test.kind,
        "Component": test.headline,
        "Statistic": test.statistic,
        "P": test.p,
        "Rows": test.n,
        "Permutations": len(test.null),
        "Components": {
            name: {"Statistic": test.statistics[name], "P": p} for name, p in test.p_values.items()
        },
        "Curves": evidence.design.basis.curved,
        "Interactions": evidence.design.basis.products,
    }
