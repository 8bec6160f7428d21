"""Screening on plain arrays, against blemishes that were planted in them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

from pedecure.decomposition import matrix
from pedecure.errors import DataError
from pedecure.features.extraction import Features
from pedecure.features.lesion_masks import as_mask, look_like_masks
from pedecure.features.screening.baseline import Baseline
from pedecure.features.screening.step import Trained, screen
from pedecure.features.table_space import TableSpace
from pedecure.features.volumes.files import Grid
from pedecure.features.volumes.reader import VolumeReader
from pedecure.features.volumes.voxels import VoxelSpace
from pedecure.scan import RowId
from pedecure.settings import Settings

ANATOMY = np.random.default_rng(0).uniform(35, 70, 400)


def measures(n, seed=1):
    return ANATOMY + 4 * np.random.default_rng(seed).normal(size=(n, len(ANATOMY)))


def screened(values, named=False, trained=None, **options):
    rows, count = tuple(RowId(f"sub-{row}") for row in range(len(values))), values.shape[1]
    reader = VolumeReader(Grid((count, 1, 1), np.eye(4)), "MNI152", lesions=False)
    names = [f"r{column}" for column in range(count)]
    space = TableSpace(names) if named else VoxelSpace(reader, np.ones((count, 1, 1), dtype=bool))
    features = Features(matrix.MemoryMatrix(values), space, rows, pd.DataFrame(index=list(map(str, rows))))
    return screen(features, Settings(Path(), Path(), **options), trained)


def values_of(result):
    return result.features.matrix.scan(lambda block, _: (0, block), "Copying")[1]


def numbers(rows):
    return [int(row.participant[4:]) for row in rows]


def model_of(values, named=False):
    result = screened(values, named)
    stored = Baseline.from_arrays(result.baseline.arrays(), values.shape[1])
    return Trained(values_of(result).mean(axis=0), stored)


def with_cells(row, at, value):
    changed = row.copy()
    changed[at] = value
    return changed


BLEMISHES = {
    "larger": (lambda row: row * 100, "outlier"),
    "doubled": (lambda row: row * 2, "outlier"),
    "smaller": (lambda row: row / 1000, "outlier"),
    "negated": (lambda row: -row, "outlier"),
    "reversed": (lambda row: row[::-1], "outlier"),
    "a code throughout": (lambda row: np.full_like(row, -999), "outlier"),
    "a code": (lambda row: with_cells(row, 7, -999), "outlier: an extreme value"),
    "overflowing": (lambda row: with_cells(row, 7, 3e38), "outlier: an extreme value"),
    "thresholded": (lambda row: row > 50, "outlier: another kind"),
    "cropped": (lambda row: with_cells(row, slice(100), 0), "lacks many"),
    "infinite": (lambda row: with_cells(row, slice(100), np.inf), "lacks many"),
    "empty": (lambda row: row * np.nan, "lacks many"),
}


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("n", [10, 60])
@pytest.mark.parametrize("blemish", BLEMISHES)
def test_a_blemish_costs_its_owner_alone_in_training_and_in_scoring(blemish, n, named):
    spoil, reason = BLEMISHES[blemish]
    values = measures(n).astype(np.float32)
    values[3] = spoil(values[3])
    model = model_of(measures(50, seed=2), named)
    for rows, trained in ((n, None), (n, model), (5, model)):
        result = screened(values[:rows], named, trained)
        assert numbers(result.excluded) == [3] and result.excluded[RowId("sub-3")].reason.startswith(reason)
        assert_array_equal(values_of(result), np.delete(values[:rows], 3, axis=0))


@given(st.integers(6, 80), st.integers(0, 1000), st.booleans())
def test_clean_data_pass_unchanged(n, seed, named):
    result = screened(values := measures(n, seed), named)
    assert not result.excluded and not result.copies
    assert_array_equal(values_of(result), values)


@pytest.mark.parametrize("gap", [np.nan, 0])
@pytest.mark.parametrize("block_bytes", [1, 2**23])
def test_few_gaps_get_the_mean_and_a_feature_that_many_lack_is_left_out(gap, block_bytes, monkeypatch):
    monkeypatch.setattr(matrix, "_BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(matrix, "_RUN_BYTES", 1)
    values, missing = measures(40), np.random.default_rng(2).random((40, 400)) < 0.01
    missing[:15, 0] = True
    result = screened(np.where(missing, gap, values), named=True)
    table = pd.DataFrame(values).mask(missing).drop(columns=0)
    assert_allclose(values_of(result), table.fillna(table.mean()))
    assert list(result.features.left_out) == ["r0"]
    assert list(result.checks["filled"]) == list(missing[:, 1:].sum(axis=1))


def test_a_new_participants_gap_gets_the_training_mean():
    training, new = measures(40), with_cells(measures(1, seed=2), (0, 5), 0)
    assert values_of(screened(new, trained=model_of(training)))[0, 5] == pytest.approx(training[:, 5].mean())


@pytest.mark.parametrize("named", [False, True])
def test_true_zeros_are_data(named):
    values, random = measures(60), np.random.default_rng(3)
    values[:, :30] = random.normal(np.tile([25, 5], 30)[:, None], 10, (60, 30)).clip(0)
    values[:, 30], values[:, 31] = np.tile([0, 0, 0.5, 1], 15), np.tile([0, 1, 1], 20)
    assert_array_equal(values_of(screened(values, named)), values)


def test_zeros_in_a_signed_image_are_gaps():
    values = np.random.default_rng(0).normal(size=(30, 400))
    values[1, :5] = values[2, :100] = 0
    result = screened(values)
    assert numbers(result.excluded) == [2] and result.checks["filled"][1] == 5


@pytest.mark.parametrize("named", [False, True])
def test_disease_is_no_outlier(named):
    values = measures(60)
    values[:12] *= np.linspace(1.2, 2, 12)[:, None]  # as with amyloid
    values[12, :80] *= 0.3  # a large stroke
    assert not screened(values, named).excluded


def test_outliers_can_be_kept_but_not_holes():
    values = measures(30)
    values[1] *= 100
    values[2, :200] = 0
    result = screened(values, keep_outliers=True)
    assert numbers(result.excluded) == [2] and list(np.flatnonzero(result.checks["outlier"])) == [1]


@pytest.mark.parametrize("step", [2, 3])
@pytest.mark.parametrize("blemish", ["larger", "doubled", "reversed", "thresholded"])
def test_two_camps_stop_the_run_and_are_named(blemish, step):
    values = measures(24)
    values[::step] = [BLEMISHES[blemish][0](row) for row in values[::step]]
    with pytest.raises(DataError, match=f"two camps.*sub-0, sub-{step}, sub-{2 * step}"):
        screened(values)


def test_a_new_cohort_may_be_shifted_but_not_in_other_units():
    model = model_of(measures(40))
    assert not screened(measures(20, seed=2) + 30, trained=model).excluded
    with pytest.raises(DataError, match="100 times"):
        screened(measures(20, seed=2) * 100, trained=model)


def test_a_rounded_copy_is_the_same_scan_and_a_chance_match_is_not():
    values = measures(50)
    values[40], values[41] = values[3], values[7].round(1)
    assert list(map(numbers, screened(values, named=True).copies)) == [[3, 40], [7, 41]]
    assert not screened(np.random.default_rng(0).integers(1, 4, (200, 4)).astype(float), named=True).copies


@pytest.mark.parametrize("named", [False, True])
def test_training_scans_are_recognised_even_if_rounded_or_filled(named):
    training = with_cells(measures(40), (2, 9), np.nan)
    cohort = np.concatenate([training[:10].round(2), measures(200, seed=2)])
    assert numbers(screened(cohort, named, model_of(training, named)).seen_in_training) == list(range(10))


def ball(centre):
    return (np.square(np.indices((16, 16, 16)) - np.reshape(centre, (3, 1, 1, 1))).sum(axis=0) < 12).astype(
        "u1"
    )


@pytest.mark.parametrize(
    "stored",
    [
        lambda mask: mask * np.uint8(255),
        lambda mask: mask * 0.99999,
        lambda mask: np.where(mask, 1, np.nan),
        lambda mask: mask * (1 + np.arange(16) % 3),
        lambda mask: gaussian_filter(mask.astype(float), 0.4),
        lambda mask: gaussian_filter(mask * 255.0, 0.4).astype("u1"),
    ],
)
def test_a_mask_reads_the_same_however_it_is_stored(stored):
    assert_array_equal(as_mask(stored(ball([7, 7, 7])), Path()), ball([7, 7, 7]))


def test_interpolated_lesions_are_told_from_tissue_maps():
    random = np.random.default_rng(0)
    lesions = [gaussian_filter(ball(random.uniform(3, 12, 3)).astype(float), 0.6) for _ in range(9)]
    tissue = [gaussian_filter(ball(random.uniform(7, 8, 3)).astype(float), 0.6) for _ in range(9)]
    assert look_like_masks(lesions, named_lesion=False) and not look_like_masks(tissue, named_lesion=False)
    assert not look_like_masks([ball([7, 7, 7]), *random.uniform(size=(8, 16, 16, 16))], named_lesion=False)
