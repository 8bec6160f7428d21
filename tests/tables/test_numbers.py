import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pedecure.errors import DataError
from pedecure.tables import matrix, to_numbers
from pedecure.tables.matrix import read_matrix

NAN = np.nan


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.5", "-2e3", "n/a", "", "NA", "None", "−4"], [1.5, -2000, NAN, NAN, NAN, NAN, -4]),
        (["1,5", "2,345", "7"], [1.5, 2.345, 7]),
        (["1,234.5", "2,345", "7"], [1234.5, 2345, 7]),
        (["1.234,5", "2.345", "1 000"], [1234.5, 2345, 1000]),
        (["1.234.567", "2.345"], [1234567, 2345]),
        (["1.234", "-999.0", "Refused"], [1.234, NAN, NAN]),
    ],
)
def test_numbers_in_any_notation(cells, expected):
    np.testing.assert_array_equal(to_numbers(pd.Series(cells), "x", ["-999", "refused"]), expected)


@pytest.mark.parametrize("cells", [["1,234", "2,345"], ["2.5", "1,234", "3.5"], ["2,5", "1.234", "3,5"]])
def test_a_mark_that_could_be_either_is_not_guessed(cells):
    with pytest.raises(DataError, match=r"unclear whether '1.234'"):
        to_numbers(pd.Series(cells), "x")


@pytest.mark.parametrize("stray", ["ten", "inf", "1e999", "1_0", "12 years"])
def test_a_stray_cell_is_named(stray):
    with pytest.raises(DataError, match=rf"age: '{stray}' \(sub-2\)"):
        to_numbers(pd.Series(["1", stray], index=["sub-1", "sub-2"]), "age")


@settings(suppress_health_check=list(HealthCheck), max_examples=120)
@given(
    seed=st.integers(0, 1000),
    dialect=st.sampled_from([("\t", "."), (",", "."), (";", ","), ("\t", ","), (",", ",")]),
    missing=st.sampled_from(["", "n/a", "-", "-999"]),
    quoting=st.sampled_from([0, 1, 2]),
    order=st.permutations(["id", "site", "a", "b", "c"]),
    block=st.sampled_from([1, 200, 10_000]),
)
def test_a_matrix_equals_what_was_written(
    tmp_path, monkeypatch, seed, dialect, missing, quoting, order, block
):
    random = np.random.default_rng(seed)
    values = np.where(random.random((30, 3)) < 0.1, NAN, random.normal(size=(30, 3)).round(5))
    frame = pd.DataFrame(values, columns=list("abc")).assign(
        id=[f"{i:03}" for i in range(30)], site="A, east"
    )
    separator, decimal = dialect
    path = tmp_path / "t.csv"
    frame[order].to_csv(path, sep=separator, decimal=decimal, na_rep=missing, quoting=quoting, index=False)
    monkeypatch.setattr(matrix, "_BLOCK_CHARACTERS", block)
    monkeypatch.setattr("pedecure.tables.source._CHUNK_CHARACTERS", block)
    read = read_matrix(path, lambda names: ["id"], ["-999"])
    np.testing.assert_allclose(read.values[:, [order.index(name) for name in "abc"]], values, rtol=1e-15)
    assert (read.labels, set(read.words), read.strays) == (
        {"id": list(frame["id"])},
        {order.index("site")},
        {},
    )


def test_late_notes_are_text_and_early_words_are_strays(tmp_path):
    rows = [f"s{i}\t{'failed' if i == 0 else i}\t{'moved' if i == 90 else ''}\n" for i in range(99)]
    (tmp_path / "t.tsv").write_text("id\ta\tnotes\n" + "".join(rows))
    read = read_matrix(tmp_path / "t.tsv", lambda names: ["id"])
    assert (set(read.words), read.strays) == ({2}, {(0, 1): "failed"})
    np.testing.assert_array_equal(read.values[1:, 1], range(1, 99))


def test_a_matrix_cut_short_or_too_large_is_refused(tmp_path, monkeypatch):
    (tmp_path / "t.tsv").write_text("id\ta\tb\ns1\t1\t2\ns2\t1\t2\ns3\t1.")
    with pytest.raises(DataError, match="'s3' has 2 cells"):
        read_matrix(tmp_path / "t.tsv", lambda names: ["id"])
    (tmp_path / "t.tsv").write_text("id\ta\tb\ns1\t1\t2\n")
    monkeypatch.setattr(matrix, "MAX_NUMERIC_CELLS", 2)
    with pytest.raises(DataError, match="limit of 2 cells"):
        read_matrix(tmp_path / "t.tsv", lambda names: ["id"])


def test_odd_rows_among_plain_ones_keep_their_places(tmp_path):
    rows = [
        "s1,1,2,x",
        ",,,",
        "id,a,b,note",
        '"s2","3",4,"two\nlines, ""quoted"""',
        's3,5,"?\n!",',
        "s4,7,8,y,",
    ]
    (tmp_path / "t.csv").write_text("\n".join(["id,a,b,note", *rows]))
    read = read_matrix(tmp_path / "t.csv", lambda names: ["id", "note"])
    assert read.labels == {"id": ["s1", "s2", "s3", "s4"], "note": ["x", 'two\nlines, "quoted"', "", "y"]}
    np.testing.assert_array_equal(read.values[:, 1:3], [[1, 2], [3, 4], [5, NAN], [7, 8]])
    assert list(read.strays) == [(2, 2)]


def test_padding_is_not_taken_for_a_missing_cell(tmp_path):
    (tmp_path / "t.txt").write_text("id  a  b\ns1  1  2\ns2  3  4\ns3  5\n")
    with pytest.raises(DataError, match="'s3' has 2 cells"):
        read_matrix(tmp_path / "t.txt", lambda names: ["id"])


@pytest.mark.parametrize("spelling", ["({})", "{}-", "{}%", "{} mm"])
@pytest.mark.parametrize("first", ["a", "n/a"])
def test_numbers_with_marks_around_them_are_strays_and_not_words(tmp_path, spelling, first):
    cells = [spelling.format(value) for value in ("0.15", "0.2", "1")]
    rows = [("n/a" if first == "n/a" else cells[0]), *cells]
    (tmp_path / "t.tsv").write_text("id\tx\ty\n" + "".join(f"s{i}\t{c}\t1\n" for i, c in enumerate(rows)))
    read = read_matrix(tmp_path / "t.tsv", lambda names: ["id"])
    assert not read.words and read.strays[2, 1] == cells[1]


@pytest.mark.parametrize(
    "blemish", [None, "s1,a,oops,2", "id,region,x,y", ",,,", 's1,"a, b",1,2', "s1 , a ,inf, 2", "s1,NA,NA,"]
)
def test_many_short_rows_read_as_they_do_one_by_one(tmp_path, monkeypatch, blemish):
    rows = [f'0{i // 10},"r{i % 10}",{i / 7!r},{-i}' for i in range(300)]
    rows[150:150] = [blemish] if blemish else []
    (tmp_path / "t.csv").write_text("\n".join(["id,region,x,y", *rows]))
    quick = read_matrix(tmp_path / "t.csv", lambda names: ["id"])
    monkeypatch.setattr("pedecure.tables.blocks._NARROW", 0)
    careful = read_matrix(tmp_path / "t.csv", lambda names: ["id"])
    np.testing.assert_array_equal(quick.values, careful.values)
    assert (quick.labels, quick.words, quick.strays) == (careful.labels, careful.words, careful.strays)
