"""The table of where each pattern is strongest."""

import numpy as np
import pandas as pd

from pedecure.anatomy.naming import region_names
from pedecure.evaluation.analysis import Analysis
from pedecure.evaluation.correlations import adjusted_names, component_names
from pedecure.outputs.study import Study

_STRONGEST = 20


def strongest_features(study: Study, analysis: Analysis) -> pd.DataFrame:
    """For each score that has a pattern, where it is strongest, with the loading and stability there."""
    fit, maps, naming = analysis.fit, analysis.maps, study.whereabouts.naming
    assert maps.patterns is not None
    components = component_names(len(fit.kinds))
    loadings = dict(zip(components, fit.projection.components, strict=True))
    if fit.adjustment:
        weights = fit.adjustment.projection.components
        loadings |= zip(adjusted_names(len(weights)), weights, strict=True)
    stability = {} if maps.stability is None else dict(zip(components, maps.stability, strict=False))

    tables = []
    for name, pattern in maps.patterns.items():
        table = study.space.strongest(pattern, _STRONGEST)
        features = table.pop("feature").to_numpy()
        table.insert(0, "component", name)
        table["pattern"], table["loading"] = pattern[features], loadings[name][features]
        table["stability"] = stability[name][features] if name in stability else np.nan
        if naming:
            table["region"] = pd.Series(region_names(naming, features), dtype=object)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)
