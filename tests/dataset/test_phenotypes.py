"""Finding and joining tables. In these tables a space separates cells, and a bar rows."""

import json
import logging

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pedecure.dataset.phenotypes import load_phenotypes, terms
from pedecure.errors import DataError, MissingInputError, PedecureError, SelectionError, UsageError
from pedecure.scan import RowId
from pedecure.settings import Settings

ROWS = [RowId(f"sub-0{i}") for i in range(1, 7)]
AGE = [20, 35, 41, 58, 63, 77]
reuses_folder = settings(suppress_health_check=list(HealthCheck), max_examples=150)


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text.replace(" ", "\t").replace("|", "\n"))
        return tmp_path / name

    return write


@pytest.fixture
def load(tmp_path, caplog):
    caplog.set_level(logging.INFO)

    def load(*outcome, rows=ROWS, folder=".", **options):
        return load_phenotypes(
            Settings(tmp_path / folder, tmp_path / "out", outcome=outcome, **options), rows
        )

    return load


@pytest.fixture
def study(tmp_path):
    def study(sidecar=None, **columns):
        table = {"participant_id": map(str, ROWS), "age": AGE, "sex": list("FMFMFM"), **columns}
        pd.DataFrame(table).to_csv(tmp_path / "participants.tsv", sep="\t", index=False)
        (tmp_path / "participants.json").write_text(json.dumps(sidecar or {}))

    return study


def values(sample):
    return [term.tolist() for term in (sample.outcome | sample.nuisance).values()]


def levels(sample):
    return list(next(iter(sample.outcome.values())).cat.categories)


# Joining


def test_rows_join_by_id_and_all_others_are_listed(write, load, caplog):
    write("participants.tsv", "participant_id y|3 30|9 90|1 10|2 n/a|1 10.0")
    write("phenotype/tests.tsv", "participant_id iq|sub-01 101|sub-03 103")
    write("phenotype/codebook.tsv", "item text|1 a|2 b")
    phenotypes = load("y", nuisance=("iq",), rows=ROWS[:4])
    phenotypes.sample()
    sample = phenotypes.sample()
    assert (sample.rows, values(sample)) == ((ROWS[0], ROWS[2]), [[10, 30], [101, 103]])
    assert {str(row): str(why) for row, why in sample.excluded.items()} == {
        "sub-02": "no value for y",
        "sub-04": "no row in participants.tsv to give y",
        "sub-9": "listed in participants.tsv, but has no features",
    }
    assert caplog.text.count("leading zeros") == 1


@pytest.mark.parametrize(
    ("folder", "table"), [("derivatives/a/derivatives/b", "."), ("prep", "prep/sourcedata/raw")]
)
def test_the_raw_dataset_is_the_default(write, load, folder, table):
    write(f"{table}/participants.tsv", "participant_id y|01 1|02 2")
    assert values(load("y", folder=folder).sample()) == [[1, 2]]


def test_with_no_table_the_option_is_named(load):
    with pytest.raises(MissingInputError, match="--phenotypes"):
        load("y").sample()


def test_row_numbers_are_never_ids(write, load):
    path = write("t.csv", " code y|1 sub-02 20|2 sub-01 10")
    with pytest.raises(DataError, match="--id-column 'code'"):
        load("y", phenotypes=(path,), rows=ROWS[:2])
    assert values(load("y", phenotypes=(path,), id_column=("CODE",)).sample()) == [[10, 20]]


def test_conflicts_matter_only_where_they_are_used(write, load):
    write("participants.tsv", "participant_id y z|01 1 5|02 2 6|03 3 7|03 3 8")
    assert values(load("y").sample()) == [[1, 2, 3]]
    assert values(load("z").sample(without=[ROWS[2]])) == [[5, 6]]
    with pytest.raises(DataError, match=r"sub-03 has conflicting values of z: '7' .* '8'"):
        load("z").sample()
    write("phenotype/more.tsv", "participant_id y|01 4")
    with pytest.raises(DataError, match=r"'1' in participants.tsv, '4' in more.tsv"):
        load("y").sample()


