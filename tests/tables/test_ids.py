import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pedecure.errors import DataError
from pedecure.tables.ids import match_ids, require_no_collision, row_id


@pytest.mark.parametrize(
    ("cell", "name", "source"),
    [
        ("sub-01", "sub-01", None),
        ("01", "sub-01", None),
        ("SUB-01", "sub-01", None),
        ("12.0", "sub-12", None),
        ("12345678901234567891", "sub-12345678901234567891", None),
        ("CMU_a_0050642", "sub-CMUa0050642", "CMU_a_0050642"),
        ("sub-01_ses-2_run-1_T1w", "sub-01_ses-2", None),
        ("sub-01_ses-2.long.sub-01", "sub-01_ses-2", None),
    ],
)
def test_ids_become_valid(cell, name, source):
    assert (str(row_id(cell)), row_id(cell).source) == (name, source)


@given(st.text(max_size=12))
def test_any_cell_gives_a_valid_id_or_none(cell):
    row = row_id(cell)
    assert row is None or re.fullmatch(r"sub-[a-zA-Z0-9+]+", row.participant)


def test_only_different_ids_collide():
    require_no_collision(map(row_id, ["sub-01", "01", "a_1", "sub-a_1"]), "t.tsv")
    with pytest.raises(DataError, match="'1_23' and '12_3' both become sub-123"):
        require_no_collision(map(row_id, ["1_23", "12_3"]), "t.tsv")


def test_leading_zeros_join_only_one_to_one():
    assert match_ids({"sub-01", "sub-10"}, {"sub-1", "sub-100"}, "t") == {"sub-01": "sub-1"}
    assert match_ids({"sub-01", "sub-1"}, {"sub-1", "sub-5"}, "t") == {"sub-1": "sub-1"}
    with pytest.raises(DataError, match="one to one"):
        match_ids({"sub-01", "sub-001"}, {"sub-1"}, "t")
