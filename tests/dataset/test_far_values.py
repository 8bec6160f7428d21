"""Mistyped values and codes for missing stop a run, and skewed measures do not."""

import json

import numpy as np
import pandas as pd
import pytest

from pedecure.dataset.phenotypes import load_phenotypes
from pedecure.dataset.phenotypes.far_values import far_values
from pedecure.dataset.phenotypes.sentinels import find_sentinels
from pedecure.errors import DataError
from pedecure.scan import RowId
from pedecure.settings import Settings
from pedecure.tables import read_table


def sample(folder, values, term="x", **options):
    rows = [RowId(f"sub-{i}") for i in range(len(values))]
    table = pd.DataFrame({"participant_id": map(str, rows), "x": values})
    table.to_csv(folder / "participants.tsv", sep="\t", index=False)
    return load_phenotypes(Settings(folder, folder, outcome=(term,), **options), rows).sample()


def ages(n, *typed):
    return np.concatenate([typed, np.random.default_rng(n).normal(70, 8, n - len(typed)).round()])


@pytest.mark.parametrize("n", [25, 100, 5000])
@pytest.mark.parametrize("typed", [(740,), (1952,), (-740,), (740, 680)])
def test_the_mistyped_values_and_no_others_are_far(n, typed):
    assert np.flatnonzero(far_values(ages(n, *typed))).tolist() == list(range(len(typed)))


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, n: rng.lognormal(8, 2, n),
        lambda rng, n: rng.lognormal(10.5, 0.9, n).round(-3),
        lambda rng, n: 1 + rng.pareto(1.2, n),
        lambda rng, n: rng.lognormal(0, 1.5, n) * (rng.random(n) < 0.2),
        lambda rng, n: rng.negative_binomial(0.5, 0.3, n).astype(float),
    ],
    ids=["lesion volume", "income", "wealth", "mostly zero", "count"],
)
@pytest.mark.parametrize("n", [40, 400])
def test_skewed_measures_pass(draw, n):
    rng = np.random.default_rng(0)
    assert np.mean([far_values(draw(rng, n)).any() for _ in range(300)]) <= 0.01


def test_a_far_value_is_named_and_there_are_ways_past_it(tmp_path):
    values = ages(60, 740)
    with pytest.raises(DataError, match=r"'x' of participants.tsv holds 740 for sub-0, far outside"):
        sample(tmp_path, values)
    assert len(sample(tmp_path, values, where="x < 120").rows) == 59
    assert len(sample(tmp_path, values, na_values=("740",)).rows) == 59
    assert len(sample(tmp_path, values, keep_outliers=True).rows) == 60
    (tmp_path / "participants.json").write_text(json.dumps({"x": {"Maximum": 1000}}))
    assert len(sample(tmp_path, values).rows) == 60


def test_small_negative_codes_are_all_named(tmp_path):
    with pytest.raises(DataError, match="--na-values -3 -1"):
        sample(tmp_path, [-1, -3, *[5, 6, 7, 8, 9] * 4])


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([-3] * 4 + [-1] * 9 + [*range(8)] * 20, [-3, -1]),
        ([-3, *np.linspace(0.31, 4.2, 30)], [-3]),
        ([-3, -2, -1, *range(8)] * 20, []),
        ([-2, 2, 5, 9, 11, 14, 20], []),
    ],
)
def test_codes_are_told_from_signed_scores(values, codes):
    assert find_sentinels(np.array(values, float), {}) == codes


def test_no_real_column_has_a_far_value(shared):
    tables = [*shared.glob("layouts/participants/**/*.tsv"), *shared.glob("data/*/participants.tsv")]
    tables += shared.glob("data/*/*.csv")
    assert tables
    for path in tables:
        for name, cells in read_table(path, allow_repeated_names=True).items():
            values = pd.to_numeric(cells, errors="coerce").to_numpy(float)
            assert not far_values(values[~np.isin(values, [-9999, -999, -777])]).any(), (path, name)