def test_a_session_takes_its_own_values(write, load):
    write("participants.tsv", "participant_id age sex|01 20 F|02 30 M")
    write("sub-01/sub-01_sessions.tsv", "session_id age|ses-b 22|ses-a 21")
    write("sub-02/sub-02_sessions.tsv", "session_id age|ses-a 31")
    rows = [RowId("sub-01", "ses-a"), RowId("sub-01", "ses-b"), RowId("sub-02", "ses-a")]
    assert values(load("age", "sex", rows=rows).sample()) == [[21, 22, 31], ["F", "F", "M"]]
    assert values(load("age", session_label=("a",)).sample()) == [[21, 31]]
    assert values(load("age").sample()) == [[20, 30]]


def test_mriqc_rows_follow_the_choice_of_scans(write, load):
    scans = "sub-01_run-1_T1w 1 0|sub-01_run-2_T1w 3 1|sub-02_T1w 4 0|sub-03_T1w 5 1|sub-04_T1w 6 1"
    options = {"phenotypes": (write("group_T1w.tsv", f"bids_name cjv ill|{scans}"),)}
    with pytest.raises(DataError, match="--select"):
        load("cjv", **options).sample()
    assert values(load("cjv", select=("run=2",), **options).sample()) == [[3, 4, 5, 6]]
    assert values(load("cjv", repeated_scans="average", **options).sample()) == [[2, 4, 5, 6]]
    with pytest.raises(DataError, match="conflicting"):
        load("ill", repeated_scans="average", **options).sample()


def test_derived_columns_wait_and_yield_to_real_ones(study, load):
    study()
    phenotypes = load("age", nuisance=("log(size)", "I(age**2)"), where="size > 1")
    assert list(phenotypes.sample(pending=["size", "age"]).coding) == ["age", "I(age**2)"]
    derived = pd.DataFrame({"size": [1, np.e, np.nan, 1e3], "age": 0.0}, index=map(str, ROWS[:4]))
    sample = phenotypes.sample(derived, without=ROWS[4:])
    assert (sample.rows, set(sample.excluded)) == ((ROWS[1], ROWS[3]), {ROWS[0], ROWS[2]})
    assert sample.outcome["age"].tolist() == [35, 58]
    np.testing.assert_allclose(sample.nuisance["log(size)"], [1, np.log(1e3)])


def test_a_feature_table_is_the_last_place_to_look(write, load):
    table = write("t.tsv", "who x Dx age|02 1 b 50|01 2 a 60")
    assert values(load("dx", "age", table=(table,)).sample()) == [["a", "b"], [60, 50]]
    write("participants.tsv", "participant_id age|01 1|02 2")
    sample = load("dx", "age", table=(table,)).sample()
    assert (values(sample), sample.columns) == ([["a", "b"], [1, 2]], {"Dx", "age"})


# Cells


def test_spellings_of_a_level_are_one(study, load):
    study(sex=["M", "m", "male", "Male ", "f", "Female"], dx=["AD", "ad.", "AD", "HC", " hc", "HC"])
    assert load("sex").sample().outcome["sex"].cat.codes.tolist() == [1, 1, 1, 1, 0, 0]
    assert load("dx").sample().coding == {"dx": "categories: AD (3), HC (3); HC is positive"}


def test_none_and_na_among_words(study, load, caplog):
    study(drug=["None", "SSRI", "NA", "SSRI", "None", "n/a"], sex=["F", "M", "NA", "F", "M", "F"])
    assert levels(load("drug").sample()) == ["NA", "None", "SSRI"]
    assert "--na-values NA" in caplog.text
    assert levels(load("drug", na_values=("NA",)).sample()) == ["None", "SSRI"]
    assert levels(load("sex").sample()) == ["F", "M"]
    study(drug=["None", "SSRI", "NA"] * 2, iq=[1, 2, 3, 4, 5, "NA"])
    assert levels(load("drug").sample()) == ["None", "SSRI"]


