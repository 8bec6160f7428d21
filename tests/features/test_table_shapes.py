"""Long tables, several cohorts' tables, and columns that are not features."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pedecure.errors import DataError, UsageError
from pedecure.features.freesurfer import why_not_a_region
from pedecure.features.group_tables import read_group_tables
from pedecure.features.odd_columns import odd_columns
from pedecure.features.recoding import recodes
from pedecure.settings import Settings
from tests.features import studies
from tests.features.test_parcels import tables as participant_tables


def read(folder, *frames, **options):
    paths = tuple(folder / f"t{i}.csv" for i in range(len(frames)))
    for frame, path in zip(frames, paths, strict=True):
        frame.to_csv(path, index=False)
    tables = read_group_tables(Settings(folder, folder, table=paths, **options))
    values, space, left_out = tables.take(tables.rows, ())
    return pd.DataFrame(values, list(map(str, tables.rows)), space.names), left_out, tables


def profiles(seed=0, node="nodeID"):
    index = pd.MultiIndex.from_product(
        [[f"sub-{i}" for i in range(6)], ["Left Arcuate", "Right Arcuate"], range(10)],
        names=["subjectID", "tractID", node],
    )
    values = np.random.default_rng(seed).random((len(index), 2)).round(4)
    return pd.DataFrame(values, index, ["fa", "md"]).reset_index()


def pivoted(table, node="nodeID"):
    wide = table.pivot_table(["fa", "md"], "subjectID", ["tractID", node])
    return wide.set_axis([f"{tract}_{at}_{measure}" for measure, tract, at in wide], axis=1)


@settings(suppress_health_check=list(HealthCheck), max_examples=15)
@given(st.integers(0, 1000), st.sampled_from(["nodeID", "along"]), st.sampled_from([1, 0.95]))
def test_a_long_table_equals_its_pivot_in_any_order_and_with_gaps(tmp_path, seed, node, share):
    table = profiles(seed, node).sample(frac=share, random_state=seed)
    table = table.assign(age=table["subjectID"].str[-1], note="ok")
    wide, left_out, _ = read(tmp_path, table)
    expected = pivoted(table, node)
    assert set(wide) == set(expected) and set(left_out) == {"age", "note"}
    np.testing.assert_array_equal(wide[expected.columns], expected)


def test_measures_of_a_long_table(tmp_path):
    assert read(tmp_path, profiles(), measure=("FA",))[0].columns.str.endswith("_fa").tolist() == [True] * 20
    with pytest.raises(UsageError, match="no measure 'rd'"):
        read(tmp_path, profiles(), measure=("rd",))
    with pytest.raises(UsageError, match="does not apply"):
        read(tmp_path, pivoted(profiles()).reset_index(), measure=("fa",))


def test_repeated_scans_in_a_long_table_are_averaged_region_by_region(tmp_path):
    both = pd.concat([profiles(0).assign(run=1), profiles(1).assign(run=2)])
    with pytest.raises(DataError, match="several rows that differ"):
        read(tmp_path, both)
    wide = read(tmp_path, both, repeated_scans="average")[0]
    np.testing.assert_allclose(wide, pivoted(both)[wide.columns])
    sessions = read(tmp_path, both.rename(columns={"run": "sessionID"}), session_label=("2",))[0]
    np.testing.assert_allclose(sessions, pivoted(profiles(1))[sessions.columns])


def test_units_totals_and_the_order_of_columns_change_nothing(tmp_path):
    table = profiles()
    units = pd.DataFrame({"fa": ["ratio"], "md": ["mm2/s"]})
    total = pd.DataFrame({"subjectID": ["Total"], "fa": [60.0], "md": [61.0]})
    blemished = pd.concat([units, table, total])[["nodeID", "subjectID", "tractID", "fa", "md"]]
    pd.testing.assert_frame_equal(read(tmp_path, blemished)[0], read(tmp_path, table)[0])


def test_a_row_entered_twice_counts_once(tmp_path):
    table = profiles()
    assert read(tmp_path, pd.concat([table, table[5:7]]))[0].equals(read(tmp_path, table)[0])


def test_visits_are_not_taken_for_regions(tmp_path):
    table = pd.DataFrame({"id": list("aabb"), "condition": ["pre", "post"] * 2, "x": [1, 3, 5, 9]})
    assert read(tmp_path, table, repeated_scans="average")[0].to_dict("list") == {"x": [2, 7]}


def test_totals_failures_and_coverage_in_a_long_table(tmp_path):
    regions = ["lh_insula", "rh_insula", "lh_MeanThickness", "coverage", "Mean"]
    table = pd.DataFrame({"id": np.repeat(list("abc"), 5), "region": regions * 3, "thickness": range(15)})
    table["thickness"] /= 5
    wide, _, tables = read(tmp_path, table.assign(eTIV=np.repeat([5, 6, 7], 5)))
    assert wide.to_dict("list") == {"lh_insula_thickness": [1, 2], "rh_insula_thickness": [1.2, 2.2]}
    assert tables.derived["eTIV"].tolist() == [6, 7]


def test_a_participants_long_table_has_numbered_keys_and_no_coverage(tmp_path):
    text = "tractID,nodeID,scalar,mean\nAF,0,fa,1\nAF,1,fa,2\nUF,0,fa,3\nAF,0,coverage,1\nAF,1,coverage,1\n"
    features, definition = participant_tables(tmp_path, text + "Total,,,8\n")
    assert features == {"AF_fa_0": [1], "AF_fa_1": [2], "UF_fa_0": [3]} and len(definition.left_out) == 3


def test_freesurfer_versions_share_their_regions(tmp_path, caplog):
    for i, name in enumerate(["Left-Thalamus-Proper", "Left-Thalamus"]):
        studies.write_stats(tmp_path / f"sub-{i}", [[2] * 4] * 2, {name: 7000 + i}, 1500)
    definition, people = studies.define(tmp_path)
    assert definition.space.names[8:] == ("Left-Thalamus-Proper",) and "mixed" in caplog.text
    assert [definition.space.read(files).values[8] for files in people] == [7000, 7001]


def test_names_that_anyone_has_both_of_stay_two_features(tmp_path):
    features, _ = participant_tables(tmp_path, "a_b,c\n1,0\n", "a.b,c\n2,0\n", "a_b,a.b,c\n3,4,0\n")
    np.testing.assert_equal([features["a_b"], features["a.b"]], [[1, np.nan, 3], [np.nan, 2, 4]])


def test_cohorts_are_stacked_and_hemispheres_joined(tmp_path):
    frames = [
        pd.DataFrame({"id": ["a", "b"], "lh_x_area": [1, 2], "lh_y_area": [3, 4], "eTIV": [9, 8]}),
        pd.DataFrame({"id": ["c"], "L_y_surfavg": [6], "L_x_surfavg": [5], "L_z_surfavg": [1], "ICV": [7]}),
        pd.DataFrame({"id": ["c", "b", "a"], "rh_x_area": [7, 8, 9]}),
    ]
    wide, _, tables = read(tmp_path, *frames)
    assert list(wide) == ["lh_x_area", "lh_y_area", "L_z_surfavg", "rh_x_area"]
    np.testing.assert_array_equal(wide, [[1, 3, np.nan, 9], [2, 4, np.nan, 8], [5, 6, 1, 7]])
    assert tables.derived["eTIV"].tolist() == [9, 8, 7]


def test_an_id_in_two_cohorts_is_refused(tmp_path):
    cohorts = [pd.DataFrame({"id": list(ids), "x": range(3)}) for ids in ("abc", "cde")]
    with pytest.raises(DataError, match="both have sub-c"):
        read(tmp_path, *cohorts)


@pytest.mark.parametrize(
    "name",
    ["LThickness", "RSurfArea", "ICV", "total intracranial", "TIV", "AverageFA", "BrainSegVol.to.eTIV"],
)
def test_totals_in_any_tools_spelling(name):
    assert why_not_a_region(name) == "a whole-brain total"


@pytest.mark.parametrize(
    "name", ["Left-Cerebellum-Cortex", "Brain-Stem", "CSF", "L_cuneus_thickavg", "thickness"]
)
def test_regions_are_no_totals(name):
    assert why_not_a_region(name) is None


def test_enigmas_failed_thickness_but_not_a_change_of_zero(tmp_path):
    table = pd.DataFrame({"SubjID": list("abc"), "L_cuneus_thickavg": [2, 0, 2.1]})
    assert list(read(tmp_path, table)[0].index) == ["sub-a", "sub-c"]
    assert len(read(tmp_path, table.assign(L_cuneus_thickavg=[-0.1, 0, 0.2]))[0]) == 3


@pytest.mark.parametrize(
    ("names", "odd"),
    [
        ("Left-Caudate Rput Brain-Stem CC_Central CSF Vermis_3 age MMSE rating", "age MMSE rating"),
        ("ACR ACR-L ACR-R BCC FX days_ill", "days_ill"),
        ("v1 v2 v3 other Age_at_scan", "Age_at_scan"),
        ("age mmse moca x", ""),
    ],
)
def test_odd_columns(names, odd):
    assert list(odd_columns(names.split())) == odd.split()


def test_recodings_of_a_term_and_nothing_else():
    rng = np.random.default_rng(0)
    site, age = np.arange(60) % 3, rng.uniform(20, 80, 60).round(1)
    real = [
        rng.normal(size=60) + 100 * site,
        age + 2 * rng.normal(size=60),
        np.ones(60),
        age == age.max(),
        rng.integers(0, 2, 60),
    ]
    values = np.column_stack([site * 7, site == 1, age * 12, age > 50, age**2, *real]).astype(float)
    values[3, [0, 2]] = np.nan
    assert np.flatnonzero(recodes(values, pd.Series(site, dtype="category"))).tolist() == [0, 1]
    assert np.flatnonzero(recodes(values, pd.Series(age))).tolist() == [2, 3, 4]
