import io

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nilearn.connectome import ConnectivityMeasure
from nilearn.interfaces.fmriprep import load_confounds_strategy
from nilearn.maskers import NiftiLabelsMasker, NiftiMapsMasker, NiftiSpheresMasker

from pedecure.errors import DataError, MissingInputError, UsageError
from pedecure.features.connectivity.tidy_matrix import read_tidy
from tests.features import studies
from tests.features.studies import define


def edges(root, *texts):
    for index, text in enumerate(texts):
        studies.file_of(root, index, "relmat.tsv").write_text(text)
    definition, people = define(root)
    return definition.space, [definition.space.read(files).values for files in people]


@pytest.mark.parametrize(
    "text",
    [
        "Node,a,b,c\na,1,2,3\nb,2,1,4\nc,3,4,1\n",
        "Node\ta\tb\tc\na\tn/a\t2\t3\nb\t2\t1\t4\nc\t3\t4\t1\n",
        "C,B,A,Node,\n3,2,1,a,\n4,1,2,b,\n1,4,3,c,\n",
        "a,b,c\n1,2,3\n2,1,4\n3,4,1\n",
        ",c,a,b\na,3,1,2\nb,4,2,1\nc,1,3,4\n",
        "Node\ta\tb\tc\na\tinf\t2\t3\nb\t2\tinf\t4\nc\t3\t4\tinf\n",
        ",a,b,c\na,Inf,2,3\nb,2,Inf,4\nc,3,4,Inf\n",
        ",a,b,c\na,x,2,3\nb,x,x,4\nc,x,x,x\n",
        "Node,a,b,c\na,0,2,3\nb,0,0,4\nc,0,0,0\n",
        "Node,a,b,c\na,n/a,n/a,n/a\nb,2,n/a,n/a\nc,3,4,n/a\n",
    ],
)
def test_matrices_as_tools_write_them(tmp_path, text):
    space, rows = edges(tmp_path, text)
    assert dict(zip(space.names, rows[0], strict=True)) == {"a--b": 2, "a--c": 3, "b--c": 4}


@pytest.mark.parametrize(
    "text",
    [
        "0,2,3\n2,0,4\n3,4,0\n",
        "# command_history: tck2connectome a, b\n0 2 3\n0 0 4\n0 0 0\n",
        "Counts\n\n  1.0e0   2.0e0   3.0e0\n  2.0e0   1.0e0   4.0e0\n  3.0e0   4.0e0   1.0e0\n",
        "Inf\t2,0\t3,0\t\n2,0\tInf\t4,0\t\n3,0\t4,0\tInf\t\n",
        ";2,0;3,0\r\n2,0;;4,0\r\n3,0;4,0;\r\n",
        "#DIV/0!,2,3\n2,#DIV/0!,4\n3,4,#DIV/0!\n",
        "0,0,0\n2,0,0\n3,4,0\n",
        "1,2,3\n0,2,3\n2,0,4\n3,4,0\n",
        ",1,2,3\n1,0,2,3\n2,2,0,4\n3,3,4,0\n",
    ],
)
def test_regions_without_names_are_numbered(tmp_path, text):
    space, rows = edges(tmp_path, text)
    assert dict(zip(space.names, rows[0], strict=True)) == {"1--2": 2, "1--3": 3, "2--3": 4}


@pytest.mark.parametrize(
    ("first", "message"), [("0,1\n1,0\n", "3 regions, where 2"), (",a,b\na,0,1\nb,1,0\n", "names no regions")]
)
def test_a_matrix_without_names_is_never_matched_by_guess(tmp_path, first, message):
    with pytest.raises(DataError, match=message):
        edges(tmp_path, first, "0,2,3\n2,0,4\n3,4,0\n")


@given(st.integers(2, 9), st.sampled_from(["%.17g", "%.3f", "%.4e", "%d"]), st.integers(0, 99))
def test_the_short_cut_reads_what_pandas_reads(tmp_path_factory, size, spelling, seed):
    random, names = np.random.default_rng(seed), [f"r{i}" for i in range(size)]
    half = random.normal(size=(size, size)) * 10.0 ** random.integers(-3, 4, (size, size))
    half[random.random((size, size)) < 0.1] = np.nan
    path = tmp_path_factory.mktemp("matrix") / "a.tsv"
    table = pd.DataFrame(half + half.T, names, names)
    table.to_csv(path, sep="\t", index_label="Node", float_format=spelling, na_rep="n/a")
    expected = pd.read_csv(path, sep="\t", index_col=0).to_numpy()
    np.testing.assert_array_equal(read_tidy(path)[1], np.where(np.eye(size), np.nan, expected))