def test_a_stray_word_is_named_and_a_capped_age_is_read(study, load, caplog):
    study(age=["20,5", 35, "forty", 58, 63, "89+"])
    with pytest.raises(DataError, match=r"'forty' \(sub-03\)"):
        load("age").sample()
    assert values(load("age", na_values=("forty",)).sample()) == [[20.5, 35, 58, 63, 89]]
    assert "read as 89" in caplog.text


@pytest.mark.parametrize("code", [-999, -9999, -777, -99, -9, -1, 999, 9999])
def test_a_sentinel_stops_the_run(study, load, code):
    study(age=[*AGE[:5], f"{code}.0"])
    with pytest.raises(DataError, match=f"sub-06.*--na-values {code}"):
        load("I(age > 40)").sample()
    assert values(load("age", na_values=(str(code),)).sample()) == [AGE[:5]]
    study({"age": {"Minimum": -9999, "Maximum": 9999}}, age=[*AGE[:5], code])
    assert values(load("age").sample()) == [[*AGE[:5], code]]


@pytest.mark.parametrize(
    "real", [[*AGE[:5], 99], [999, 1200, 1500, 1100, 1300, 1400], [-1, 0, 1] * 2, [-9, -4, 3] * 2]
)
def test_real_values_are_not_sentinels(study, load, real):
    study(y=real)
    assert values(load("y").sample()) == [real]


def test_codes_are_categories_by_levels_name_or_request(study, load):
    codes = [10, 2, 2, 10, "1.0", 1]
    sidecar = {
        "arm": {"Levels": {"1": "placebo", "2": {"Description": "low"}, "10": "high"}},
        "pain": {"Levels": {"1": "no"}},
    }
    study(sidecar, arm=codes, ScannerSerialNumber=codes, x=codes, time_in_scanner=codes, pain=codes)
    assert levels(load("arm").sample()) == ["placebo", "low", "high"]
    assert levels(load("C(x)").sample()) == levels(load("ScannerSerialNumber").sample()) == ["1", "2", "10"]
    assert values(load("x", "I(arm)", "time_in_scanner", "pain").sample()) == [[10, 2, 2, 10, 1, 1]] * 4
    sample = load("age", nuisance=("arm", "ScannerSerialNumber"), groups="x", permute_within="sex").sample()
    assert sample.sites == ("ScannerSerialNumber",)
    assert (sample.groups.cat.codes.tolist(), sample.blocks.tolist()) == ([2, 1, 1, 2, 0, 0], list("FMFMFM"))


# Terms


def test_outcome_levels_choose_and_order(study, load):
    study({"dx": {"Levels": {"1": "HC", "2": "MCI", "3": "AD"}}}, dx=[1, 2, 3] * 2, y=[1, 2] * 3)
    sample = load("dx", outcome_levels=("3", "hc")).sample()
    assert (levels(sample), values(sample)) == (["AD", "HC"], [["HC", "AD"] * 2])
    assert sample.excluded[ROWS[1]].reason == "dx is MCI, not in --outcome-levels"
    assert levels(load("y", outcome_levels=("2", "1")).sample()) == ["2", "1"]
    assert levels(load("I(age > 40)", outcome_levels=("true", "false")).sample()) == ["True", "False"]
    with pytest.raises(UsageError, match="Did you mean 'MCI'"):
        load("dx", outcome_levels=("HC", "MC")).sample()


def test_a_missing_value_is_not_a_false_condition(study, load):
    study(cdr=[0, 0.5, "n/a", 1, 0, 0])
    assert values(load("I(cdr > 0)").sample()) == [["False", "True", "True", "False", "False"]]


