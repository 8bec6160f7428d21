import pytest
from hypothesis import given
from hypothesis import strategies as st

from pedecure.features.region_names import match_names, region_key
from pedecure.tables.text import read_headings


@pytest.mark.parametrize(
    "names",
    [
        ["lh_G&S_cingul-Ant_thickness", "lh_G_and_S_cingul-Ant_area", "ctx_lh_G.S_cingul.Ant"],
        ["Left-Thalamus-Proper", "Left-Thalamus", "Lthal", "L_Thal", "left thalamus", "Thalamus_L"],
        ["Right-Accumbens-area", "Raccumb", "Right.Accumbens.area_volume", "right accumbens area"],
        ["L_lateraloccipital_thickavg", "ctx-lh-lateraloccipital", "left.lateral.occipital"],
        ["3rd-Ventricle", "X3rd.Ventricle"],
        ["L_V1_ROI", "V1_L", "hemi-L_V1"],
        ["Volume of putamen (left hemisphere)", "Left-Putamen", "Lput"],
    ],
)
def test_spellings_of_one_region(names):
    assert len(set(map(region_key, names))) == 1


def test_different_regions_keep_different_keys():
    names = ["lh_insula", "rh_insula", "insula", "wm-lh-insula", "roi_1_11", "roi_11_1", "area_1", "roi_1"]
    names += ["lh_a--rh_b", "rh_a--lh_b", "faces>houses", "faces<houses", "L", "R", "_", "-"]
    assert len(set(map(region_key, names))) == len(names)


@pytest.mark.parametrize(
    ("wanted", "offered", "measures", "expected"),
    [
        ("lh_a_thickness lh_a_area", "L_a_surfavg L_a_thickavg", (), "L_a_thickavg L_a_surfavg"),
        ("lh_a_thickness", "L_a_surfavg", (), ""),
        ("Left-a", "lh_a_thickness", (), "lh_a_thickness"),
        ("Left-a", "lh_a_thickness", ("volume",), ""),
        ("Left-a", "lh_a_thickness lh_a_area", (), ""),
        ("Left-a", "lh_a_thickness lh_a_area", ("area",), "lh_a_area"),
        ("lh_a_thickness lh_a_area", "Left-a", (), ""),
        ("lh_a_thickness Left-a", "L_a_thickavg", (), "L_a_thickavg"),
        ("Left-Thalamus Left-Thalamus-Proper", "Left-Thalamus x", (), "Left-Thalamus"),
    ],
)
def test_a_match_is_one_to_one_and_of_one_measure(wanted, offered, measures, expected):
    assert list(match_names(wanted.split(), offered.split(), *measures).values()) == expected.split()


NAMES = st.lists(
    st.tuples(
        st.sampled_from(["lh_", "L_", "rh_", ""]),
        st.sampled_from(["a", "A", "b"]),
        st.sampled_from(["", "_area", "_surfavg", "_thickness"]),
    ).map("".join),
    unique=True,
)


@given(NAMES, NAMES)
def test_matching_is_the_same_from_either_side_and_uses_no_name_twice(wanted, offered):
    matches = match_names(wanted, offered)
    assert {theirs: ours for ours, theirs in matches.items()} == match_names(offered, wanted)
    assert len(set(matches.values())) == len(matches)


def test_real_tables_name_the_same_regions(shared):
    data = shared / "data"
    ixi = [name for name in read_headings(data / "ixi/IXI_aparc_thickness.csv") if name.endswith("ness")]
    table = data / "aomic/derivatives/fs_stats/sub-0001/sub-0001_desc-DesikanKilliany_stats.tsv"
    aomic = [line.split("\t")[0] for line in table.read_text().splitlines()[1:]]
    assert len(match_names(aomic, ixi, "thickness")) == 34  # these tables have the left side only
    assert len(match_names(read_headings(data / "oasis/thickness.tsv"), ixi)) == 62