@pytest.mark.parametrize("corner", ["Node\t", ""])
def test_a_matrix_past_the_limit_is_refused_by_its_first_lines(tmp_path, corner):
    header = corner + "\t".join(f"r{i}" if corner else "0" for i in range(5001))
    rows = [f"r{i}\t" * bool(corner) + "\t".join("0" * 5001) for i in range(70)]
    with pytest.raises(DataError, match="limit of 5,000 regions"):
        edges(tmp_path, "\n".join([header, *rows]))


def test_regions_that_a_model_lacks_may_hold_anything(tmp_path):
    space, _ = edges(tmp_path, ",a,b\na,1,2\nb,2,1\n")
    (path := tmp_path / "more.csv").write_text(",b,a,c,d\nb,1,5,?!,1\na,5,1,7,1\nc,8,9,1,1\nd,1,1,1,1\n")
    assert space.read([path]).values.tolist() == [5]


def test_a_region_of_zeros_is_missing_in_a_dense_matrix_and_data_in_a_sparse_one(tmp_path):
    dense, sparse = "1,2,3,0\n2,1,4,0\n3,4,1,0\n0,0,0,0\n", "0,2,0,0\n2,0,4,0\n0,4,0,0\n0,0,0,0\n"
    rows = edges(tmp_path, dense, sparse)[1]
    np.testing.assert_array_equal(rows, [[2, 3, np.nan, 4, np.nan, np.nan], [2, 0, 0, 4, 0, 0]])


