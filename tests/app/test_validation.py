"""A saved model in a second cohort: its tables, its predictions, its report and its warnings."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import brier_score_loss, mean_absolute_error, roc_auc_score

import pedecure
from tests.report.studies import Output

QUICK = {"n_permutations": 0, "n_bootstraps": 0, "folds": 4, "no_report": True}


def cohort(root, seed, n=200, oldest=40):
    random = np.random.default_rng(seed)
    people = pd.DataFrame({"participant_id": [f"sub-{seed}x{i:04}" for i in range(n)]})
    people["score"] = random.normal(100, 15, n).round(1)
    people["group"] = np.where(people["score"] > 103, "patient", "control")
    people["age"], people["site"] = random.uniform(20, oldest, n).round(1), random.choice(["a", "b", "c"], n)
    values = random.normal(size=(n, 8)) + np.outer(people["age"] / 20, np.arange(8) % 2)
    values[:, :3] += people[["score"]].to_numpy() / 20
    table = pd.DataFrame(values.round(4), people["participant_id"], [f"r{i}" for i in range(8)])
    root.mkdir()
    table.to_csv(root / "features.csv")
    people.to_csv(root / "participants.tsv", sep="\t", index=False)
    return people, table


def run(root, **options):
    out = root.parent / f"{root.name}-out"
    return Output(pedecure.run(root, out, table=root / "features.csv", name="x", overwrite=True, **options))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    found = {}
    for outcome in ("group", "score"):
        cohort(root := tmp_path_factory.mktemp(outcome) / "first", 0)
        found[outcome] = run(root, outcome=outcome, nuisance="age", **QUICK).folder / "desc-x_model.npz"
    return found


def test_an_older_cohort_gets_every_table_a_report_and_a_warning(models, tmp_path):
    people, table = cohort(tmp_path / "second", 1, oldest=80)
    output = run(tmp_path / "second", apply=models["group"], outcome="group", nuisance=["age", "site"])
    found, ill = pedecure.load_results(output.folder), people["group"].to_numpy() == "patient"
    scores, model = found.scores, pedecure.load_model(models["group"])
    assert_allclose(model.predict(table), scores["predicted"], atol=1e-5)
    assert_allclose(model.predict(table, people), scores["predicted_adjusted"], atol=1e-5)

    figures = found.summary.set_index(["component", "figure"]).sort_index()
    area = figures.loc["PC1"].loc["auc"]
    assert area["low"] < area["value"] == pytest.approx(roc_auc_score(ill, scores["PC1"]))
    brier = figures.loc["PC1"].loc["prediction brier", "value"]
    assert brier == pytest.approx(brier_score_loss(ill, scores["predicted"]))
    for row in found.by_site.itertuples():
        here = (people["site"] == row.site).to_numpy()
        assert (row.n, row.value) == (
            here.sum(),
            pytest.approx(roc_auc_score(ill[here], scores[row.component][here])),
        )
    test = json.loads((output.folder / "desc-x_associations.json").read_text())["Test"]
    assert (test["Kind"], test["Component"]) == ("independent", "ADJ1") and test["P"] == found.p < 1e-6

    assert {"roc.svg", "calibration.svg", "sites.svg", "overview.svg"} <= set(output.figures)
    assert "outside the training sample's range of age" in output.methods.split("## Cautions")[1]
    assert "differ from the training sample in age" in output.page.text
    assert ["Number", "200", str((~ill).sum()), str(ill.sum())] in output.page.rows
    assert "held out" not in output.page.text.casefold() and "Could not" not in output.page.text


def test_predicted_values_are_calibrated_in_a_like_cohort(models, tmp_path, caplog):
    people, _ = cohort(tmp_path / "second", 1, n=1500)
    output = run(tmp_path / "second", apply=models["score"], outcome="score", nuisance="age", no_report=True)
    found = pedecure.load_results(output.folder)
    for column in ("predicted", "predicted_adjusted"):
        assert np.polyfit(found.scores[column], people["score"], 1)[0] == pytest.approx(1, abs=0.15)
    error = found.calibration.query("component == 'PC1' and metric == 'mae'").iloc[0]
    assert error["value"] == pytest.approx(mean_absolute_error(people["score"], found.scores["predicted"]))
    assert error["high"] < error["baseline"]
    assert list(found.cohort["variable"]) == ["score", "age", "PC1", "ADJ1"]
    assert not found.cohort["notable"].any() and found.cohort["shift"].abs().max() < 0.3
    assert "Cautions" not in output.methods

    people.loc[:1, "age"] = np.nan
    people.to_csv(tmp_path / "second/participants.tsv", sep="\t", index=False)
    text = run(
        tmp_path / "second", apply=models["score"], outcome="score", nuisance="age", no_report=True
    ).methods
    assert "1,498 participants" in text and "2 lack a nuisance value" in text and "sub-" not in text


def test_a_reversed_score_is_no_replication_and_unknown_codes_are_not_guessed(models, tmp_path):
    people, _ = cohort(tmp_path / "second", 1)
    people["code"] = np.where(people["group"] == "patient", 1, 2)
    people.to_csv(tmp_path / "second/participants.tsv", sep="\t", index=False)
    options = {"apply": models["group"], "outcome": "code", "nuisance": "age", "no_report": True}
    output = run(tmp_path / "second", **options)
    assert pedecure.load_results(output.folder).calibration.empty
    assert "starting with the one that means control" in output.methods
    assert "no replication" in run(tmp_path / "second", **options, outcome_levels=[1, 2]).methods
    assert "no replication" not in run(tmp_path / "second", **options, outcome_levels=[2, 1]).methods


def test_a_cohort_too_small_for_folds_still_gets_its_report(models, tmp_path):
    people, _ = cohort(tmp_path / "second", 1, n=12)
    people.assign(group=["patient"] + ["control"] * 11).to_csv(
        tmp_path / "second/participants.tsv", sep="\t", index=False
    )
    output = run(tmp_path / "second", apply=models["group"], outcome="group")
    assert "Skipped the tables of prediction" in output.page.text and "Could not" not in output.page.text
    assert "Training allowed for age, but these figures do not" in output.methods
