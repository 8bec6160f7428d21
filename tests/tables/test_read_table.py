import gzip
import unicodedata
import zipfile

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pedecure.errors import DataError, MissingInputError, PedecureError
from pedecure.tables import read_table, source, text, workbook
from pedecure.tables.matrix import read_matrix
from pedecure.tables.text import read_columns

ROWS = [
    ["code", "site", "age"],
    ["007", "Zürich", "21"],
    ["12345678901234567890", "São Paulo", ""],
    ["9", "NA", "40"],
]
reuses_folder = settings(suppress_health_check=list(HealthCheck), max_examples=150)


def joined(separator="\t", end="\n", cell="{}"):
    return "".join(separator.join(map(cell.format, row)) + end for row in ROWS)


def cells(table):
    return [list(table.columns), *table.to_numpy().tolist()]


SAVED = {
    "tsv": joined().encode(),
    "csv": joined(",").encode(),
    "semicolons": joined(";").encode(),
    "crlf": joined(end="\r\n").encode(),
    "cr": joined(end="\r").encode(),
    "bom": joined(",").encode("utf-8-sig"),
    "utf-16": joined().encode("utf-16"),
    "windows": joined(";").encode("cp1252"),
    "decomposed": unicodedata.normalize("NFD", joined()).encode(),
    "quoted": joined(",", cell='"{}"').encode(),
    "padded": joined(",", cell=" {} ").encode(),
    "empty rows": joined(",", end="\n,,\n\n").encode(),
    "empty columns": joined(",", end=",,\n").encode(),
    "title": ("Study of ageing\nExported, 2020\n\n" + joined(",")).encode(),
    "padded title": ("Study of ageing;;\n;;\n" + joined(";")).encode(),
    "excel's hint": ("sep=;\n" + joined(";")).encode(),
    "trimmed": joined().replace("\t\n", "\n").encode(),
    "header again": (joined() + "code\tsite\tage\n").encode(),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize(("name", "pack"), [("t.tsv", bytes), ("t.csv.gz", gzip.compress)])
def test_every_way_of_saving_gives_the_same_cells(tmp_path, content, name, pack):
    (tmp_path / name).write_bytes(pack(content))
    assert cells(read_table(tmp_path / name)) == ROWS
    assert cells(read_columns(tmp_path / name, {"code", "site"})) == [row[:2] for row in ROWS]


@reuses_folder
@given(st.text(st.characters(categories=["L", "S", "N"]), min_size=1, max_size=5))
def test_valid_utf8_is_never_taken_for_another_encoding(tmp_path, word):
    (tmp_path / "t.csv").write_text(f"id,x\n1,−2\n2,{word}\n", encoding="utf-8")
    assert read_table(tmp_path / "t.csv")["x"].tolist() == ["−2", unicodedata.normalize("NFC", word)]


def write_workbook(path, rows, last_cell="B4"):
    def cell(value):
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{value}</t></is></c>'
        return f"<c><v>{value}</v></c>"

    body = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

    def link(kind, target):
        return (
            f'<Relationships><Relationship Id="a" Type="{kinds}/{kind}" Target="{target}"/></Relationships>'
        )

    with zipfile.ZipFile(path, "w") as book:
        book.writestr("_rels/.rels", link("officeDocument", "xl/workbook.xml"))
        book.writestr("xl/_rels/workbook.xml.rels", link("worksheet", "sheet.xml"))
        sheets = '<sheets><sheet name="s" sheetId="1" r:id="a"/></sheets>'
        book.writestr("xl/workbook.xml", f'<workbook xmlns:r="{kinds}">{sheets}</workbook>')
        size = f'<dimension ref="A1:{last_cell}"/>'
        book.writestr("xl/sheet.xml", f"<worksheet>{size}<sheetData>{body}</sheetData></worksheet>")


def test_a_workbook_keeps_whole_numbers_whole(tmp_path, monkeypatch):
    path = tmp_path / "t.xlsx"
    write_workbook(path, [["Title"], ["code", "age"], [123456789012345, 20.5], ["007", 3]])
    assert cells(read_table(path)) == [["code", "age"], ["123456789012345", "20.5"], ["007", "3"]]
    write_workbook(path, [["code", "age"]], last_cell="XFD1048576")
    with pytest.raises(DataError, match="reaches cell XFD1048576"):
        read_table(path)
    monkeypatch.setattr(workbook, "MAX_WORKBOOK_BYTES", 100)
    with pytest.raises(DataError, match="inflates"):
        read_table(path)


@pytest.mark.parametrize("content", ['"a" "b"\n"s1" 1.5 2\n"s2" 3 4\n', ",a,b\ns1,1.5,2\ns2,3,4\n"])
def test_row_names_without_a_heading_do_not_shift_the_columns(tmp_path, content):
    (tmp_path / "t.txt").write_text(content)
    assert cells(read_table(tmp_path / "t.txt")) == [
        ["column 1", "a", "b"],
        ["s1", "1.5", "2"],
        ["s2", "3", "4"],
    ]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.tsv", b"\n\n", "empty"),
        ("t.csv", b"a,b\n1,2\n3,4,5\n6,7\n", "starts with '3' has 3 cells"),
        ("t.csv", b'a,b\n1,2\n3,4\n5,"6\n7,8\n', "quotation marks"),
        ("t.csv", b"a,a\n1,2\n", "more than one column named a"),
        ("t.tsv.gz", gzip.compress(joined().encode())[:-12], "cut short"),
        ("t.tsv.gz", joined().encode(), "damaged"),
        ("t.xlsx", joined().encode(), "not a readable workbook"),
        ("t.tsv", bytes(range(256)), "Save it as UTF-8"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,  # gzip's bytes hold the time
)
def test_a_broken_table_is_refused_with_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=cause):
        read_table(tmp_path / name)


