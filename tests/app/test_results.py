"""Python gets the evidence that the app writes."""

from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

import pedecure
from tests.features import studies as inputs
from tests.report.studies import people, run_tables

STORED = Path(__file__).parents[1] / "stored" / "format-1" / "output"
QUICK = {"n_permutations": 19, "n_bootstraps": 4, "folds": 4}


def test_evaluate_gives_what_the_app_writes(tmp_path):
    names = ["007", "=sum", "NA", *(f"r{i}" for i in range(5))]
    output = run_tables(tmp_path, {"nuisance": ["age", "site"], "groups": "family"}, names=names)
    loaded, table = pedecure.load_results(output.folder, "x"), people(80)
    X = pd.read_csv(tmp_path / "in/features.tsv", sep="\t", index_col=0)
    found = pedecure.evaluate(
        X, table["group"], table[["age", "site"]], table["family"], standardize=True, **QUICK
    )
    for field in fields(found):
        own, written = getattr(found, field.name), getattr(loaded, field.name)
        assert own.empty == (field.name == "cohort")
        own = own.rename(columns={"row": "participant_id"})
        assert_frame_equal(
            own, written, check_dtype=False, check_names=False, check_index_type=False, atol=1e-4
        )
    assert "<table" in found._repr_html_() and "added auc" in repr(found)

    ill = (table["group"] == "patient").to_numpy()
    for row in found.by_site.itertuples():
        here = (table["site"] == row.site).to_numpy()
        assert row.value == pytest.approx(roc_auc_score(ill[here], found.site_scores[row.component][here]))
    page = output.page
    assert ["Found with features", "", "80"] in page.rows and ["Analysed", "", "80"] in page.rows
    ages = table["age"][ill]
    assert f"{ages.mean():.1f} ({ages.std():.1f}) [{ages.min():.1f} to {ages.max():.1f}]" in page.text
    area = found.summary.query("component == 'ADJ1' and figure == 'auc'")["value"].item()
    assert f"tells which is which {area:.0%}" in page.text


@pytest.mark.parametrize("options", [{}, {"method": "pca"}, {"penalty": "cv", "n_permutations": 0}])
def test_plain_arrays_and_several_outcome_columns(options):
    table, X = people(60), np.random.default_rng(0).normal(size=(60, 6))
    found = pedecure.evaluate(X, table["stage"], {"site": np.arange(60) % 3}, **QUICK | options)
    assert found.scores.shape[0] == 60 and found.loadings.shape[0] == 6 and found.calibration.empty
    assert list(found.by_site["site"].unique()) == ["0", "1", "2"]
    assert np.isnan(found.p) == bool(options)
    figures = found.summary
    assert (figures["low"] <= figures["value"]).all() and (figures["value"] <= figures["high"]).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": np.full((30, 2), np.nan)}, "NaN or infinite values in the rows 0, 1"),
        ({"X": pd.DataFrame({"id": ["a"] * 30})}, "only numbers"),
        ({"y": np.arange(29)}, "X has 30 rows but y has 29"),
        ({"groups": [1, 2]}, "each of the 30 rows"),
        ({"sites": "scanner"}, "no nuisance term"),
        ({"folds": 2}, "at least 3"),
    ],
)
def test_a_mistake_is_named(changes, message):
    with pytest.raises(pedecure.PedecureError, match=message):
        pedecure.evaluate(**{"X": np.eye(30), "y": np.arange(30)} | changes)


@pytest.mark.parametrize("kind", [inputs.voxels, inputs.cifti, inputs.gifti_pairs, inputs.overlays])
def test_maps_are_read_back_in_the_models_order(tmp_path, kind):
    (tmp_path / "in").mkdir()
    study = kind(tmp_path / "in", 20)
    inputs.write_phenotypes(study.root, [f"sub-{i:02d}" for i in range(20)])
    options = QUICK | study.options | {"outcome": "group", "n_components": 1, "no_report": True}
    found = pedecure.load_results(pedecure.run(study.root, tmp_path / "out", **options))
    model = pedecure.load_model(tmp_path / "out/desc-group_model.npz")
    assert_allclose(found.loadings["PC1"], model.components_[0], atol=1e-6)
    assert found.patterns.shape == (len(model.mean_), 2) and found.effects["p_fwe"].between(0.049, 1).all()


def test_a_folder_of_the_first_release_gives_what_it_holds():
    found = pedecure.load_results(STORED)
    assert found.p == 0.05 and found.scores.loc["sub-00", "PC1_heldout"] == -1.01929348725
    assert found.loadings.loc["r0", "PC1"] == 0.731907815645 and found.added_value.empty
    assert list(found.summary["figure"]) == ["partial r", "auc", "leakage", "leakage"]
    with pytest.raises(pedecure.PedecureError, match="Did you mean 'group'"):
        pedecure.load_results(STORED, "grup")
    with pytest.raises(pedecure.PedecureError, match="no finished analysis"):
        pedecure.load_results(STORED.parent)
