import nibabel as nib
import numpy as np
import pytest

from pedecure.errors import DataError, UsageError
from pedecure.features.kinds import with_atlas
from pedecure.features.table_space import TableSpace
from pedecure.settings import Settings
from tests.features import studies
from tests.features.studies import define


def tables(root, *texts, **options):
    """The features of participants with these tables, by name, and the definition."""
    for index, text in enumerate(texts):
        studies.file_of(root, index, "stats.tsv").write_bytes(text.encode())
    definition, people = define(root, **options)
    rows = [definition.space.read(files).values for files in people]
    return dict(zip(definition.space.names, np.transpose(rows).tolist(), strict=True)), definition


@pytest.mark.parametrize(
    "text",
    [
        "a\tb\n1.5\t2\n",
        "participant_id,a,b\r\nsub-00,1.5,2\r\n",
        ",a,b\n0,1.5,2\n",
        "a,b,Remarks\n1.5,2,checked\n",
        "name,mean\na,1.5\nb,2\nTotal,3.5\n",
        "name\tmean\na\t1.5\nb\t2\n",
        "\ufeffMy regions\n\nRegion;mean\na;1,5\n\nb;2\n",
        "index\tname\tmean\n1\ta\t1.5\n2\tb\t2\n",
        ",subject,source,name,mean\n0,7,/data/7/a.nii,a,1.5\n1,7,/data/7/b.nii,b,2\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert tables(tmp_path, text)[0] == {"a": [1.5], "b": [2]}


def test_regions_known_by_label_id(tmp_path):
    assert tables(tmp_path, "index\tv\n7\t1\n9\t2\n", "index\tv\n9\t4\n7\t3\n")[0] == {
        "7": [1, 3],
        "9": [2, 4],
    }


def test_long_tables_join_their_naming_columns(tmp_path):
    text = "bundle,variable_name,mean,stdev\nAF,fa,1,0\nAF,md,2,0\nCST,fa,3,0\nCST,md,4,0\n"
    features, _ = tables(tmp_path, text, measure=("Mean",))
    assert features == {"AF_fa": [1], "AF_md": [2], "CST_fa": [3], "CST_md": [4]}


def test_a_name_that_someone_lacks_is_missing_for_them(tmp_path):
    features, _ = tables(tmp_path, "a\tb\n1\tn/a\n", "c\ta\tb\n2\t3\t-9\n", na_values=("-9",))
    np.testing.assert_equal(features, {"a": [1, 3], "b": [np.nan] * 2, "c": [np.nan, 2]})


def test_hemispheres_in_files_of_their_own(tmp_path):
    for value, side in enumerate("LR"):
        studies.file_of(tmp_path, 0, f"hemi-{side}_morph.tsv").write_text(f"a\tb\n{value}\t5\n")
    assert define(tmp_path)[0].space.names == ("L_a", "L_b", "R_a", "R_b")


@pytest.mark.parametrize(
    ("texts", "options", "error", "message"),
    [
        (["name,x,y\na,1,2\nb,3,4\n"], {}, UsageError, "--measure: x, y"),
        (["name,area\na,1\nb,3\n"], {"measure": ("aera",)}, UsageError, "Did you mean 'area'"),
        (["a,b\n1,2\n"], {"measure": ("a",)}, UsageError, "does not apply"),
        (["name,x\na,1\nb,2\n", "name,x\na,1\na,2\n"], {}, DataError, "sub-01.*more than one value for a"),
        (["name,x\na,1\nb,2\n", "name,x\na,1\nb,oops\n"], {}, DataError, "sub-01.*'oops' \\(b\\)"),
        (["name,x\na,1\nb,2\n", "name,y\na,1\nb,2\n"], {}, DataError, "sub-01.*no column x"),
        (["a,b\n1,2\n", "a,b\n1,2\n3,4\n"], {}, DataError, "sub-01.*several rows"),
        (["a,b\n1,2\n3,4\n5,6\n"], {}, DataError, "not a table of regions"),
    ],
)
def test_mistakes_name_their_cause(tmp_path, texts, options, error, message):
    with pytest.raises(error, match=message):
        tables(tmp_path, *texts, **options)


def test_freesurfer_totals_are_terms_and_not_features(tmp_path):
    studies.freesurfer(tmp_path, 3)
    definition, people = define(tmp_path)
    assert definition.space.names[::4] == ("lh_insula_thickness", "rh_insula_thickness", "Left-Hippocampus")
    assert {"eTIV", "WM-hypointensities", "lh_MeanThickness"} < set(definition.left_out)
    derived = definition.space.read(people[2]).derived
    assert (derived["eTIV"], derived["IntraCranialVol"], derived["CortexVol"]) == (1504, 1504, 4000.5)


def test_freesurfer_measures(tmp_path):
    study = studies.freesurfer(tmp_path, 2)
    definition, people = define(tmp_path, measure=("SurfArea",))
    assert definition.space.names[0] == "lh_insula_area"
    np.testing.assert_allclose(definition.space.read(people[0]).values, 100 * study.features[0, :8])
    with pytest.raises(UsageError, match="Did you mean 'thickness'"):
        define(tmp_path, measure=("thicknes",))


def test_a_thickness_of_zero_is_a_failure_unless_everyone_has_it_or_it_is_dropped(tmp_path):
    for i, second in enumerate([2, 0]):
        studies.write_stats(tmp_path / f"sub-{i}", [[0, second, 2, 2], [2] * 4], {"CSF": 0}, 1500)
    define(tmp_path, rows := {})
    failures = [reading.failure and str(reading.failure) for reading in rows.values()]
    assert failures[0] is None and "lh_cuneus" in failures[1] and "insula" not in failures[1]
    define(tmp_path, rows := {}, drop_features=("*cuneus*",))
    assert rows and not any(reading.failure for reading in rows.values())


def test_a_stats_file_that_ends_early(tmp_path):
    studies.freesurfer(tmp_path, 2)
    path = tmp_path / "sub-01/stats/aseg.stats"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(DataError, match="not a whole"):
        define(tmp_path)


def test_painting_goes_by_name(tmp_path, caplog):
    settings = Settings(tmp_path, tmp_path, atlas=studies.volume_atlas(tmp_path))
    space = with_atlas(TableSpace(["Fusiform", "elsewhere", "insula"]), settings)
    (painted,) = space.maps(np.array([1.0, 2, 3]))
    (tmp_path / "map.nii.gz").write_bytes(painted.content)
    assert nib.load(tmp_path / "map.nii.gz").get_fdata()[:, 0, 0].tolist() == [3, 0, 0, 1]
    assert space.template == "MNI" and "elsewhere" in caplog.text
    assert space.strongest(np.array([-4.0, 2, 3]), 1).loc[0, ["name", "x"]].tolist() == ["Fusiform", 6]
    with pytest.raises(DataError, match="No feature"):
        with_atlas(TableSpace(["insula_area", "insula_volume"]), settings)


def test_freesurfer_names_are_painted_on_their_hemisphere(tmp_path):
    atlas = studies.gifti_regions(tmp_path, 0).options["atlas"]
    space = with_atlas(TableSpace(["rh_cuneus_thickness"]), Settings(tmp_path, tmp_path, atlas=atlas))
    left, right = (nib.GiftiImage.from_bytes(side.content).agg_data() for side in space.maps(np.ones(1)))
    assert not left.any() and np.flatnonzero(right).tolist() == [4, 5, 6]


@pytest.mark.parametrize(
    ("kind", "option"),
    [
        (studies.one_row, {"smoothing_fwhm": 4}),
        (studies.painted, {"region_summary": "sum"}),
        (studies.matrices, {"measure": ("x",)}),
        (studies.cifti, {"resample": True}),
        (studies.voxels, {"measure": ("x",)}),
        (studies.bold, {"smoothing_fwhm": 4}),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(tmp_path, kind, option):
    with pytest.raises(UsageError, match="--" + next(iter(option)).replace("_", "-")):
        define(tmp_path, **kind(tmp_path, 1).options, **option)


def test_a_variable_of_the_model_is_never_a_feature(tmp_path):
    terms = {"outcome": ("I(cdr > 0)",), "nuisance": ("age",)}
    features, definition = tables(tmp_path, "Age,cdr,I,a\n70,1,2,3\n", **terms)
    assert list(features) == ["I", "a"] and list(definition.left_out) == ["Age", "cdr"]
