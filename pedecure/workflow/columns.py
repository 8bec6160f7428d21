"""Narrowing named features before training: no phenotypes among them, and none that a second cohort lacks."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pedecure.dataset.phenotypes import Sample
from pedecure.decomposition.matrix import Block
from pedecure.errors import DataError, UsageError, some, suggestion
from pedecure.features.dropping import is_dropped
from pedecure.features.extraction import Features
from pedecure.features.matching import is_from_tables, shared_columns
from pedecure.features.odd_columns import LIKE_A_PHENOTYPE, NOT_A_REGION
from pedecure.features.recoding import recodes
from pedecure.features.second_cohort import names_in_tables
from pedecure.settings import Settings
from pedecure.tables.ids import plain

log = logging.getLogger(__name__)


def choose_columns(features: Features, sample: Sample, settings: Settings) -> Features:
    """Leave out and list the columns that are phenotypes, and those that ``--features-in`` lacks.

    ``features`` and ``sample`` have the same rows.
    """
    names = features.space.names or ()
    if not names and (settings.features_in or settings.keep_features):
        option = "--features-in" if settings.features_in else "--keep-features"
        raise UsageError(f"{option} needs named features, not {features.space.unit}. Leave it out.")
    for pattern in settings.keep_features:
        if not any(is_dropped(name, [pattern]) for name in names):
            log.warning("--keep-features '%s' keeps no column. %s", pattern, suggestion(pattern, names))

    left_out: dict[str, str] = {}
    if is_from_tables(features.space):
        doubtful = _also_phenotypes(names, sample, settings) | _recoded_terms(features, sample)
        left_out = {
            name: why for name, why in doubtful.items() if not is_dropped(name, settings.keep_features)
        }
        by_name = [name for name, why in features.left_out.items() if why in (NOT_A_REGION, LIKE_A_PHENOTYPE)]
        if phenotypes := [*by_name, *left_out]:
            log.warning(
                "These columns do not look like brain measures, and are left out: %s. To use one as a "
                "feature, name it in --keep-features.",
                some(phenotypes, 10),
            )
    if settings.features_in:
        left_out = _not_in_second_cohort(features, settings) | left_out
    if not left_out:
        return features

    in_the_mean = [name for name in left_out if not is_dropped(name, settings.drop_features)]
    if in_the_mean and "image_mean" in features.derived:
        raise UsageError(
            f"image_mean would include {some(in_the_mean)}, which are left out of the features. Name them in "
            "--drop-features."
        )
    keep = np.array([name not in left_out for name in names])
    if not keep.any():
        raise DataError(f"No feature is left. {some((f'{n}: {why}' for n, why in left_out.items()), 3)}.")
    return replace(
        features,
        matrix=features.matrix.select(np.ones(len(features.rows), dtype=bool), keep),
        space=features.space.subset(keep),
        left_out=features.left_out | left_out,
    )


def _also_phenotypes(names: Sequence[str], sample: Sample, settings: Settings) -> dict[str, str]:
    feature_tables = {path.resolve() for path in settings.table}
    found: dict[str, str] = {}
    for path, headings in sample.headings.items():
        known = set(map(plain, headings))
        shared = [name for name in names if plain(name) in known]
        # A study's master sheet may repeat the features, and then says nothing of which are phenotypes.
        if path.resolve() not in feature_tables and 2 * len(shared) <= len(names):
            found |= dict.fromkeys(shared, f"also a phenotype in {path.name}")
    return found


def _recoded_terms(features: Features, sample: Sample) -> dict[str, str]:
    labels = [labels for labels in (sample.groups, sample.blocks) if labels is not None]
    terms = [*sample.outcome.values(), *sample.nuisance.values(), *labels]
    # The mean of the features is no phenotype, however closely one of them follows it.
    columns = [term for term in terms if isinstance(term, pd.Series) and term.name != "image_mean"]
    if not columns:
        return {}
    _, found = features.matrix.scan(partial(_recodings, terms=columns), "Comparing features and terms")
    names = features.space.names or ()
    return {names[column]: f"recodes {columns[term].name}" for term, column in np.argwhere(found)}


def _recodings(block: Block, _: slice, *, terms: list[pd.Series]) -> tuple[NDArray, NDArray[np.bool_]]:
    """Nothing to sum, and for each term which of the block's features recode it."""
    return np.zeros(1), np.stack([recodes(block, term) for term in terms])


def _not_in_second_cohort(features: Features, settings: Settings) -> dict[str, str]:
    names = features.space.names or ()
    offered = names_in_tables(settings)
    shared = shared_columns(features.space, offered)
    if not shared:
        raise DataError(
            f"--features-in has none of the features ({some(names, 2)}). Its own are {some(offered, 3)}."
        )
    return {name: "not in the tables of --features-in" for name in names if name not in shared}
