import numpy as np
import pytest

from pedecure.errors import DataError, SelectionError
from pedecure.features.group_tables import TableSpace, read_group_tables
from pedecure.scan import Exclusion, RowId
from pedecure.settings import Settings


@pytest.fixture
def read(tmp_path):
    def read(tables, **options):
        for name, text in tables.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text.replace(" ", "\t").replace("/", "\n"))
        paths = tuple(tmp_path / name for name in tables)
        return read_group_tables(Settings(tmp_path, tmp_path / "out", table=paths, **options))

    return read


def taken(tables, without=()):
    values, space, _ = tables.take(tables.rows, without)
    return dict(zip(space.names, values.T.tolist(), strict=True))


@pytest.mark.parametrize("step", [1, -1])
def test_tables_join_by_id_in_any_order(read, step):
    files = [
        ("a.tsv", "id v same x/2 2 7 20/1 1 6 10/3 3 8 30"),
        ("b.tsv", "id v same/sub-01 5 6/sub-02 4 7"),
    ]
    tables = read(dict(files[::step]))
    assert tables.rows == (RowId("sub-01"), RowId("sub-02"))
    assert tables.excluded == {RowId("sub-3"): Exclusion("no row in b.tsv")}
    assert list(taken(tables).items()) == [
        ("a_v", [1, 2]),
        ("same", [6, 7]),
        ("x", [10, 20]),
        ("b_v", [5, 4]),
    ]


def test_files_of_one_name_are_told_apart_by_their_folders(read):
    assert taken(read({"lh/t.tsv": "id v/a 1/b 2", "rh/t.tsv": "id v/a 3/b 4"})) == {
        "lh_t_v": [1, 2],
        "rh_t_v": [3, 4],
    }


def test_variables_ids_row_numbers_and_text_are_never_features(read):
    tables = read({"t.tsv": " participant_id SUB_ID site AGE x/0 a 51 NY 30 1/1 b 52 LA 40 2"})
    values, space, left_out = tables.take(tables.rows[::-1], {"age"})
    assert (values.tolist(), space.names) == ([[2], [1]], ("x",))
    assert set(left_out) == {"column 1", "SUB_ID", "site", "AGE"}


@pytest.mark.parametrize("text", [" x y/0 1 2/1 3 4/2 5 6", "x y/2.51 2/2.43 4/2.7 6"])
def test_row_numbers_and_measurements_are_not_taken_for_ids(read, text):
    with pytest.raises(DataError, match="--id-column"):
        read({"t.tsv": text})


def test_a_summary_row_and_a_trailing_separator_change_nothing(read):
    assert taken(read({"t.tsv": "id x /a 1 /b 2 /Total 3 "})) == {"x": [1, 2]}


def test_freesurfer_totals_are_terms_and_zero_thickness_is_a_failure(read):
    header = "lh.aparc.thickness lh_insula_thickness lh_unknown_thickness lh_MeanThickness_thickness eTIV"
    aseg = "Measure:volume Left-vessel 5th-Ventricle/a_1 0 0/b 5 0/c 6 0"
    tables = read(
        {"lh.tsv": f"{header}/a_1 2.5 0 2.4 1500/b 0 0 2.1 1400/c 2.6 0 2.3 1300", "aseg.tsv": aseg}
    )
    assert [(row.participant, row.source) for row in tables.rows] == [("sub-a1", "a_1"), ("sub-c", None)]
    assert "thickness 0 for lh_insula_thickness" in tables.excluded[RowId("sub-b")].detail
    assert set(tables.left_out) == {"lh_MeanThickness_thickness", "eTIV", "5th-Ventricle"}
    for name in ("eTIV", "EstimatedTotalIntraCranialVol", "IntraCranialVol"):
        assert tables.derived[name].to_dict() == {"sub-a1": 1500, "sub-c": 1300}


def test_missing_cells_are_nan_and_an_empty_row_is_excluded(read):
    tables = read({"t.tsv": "id x y/a 1 -9/b NA /c 3 4"}, na_values=("-9",))
    assert tables.excluded == {RowId("sub-b"): Exclusion("the row is empty in t.tsv")}
    np.testing.assert_array_equal(tables.take(tables.rows, ())[0], [[1, np.nan], [3, 4]])


@pytest.mark.parametrize(
    ("last", "cause"), [("c oops 6", r"'x' .* 'oops' \(sub-c\)"), ("c 5 6/c 5 7", "differ for sub-c")]
)
def test_a_faulty_row_matters_only_if_it_is_used(read, last, cause):
    tables = read({"t.tsv": f"id x y/a 1 2/a 1 2/b 3 4/{last}"})
    assert tables.take(tables.rows[:2], ())[0].tolist() == [[1, 2], [3, 4]]
    with pytest.raises(DataError, match=cause):
        tables.take(tables.rows, ())


@pytest.mark.parametrize(
    "text",
    ["participant_id session_id x/a 1 1/a 2 3/b 1 5", "id x/sub-a_ses-1 1/sub-a_ses-2 3/sub-b_ses-1 5"],
)
def test_sessions_are_selected_averaged_or_kept(read, text):
    with pytest.raises(DataError, match=r"ses-1, ses-2.*--session-label"):
        read({"t.tsv": text})
    assert taken(read({"t.tsv": text}, session_label=("1",))) == {"x": [1, 5]}
    assert taken(read({"t.tsv": text}, repeated_scans="average")) == {"x": [2, 5]}
    kept = read({"t.tsv": text}, repeated_scans="sessions")
    assert list(map(str, kept.rows)) == ["sub-a_ses-1", "sub-a_ses-2", "sub-b_ses-1"]


def test_participant_labels_and_id_columns(read):
    files = {"t.tsv": "x code/1 01/2 02/3 03"}
    assert taken(read(files, id_column=("code",), participant_label=("sub-03", "01"))) == {"x": [1, 3]}
    with pytest.raises(SelectionError, match="no row for 04"):
        read(files, id_column=("code",), participant_label=("01", "04"))


def test_the_space_survives_its_state():
    space = TableSpace(["a", "b", "c"]).subset(np.array([True, False, True]))
    assert TableSpace.from_state(space.state()).names == ("a", "c")


@pytest.mark.parametrize(
    ("pattern", "shape", "failed"),
    [
        ("oasis/thickness.tsv", (413, 62), 0),
        ("abide/*thickness.tsv", (1020, 148), 15),
        ("sudmex/*.tsv.gz", (138, 14708), 0),
        ("aomic/derivatives/fs_stats/data-cortical*", (226, 68), 0),
    ],
)
def test_real_tables(shared, pattern, shape, failed):
    tables = read_group_tables(Settings(shared, shared, table=tuple((shared / "data").glob(pattern))))
    values = tables.take(tables.rows, ())[0]
    assert (values.shape, len(tables.excluded), np.isfinite(values).all()) == (shape, failed, True)
