import io

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn.connectome import ConnectivityMeasure
from nilearn.interfaces.fmriprep import load_confounds_strategy
from nilearn.maskers import NiftiLabelsMasker

from pedecure.errors import DataError, MissingInputError, UsageError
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
        "Node,a,b,c\na,0,2,3\nb,0,0,4\nc,0,0,0\n",
        "Node,a,b,c\na,n/a,n/a,n/a\nb,2,n/a,n/a\nc,3,4,n/a\n",
    ],
)
def test_matrices_as_tools_write_them(tmp_path, text):
    space, rows = edges(tmp_path, text)
    assert dict(zip(space.names, rows[0], strict=True)) == {"a--b": 2, "a--c": 3, "b--c": 4}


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
        ("1,0.5,0.2\n0.5,1,0.3\n0.2,0.3,1\n", "named regions"),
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
    definition, people = define(tmp_path, atlas=atlas, connectivity="compcor")
    with pytest.raises(DataError, match="does not suit"):
        definition.space.read(people[0])
    with pytest.raises(MissingInputError, match="confounds"):
        definition.space.read(people[0][:1])
