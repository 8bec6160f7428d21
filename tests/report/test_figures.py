from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pedecure.decomposition.design import Design
from pedecure.decomposition.terms import as_terms
from pedecure.evaluation.resampling_study import ResamplingStudy
from pedecure.features.table_space import TableSpace
from pedecure.features.volumes.files import Grid
from pedecure.features.volumes.reader import VolumeReader
from pedecure.features.volumes.voxels import VoxelSpace
from pedecure.report.brain import brain_of
from pedecure.report.canvas import short
from pedecure.report.charts import term_effects
from pedecure.report.feature_charts import bars
from pedecure.report.slices import map_slices
from pedecure.report.study_chart import study_boxplots
from tests.report.studies import people, run_volumes

TILT = nib.eulerangles.euler2mat(0.3, 0.2, 0.1)


@pytest.mark.parametrize(
    ("matrix", "shape"),
    [
        (np.diag([3, 3, 3]), (20, 22, 18)),
        (np.diag([-3, 3, -3]), (20, 22, 18)),
        (np.array([[0, 0, -3], [3, 0, 0], [0, -3, 0]]), (20, 22, 18)),
        (np.diag([2, 2, 5]) @ TILT, (30, 32, 14)),
        (np.diag([-0.4, 0.4, 0.4]), (150, 140, 100)),
    ],
    ids=["upright", "flipped", "swapped", "oblique", "fine"],
)
def test_a_spot_is_drawn_where_it_lies_however_the_file_is_stored(matrix, shape):
    affine = nib.affines.from_matvec(matrix, -matrix @ (np.array(shape) // 2))
    inside = np.ones(shape, dtype=bool)
    space = VoxelSpace(VolumeReader(Grid(shape, affine), "other", False), inside)
    left_front = np.array([-15, 12, 6])
    values = 1.0 * (
        np.linalg.norm(nib.affines.apply_affine(affine, np.argwhere(inside)) - left_front, axis=1) < 7
    )
    brain = brain_of(SimpleNamespace(space=space, selection=None))
    assert max(brain.grid.shape) <= 132
    drawn = nib.affines.apply_affine(brain.grid.affine, np.argwhere(brain.paint(values)))
    np.testing.assert_allclose(drawn.mean(axis=0), left_front, atol=1)

    strip = map_slices(brain, {"spot": values}).axes[0].images[0].get_array().astype(int)
    rows, columns = np.nonzero(strip[..., 0] > strip[..., 2] + 30)
    assert (columns % brain.grid.shape[0]).max() < brain.grid.shape[0] / 2
    assert rows.max() < len(strip) / 2


@pytest.mark.parametrize(
    ("study", "backdrop"),
    [
        ({}, "The mask, over the mean of 8 of the included images"),
        ({"lesions": True, "space": "MNI152NLin6Asym"}, "over nilearn's MNI152 template"),
        ({"lesions": True, "space": "Rat"}, "over a grey silhouette"),
    ],
)
def test_the_caption_says_what_the_background_is(tmp_path, study, backdrop):
    assert backdrop in run_volumes(tmp_path, {"n_components": 1}, **study).page.text


def test_bars_after_the_survivors_are_the_patterns_strongest():
    vectors = {"t": np.array([0, 0, 0, -4.0]), "pattern": np.array([0.1, 0.2, -9, 0.3])}
    labels = bars(TableSpace(list("abcd")), vectors, 3).axes[0].get_yticklabels()
    assert [label.get_text() for label in labels] == ["d", "c", "b"]


def test_adjusted_scores_are_partial_residuals():
    table = people(60)
    scores = np.random.default_rng(0).normal(size=60) + table["age"].to_numpy()
    design = Design(as_terms(table[["score"]], "y"), as_terms(table[["age", "site"]], "a"))
    effects, residuals = term_effects(scores, design)
    columns = np.column_stack([table[["score", "age"]], pd.get_dummies(table["site"])]).astype(float)
    slopes = np.linalg.lstsq(columns, scores)[0]
    np.testing.assert_allclose(residuals, scores - columns @ slopes, atol=1e-9)
    np.testing.assert_allclose(effects[1], slopes[1] * (table["age"] - table["age"].mean()), atol=1e-9)


def test_boxes_hold_the_quantiles_of_their_own_replicates():
    axes = {
        "replicate": range(41),
        "method": ["pls", "pca"],
        "sample": ["train", "test"],
        "component": ["PC1", "PC2"],
        "variable": ["y", "age"],
    }
    table = pd.MultiIndex.from_product(axes.values(), names=list(axes)).to_frame(index=False)
    table["partial_r"] = np.random.default_rng(0).uniform(-1, 1, len(table))
    study = ResamplingStudy(
        41, 20, 10, 2, table, pd.DataFrame(), pd.DataFrame(), dict.fromkeys(axes["method"])
    )
    whiskers, boxes, medians = (
        min(lines.get_segments(), key=lambda ends: ends[0, 0])[:, 1]
        for lines in study_boxplots(study).axes[3].collections
    )
    own = table.query("method == 'pls' and sample == 'test' and component == 'PC1' and variable == 'age'")
    ranked = np.sort(own["partial_r"])
    np.testing.assert_allclose([whiskers, boxes, medians], ranked[[[1, 39], [10, 30], [20, 20]]])


@given(st.text(), st.integers(7, 44))
def test_labels_fit_and_can_be_printed(name, most):
    label = short(name, most)
    assert len(label) <= most and label.isprintable()
    assert label == name or len(name) > most or not name.isprintable()