def test_a_region_that_someone_lacks_has_missing_edges(tmp_path):
    space, rows = edges(tmp_path, "N,a,b\na,1,2\nb,2,1\n", "N,c,b,a\nc,1,5,6\nb,5,1,7\na,6,7,1\n")
    np.testing.assert_array_equal(rows, [[2, np.nan, np.nan], [7, 6, 5]])
    (written,) = space.subset(np.array([True, False, True])).maps(np.array([0.5, -1]))
    matrix = pd.read_csv(io.BytesIO(written.content), sep="\t", index_col="Node")
    assert (matrix.loc["b", "a"], matrix.loc["b", "c"]) == (0.5, -1) and np.isnan(matrix.loc["a", "c"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("N,a,b\na,1,2\nb,3,1\n", "not symmetric"),
        ("1,0.5,0.2\n0.5,1,0.3\n", "not a square matrix"),
        ("1,0.5,0.2\n0.5,1,x\n0.2,0.3,1\n", "'x'"),
        ("Node\ta\tb\tc\na\t1\tinf\t3\nb\tinf\t1\t4\nc\t3\t4\t1\n", "'inf'"),
        ("Node\ta\tb\na\t1\t0.1234\nb\t0.123\t1\n", "not symmetric"),
        ("N,a,b,c\na,1,2,3\nb,two,1,4\nc,3,4,1\n", "'two'"),
        ("N,a,a\na,1,2\na,2,1\n", "more than one column"),
    ],
)
def test_bad_matrices(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        edges(tmp_path, text)


def change_motion(path, rows):
    table = pd.read_csv(path, sep="\t")
    table.loc[rows, "framewise_displacement"] = 2
    table.to_csv(path, sep="\t", index=False, na_rep="n/a")
    return table["framewise_displacement"].mean()


@pytest.mark.parametrize("strategy", ["simple", "scrubbing"])
def test_correlations_equal_nilearns(tmp_path, strategy):
    atlas = studies.bold(tmp_path, 2).options["atlas"]
    definition, people = define(tmp_path, atlas=atlas, connectivity=strategy)
    mean_fd = change_motion(people[1][1], [20, 21])
    confounds, retained = load_confounds_strategy(str(people[1][0]), denoise_strategy=strategy)
    masker = NiftiLabelsMasker(atlas, standardize="zscore_sample")
    series = masker.fit_transform(people[1][0], confounds=confounds, sample_mask=retained)
    expected = ConnectivityMeasure(kind="correlation").fit_transform([series])[0]
    reading = definition.space.read(people[1])
    np.testing.assert_allclose(reading.values, expected[np.triu_indices(4, 1)], atol=1e-4)
    assert reading.derived == {"mean_fd": pytest.approx(mean_fd)} and reading.values[0] > 0.5


@pytest.mark.parametrize("kind", ["maps", "spheres"])
def test_correlations_of_maps_and_spheres_equal_nilearns(tmp_path, kind):
    studies.bold(tmp_path, 2)
    if kind == "maps":
        masker = NiftiMapsMasker(atlas := studies.soft_atlas(tmp_path), standardize="zscore_sample")
    else:
        atlas, seeds = studies.coordinates(tmp_path), [(x, 2, 1) for x in (0, 2, 4, 6)]
        masker = NiftiSpheresMasker(seeds, 2.5, allow_overlap=True, standardize="zscore_sample")
    definition, people = define(tmp_path, atlas=atlas, connectivity="simple")
    confounds, retained = load_confounds_strategy(str(people[1][0]), denoise_strategy="simple")
    series = masker.fit_transform(people[1][0], confounds=confounds, sample_mask=retained)
    expected = ConnectivityMeasure(kind="correlation").fit_transform([series])[0][np.triu_indices(4, 1)]
    nib.save(nib.load(people[1][0]).as_reoriented([[1, -1], [0, 1], [2, 1]]), people[1][0])
    np.testing.assert_allclose(definition.space.read(people[1]).values, expected, atol=1e-4)


@pytest.mark.parametrize("first", [0, 30])
def test_a_scan_scrubbed_away_is_a_failure(tmp_path, first):
    atlas = studies.bold(tmp_path, 1).options["atlas"]
    definition, people = define(tmp_path, atlas=atlas, connectivity="scrubbing")
    change_motion(people[0][1], slice(first, None))
    assert "too few" in definition.space.read(people[0]).failure.reason


def test_nan_voxels_are_left_out_and_an_empty_region_is_missing(tmp_path):
    definition, people = define(tmp_path, **studies.bold(tmp_path, 1).options)
    series = nib.load(people[0][0]).get_fdata()
    series[3], series[0, 0, 0] = 0, series[0].reshape(6, -1)[1:].mean(axis=0)
    studies.write_volume(people[0][0], series)
    expected = definition.space.read(people[0]).values
    series[0, 0, 0, 9] = np.nan
    studies.write_volume(people[0][0], series)
    np.testing.assert_allclose(definition.space.read(people[0]).values, expected)
    assert np.isnan(expected).tolist() == ["fusiform" in name for name in definition.space.names]


def test_another_axis_order_is_the_same_grid_and_another_grid_needs_resample(tmp_path):
    options = studies.bold(tmp_path, 2).options
    definition, people = define(tmp_path, **options)
    expected, image = definition.space.read(people[1]).values, nib.load(people[1][0], mmap=False)
    series = image.get_fdata()
    nib.save(image.as_reoriented([[1, -1], [0, 1], [2, 1]]), people[1][0])
    np.testing.assert_allclose(definition.space.read(people[1]).values, expected)
    studies.write_volume(people[1][0], np.pad(series, [(0, 1), (0, 0), (0, 0), (0, 0)]))
    with pytest.raises(DataError, match="--resample"):
        definition.space.read(people[1])
    np.testing.assert_allclose(
        define(tmp_path, **options, resample=True)[0].space.read(people[1]).values, expected
    )


def test_mistakes_name_their_cause(tmp_path):
    atlas = studies.bold(tmp_path, 1).options["atlas"]
    with pytest.raises(UsageError, match="needs an --atlas"):
        define(tmp_path, connectivity="simple")
    with pytest.raises(UsageError, match="Did you mean 'simple'"):
        define(tmp_path, atlas=atlas, connectivity="simpel")
    with pytest.raises(DataError, match=r"dropped ICA-AROMA in version 23\.1"):
        define(tmp_path, atlas=atlas, connectivity="ica_aroma")
    definition, people = define(tmp_path, atlas=atlas, connectivity="compcor")
    with pytest.raises(DataError, match="does not suit"):
        definition.space.read(people[0])
    with pytest.raises(MissingInputError, match="confounds"):
        definition.space.read(people[0][:1])
