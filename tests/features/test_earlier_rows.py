"""Rows that version 0.1.0 stored are used wherever their values are still right."""

from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

from pedecure.dataset.selection import select_scans
from pedecure.features.extraction import stored_rows_of
from pedecure.features.kinds import define_space
from pedecure.settings import Settings
from pedecure.storage import stored_rows
from pedecure.storage.workplace import Workplace

STORED = Path(__file__).parents[1] / "stored/format-1/participants"


@pytest.mark.parametrize("suffix", ["mask", "cbf"])
def test_only_rows_that_would_now_be_read_differently_are_passed_over(suffix, tmp_path, monkeypatch):
    """The second participant's mask is stored as 0 and 255, and their map has an intercept."""
    monkeypatch.setattr(stored_rows, "version", lambda _: "0.14.1")
    settings = Settings(STORED / "in", tmp_path, select=(f"suffix={suffix}",), mask=STORED / "mask.nii.gz")
    selection = select_scans(settings)
    space = define_space(selection, settings, Workplace("key", tmp_path)).space
    rows, (plain, changed) = stored_rows_of(space, STORED / "out", resample=False), selection.scans
    today = space.read(plain.acquisitions[0])
    assert_array_equal(rows.load(plain).values, today.values)
    assert rows.load(plain).derived == pytest.approx(today.derived)
    assert rows.earlier.load(changed) and not rows.load(changed)