def test_a_dangling_link_says_how_to_fetch_it(tmp_path):
    (tmp_path / "t.tsv").symlink_to(tmp_path / "absent")
    with pytest.raises(MissingInputError, match="datalad get"):
        read_table(tmp_path / "t.tsv")


@pytest.mark.parametrize("limit", ["MAX_TEXT_CELLS", "MAX_TEXT_CHARACTERS"])
def test_a_table_past_a_limit_is_refused(tmp_path, monkeypatch, limit):
    (tmp_path / "t.tsv").write_text(joined(), encoding="utf-8")
    monkeypatch.setattr(text, limit, 5)
    with pytest.raises(DataError, match="past the limit"):
        read_table(tmp_path / "t.tsv")


@reuses_folder
@given(
    st.one_of(st.binary(max_size=200), st.text('ab12.,;\t"\n\r é-', max_size=80).map(str.encode)),
    st.sampled_from(["t.tsv", "t.tsv.gz", "t.xlsx"]),
)
def test_any_bytes_give_a_table_or_a_clear_error(tmp_path, content, name):
    (tmp_path / name).write_bytes(content)
    try:
        table = read_table(tmp_path / name)
        assert all(cell == cell.strip() for cell in table.to_numpy().ravel())
    except PedecureError as error:
        assert name in str(error)
    try:
        matrix = read_matrix(tmp_path / name, lambda names: names[:1])
        assert matrix.values.shape == (len(*matrix.labels.values()), len(matrix.names))
    except PedecureError as error:
        assert name in str(error)


@reuses_folder
@given(
    st.lists(st.tuples(*[st.text('ab1.,; "é', max_size=6).map(str.strip)] * 2), min_size=1, max_size=8),
    st.sampled_from("\t,;"),
)
def test_what_pandas_writes_is_read_back(tmp_path, rows, separator):
    written = pd.DataFrame(
        [(f"sub-{i}", *row) for i, row in enumerate(rows)], columns=["participant_id", "x", "y"]
    )
    written.to_csv(tmp_path / "t.csv", sep=separator, index=False)
    assert cells(read_table(tmp_path / "t.csv")) == cells(written)


def test_a_space_that_does_not_break_is_a_space(tmp_path):
    (path := tmp_path / "t.csv").write_text("id,my\xa0site\n1,New\xa0York\n2,New York\n", encoding="utf-8")
    assert list(read_table(path)["my site"]) == ["New York"] * 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("word", ["€5", "ÄÖÜ", "±3", "it’s"])
@pytest.mark.parametrize("end", ["\n", "\r"])
def test_symbols_survive_however_much_of_the_file_is_sampled(tmp_path, monkeypatch, encoding, word, end):
    (path := tmp_path / "t.csv").write_bytes(("id,x" + end + f"1,{word}{end}" * 30).encode(encoding))
    for sampled in (*range(60, 70), 10_000):
        monkeypatch.setattr(source, "_BYTES_THAT_SHOW_THE_ENCODING", sampled)
        assert read_table(path)["x"].tolist() == [word] * 30