@pytest.mark.parametrize(
    "term", ["I(age**2)", "log(age)", "poly(age, 2)", "bs(age, df=4)", "age:sex", "age*C(sex)"]
)
def test_terms_equal_formulaic(study, load, term):
    from formulaic import model_matrix

    study()
    expected = model_matrix(term, pd.DataFrame({"age": AGE, "sex": pd.Categorical(list("FMFMFM"))}))
    np.testing.assert_allclose(pd.DataFrame(load(term).sample().outcome[term]), expected.to_numpy()[:, 1:])


@pytest.mark.parametrize(
    "nuisance",
    [["age", "sex", "age:sex"], ["sex:age", "AGE", "C(sex)"], ["age", "age*sex"], ["sex", "age:sex"]],
)
def test_a_product_leaves_out_what_the_terms_beside_it_cover(study, load, nuisance):
    study(score=[3, 1, 4, 1, 5, 9])
    given = pd.concat(load("score", nuisance=nuisance).sample().nuisance.values(), axis=1, ignore_index=True)
    columns = np.c_[np.ones(6), pd.get_dummies(given, drop_first=True).to_numpy(float)]
    is_male = np.arange(6) % 2
    a_line_for_each_sex = np.c_[np.ones(6), is_male, AGE, is_male * AGE]
    assert columns.shape[1] == np.linalg.matrix_rank(columns) == 4
    assert np.linalg.matrix_rank(np.c_[columns, a_line_for_each_sex]) == 4


def test_awkward_names_work_as_they_are_and_in_backticks(study, load):
    study(**{"age (years)": AGE, "HADS-anx": AGE, "years.ill": AGE})
    sample = load("age (years)", "HADS-anx", "I(`HADS-anx` + years.ill - age)", "AGE").sample()
    assert values(sample) == [AGE] * 4


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("age >= 58", [58, 63, 77]),
        ("30 < age < 60", [35, 41, 58]),
        ("age > 30 & sex == 'female'", [41, 63]),
        ("dx != 'HC'", [35, 58, 77]),
        ("dx in [1] or not age < 70", [20, 41, 77]),
        ("dx.isna() or dx == 2", [35, 58, 63, 77]),
    ],
)
def test_where(study, load, where, kept):
    study({"dx": {"Levels": {"1": "HC", "2": "AD"}}}, dx=[1, 2, 1, 2, "n/a", 2])
    sample = load("age", where=where).sample()
    assert (values(sample), len(sample.excluded)) == ([kept], 6 - len(kept))


@pytest.mark.parametrize(
    ("term", "where", "error", "cause"),
    [
        ("agee", None, UsageError, "Did you mean 'age'"),
        ("I(agee**2)", None, UsageError, "Did you mean 'age'"),
        ("age**2", None, UsageError, r"I\(age\*\*2\)"),
        ("C(sex, 'M')", None, UsageError, "--outcome-levels"),
        ("I(open('x'))", None, UsageError, "no column|no function"),
        ("log(age - 20)", None, DataError, "finite number for sub-01"),
        ("sex", "sex == 'F'", DataError, "F for all 3"),
        ("age", "age > 100", SelectionError, "Nobody meets"),
        ("age", "age + 1", UsageError, "not a condition"),
        ("age", "sex != 'X'", UsageError, "level 'X'"),
        ("age", "sex = 'F'", UsageError, "not valid"),
    ],
)
def test_mistakes_are_named(study, load, term, where, error, cause):
    study()
    with pytest.raises(error, match=cause):
        load(term, where=where).sample()


def test_too_many_levels_are_refused(study, load, monkeypatch):
    study(y=list("abcdab"))
    monkeypatch.setattr(terms, "MOST_LEVELS", 3)
    with pytest.raises(DataError, match="y has 4 levels"):
        load("y").sample()
    assert load("age", groups="y").sample().groups.nunique() == 4


def assert_complete_or_refused(phenotypes):
    try:
        sample = phenotypes.sample()
    except PedecureError as error:
        assert len(str(error)) < 500
        return
    assert sorted([*sample.rows, *sample.excluded], key=str) == ROWS
    for term in sample.outcome.values():
        assert len(term) == len(sample.rows) and term.notna().to_numpy().all()


