"""From the sample to the design and its folds, and saying who is in it."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pedecure.dataset.phenotypes import Sample
from pedecure.dataset.phenotypes.terms import Values
from pedecure.decomposition.arrays import Integers
from pedecure.decomposition.design import Design
from pedecure.decomposition.terms import Term, as_terms
from pedecure.errors import by_reason, some
from pedecure.evaluation.plan import Plan
from pedecure.scan import Exclusion, RowId, Selection
from pedecure.settings import Settings

log = logging.getLogger(__name__)


def design_of(sample: Sample) -> Design:
    return Design.of(terms_of(sample, sample.outcome), terms_of(sample, sample.nuisance))


def terms_of(sample: Sample, values: Mapping[str, Values]) -> tuple[Term, ...]:
    """Some of the sample's terms, each with the columns behind it."""
    return tuple(
        replace(
            term, sources=sample.sources[term.name], ingredients=as_terms(sample.ingredients[term.name], "")
        )
        for term in as_terms(values, "")
    )


def plan_for(sample: Sample, settings: Settings) -> Plan:
    # Sites differ in variance as well as mean, so by default nobody is permuted into another site.
    strata = (
        [sample.blocks] if sample.blocks is not None else [sample.nuisance[site] for site in sample.sites]
    )
    blocks = pd.factorize(pd.MultiIndex.from_arrays(strata))[0] if strata else None
    groups, people = dependent_rows(sample), _people(sample)
    return Plan.make(design_of(sample), settings.folds, groups, blocks, settings.random_seed, people)


def dependent_rows(sample: Sample) -> Integers | None:
    """Groups that hold each person's sessions, and each of ``--groups``, whole.

    None if rows are independent.
    """
    people, n = _people(sample), len(sample.rows)
    if sample.groups is None:
        return people
    people = np.arange(n) if people is None else people
    links = coo_array((np.ones(n), (people, n + pd.factorize(sample.groups)[0])), shape=(2 * n, 2 * n))
    return pd.factorize(connected_components(links, directed=False)[1][people])[0]


def _people(sample: Sample) -> Integers | None:
    """Whose each row is, if some have several."""
    codes, names = pd.factorize(np.array([row.participant for row in sample.rows]))
    return codes if len(names) < len(codes) else None


def say_who(rows: Sequence[RowId], excluded: Mapping[RowId, Exclusion], coding: Mapping[str, str]) -> None:
    people = len({row.participant for row in rows})
    sessions = f" ({len(rows)} sessions)" if len(rows) > people else ""
    log.info("Included %d participant%s%s: %s.", people, "s" * (people != 1), sessions, some(rows, 3))
    reasons = by_reason({row: why.reason for row, why in excluded.items()})
    for reason, who in reasons[:10]:
        log.info("Excluded %d, %s: %s.", len(who), reason, some(who, 3))
    if reasons[10:]:
        log.info("Excluded %d in all; the exclusions table lists them.", len(excluded))
    for term, line in coding.items():
        log.info("Coded %s as %s.", term, line)


def say_files(selection: Selection | None, rows: Sequence[RowId], verbose: int) -> None:
    """End a dry run, with each row's files if asked to be verbose."""
    wanted = set(rows)
    scans = [scan for scan in selection.scans if scan.row in wanted] if selection else []
    for scan in scans if verbose else scans[:3]:
        log.info("%s: %s", scan.row, ", ".join(str(path) for files in scan.acquisitions for path in files))
    more = " Add -v to list everyone's files." if scans[3:] and not verbose else ""
    log.info("Dry run: nothing was fitted or written.%s", more)