@reuses_folder
@given(
    st.lists(
        st.sampled_from(["1", "2", "2.0", "1,5", "-9", "89+", "NA", "None", "", "m", "Male", "-", "+"]),
        min_size=6,
        max_size=6,
    ),
    st.sampled_from(["y", "C(y)", "I(y > 1)", "I(y == 'm')", "y:age"]),
    st.sampled_from(
        [
            {},
            {"Levels": {"1": "m", "2": "m"}},
            {"Levels": {"1": "2", "NA": {}}},
            {"Levels": [1], "Minimum": "0"},
        ]
    ),
)
def test_any_cells_give_a_sample_or_a_clear_error(study, load, cells, term, description):
    study({"y": description}, y=cells)
    assert_complete_or_refused(load(term))


def expressions():
    forms = [
        "I({})",
        "C({})",
        "log({})",
        "bs({}, df={})",
        "poly({}, {})",
        "({} > {})",
        "{} == {}",
        "{}:{}",
        "{} + {}",
    ]
    forms += [
        "{} in [{}]",
        "not {}",
        "{}.isna()",
        "{} & {}",
        "-{}",
        "where({}, {}, 1)",
        "{}[{}]",
        "scale({})",
    ]
    return st.recursive(
        st.sampled_from(["age", "sex", "gap", "2", "'F'", "None", "`age`", "(", ""]),
        lambda inner: st.builds(str.format, st.sampled_from(forms), inner, inner),
        max_leaves=6,
    )


@reuses_folder
@given(expressions())
def test_any_expression_gives_a_sample_or_a_clear_error(study, load, text):
    study(gap=["a", "b", ""] * 2)
    assert_complete_or_refused(load(text))
    assert_complete_or_refused(load("age", where=text))


@pytest.mark.parametrize("raw", ["sourcedata/raw", "rawbids"])
def test_the_study_layout(write, load, raw):
    write(f"{raw}/participants.tsv", "participant_id age|sub-01 20|sub-02 30")
    assert values(load("age", folder="derivatives/fmriprep").sample()) == [[20, 30]]


@pytest.mark.parametrize("name", ["sitenum", "SITEID", "scansite", "Clinic", "study_id", "54-2.0", "p54_i2"])
def test_usual_names_of_a_site(study, load, name):
    study(**{name: [11, 11, 12, 12, 15, 15]})
    assert load("age", nuisance=(name,)).sample().sites == (name,)


@pytest.mark.parametrize("name", ["composite", "clinic_visits", "study_hours", "540-2.0"])
def test_names_that_only_resemble_a_sites(study, load, name):
    study(**{name: [11, 11, 12, 12, 15, 15]})
    assert load("age", nuisance=(name,)).sample().sites == ()


@pytest.mark.parametrize(("extension", "writer"), [("dta", "write_dta"), ("sav", "write_sav")])
def test_stata_and_spss_files_with_value_labels(tmp_path, load, extension, writer):
    table = pd.DataFrame({"subject": range(1, 7), "dx": [1, 2, 2, 1, 2, 1], "age": [20.5, np.nan, *AGE[2:]]})
    path = tmp_path / f"people.{extension}"
    getattr(pyreadstat, writer)(table, str(path), variable_value_labels={"dx": {1: "well", 2: "ill"}})
    sample = load("dx", nuisance=("age",), phenotypes=(path,)).sample()
    assert levels(sample) == ["well", "ill"] and values(sample)[0] == ["well", "ill", "well", "ill", "well"]
    assert sample.nuisance["age"].tolist() == [20.5, *AGE[2:]]
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(DataError, match="cannot be read"):
        load("dx", phenotypes=(path,))


def test_a_sas_transport_file(tmp_path, load):
    table = pd.DataFrame({"subject": list(map(str, ROWS)), "age": AGE})
    pyreadstat.write_xport(table, str(tmp_path / "people.xpt"))
    assert values(load("age", phenotypes=(tmp_path / "people.xpt",)).sample()) == [AGE]
