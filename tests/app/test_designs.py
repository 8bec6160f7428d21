"""Designs that people have: paired, longitudinal, several outcomes and new cohorts."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pedecure import PedecureError, load_model, run
from tests.synthetic import read_tsv

QUICK = {"n_permutations": 99, "n_bootstraps": 0, "no_report": True, "name": "x"}


def write(root, people, X):
    root.mkdir()
    people = pd.DataFrame(people)
    if "participant_id" not in people:
        people.insert(0, "participant_id", [f"sub-{row:03}" for row in range(len(X))])
    people.to_csv(root / "participants.tsv", sep="\t", index=False, na_rep="n/a")
    table = people.filter(like="_id").join(pd.DataFrame(X).add_prefix("roi"))
    table.to_csv(root / "features.tsv", sep="\t", index=False)
    return root


def analysed(root, **options):
    out = run(root, root.parent / f"{root.name}-out", table=root / "features.tsv", **QUICK | options)
    return out, json.loads((out / "desc-x_associations.json").read_text())


def visits(count, each):
    person, visit = np.divmod(np.arange(count * each), each)
    return (
        person,
        visit,
        {"participant_id": [f"sub-{p:03}" for p in person], "session_id": [f"ses-{v}" for v in visit]},
    )


def test_an_outcome_that_varies_within_people_is_tested_within_them(tmp_path):
    random, (person, visit, ids) = np.random.default_rng(0), visits(40, 2)
    X = random.normal(size=(40, 20))[person] + 0.3 * random.normal(size=(80, 20))
    X[:, :5] += visit[:, None]
    root = write(tmp_path / "in", ids | {"visit": np.array(["pre", "post"])[visit], "age": 20 + person}, X)
    out, sidecar = analysed(root, outcome="visit", nuisance="age", repeated_scans="sessions", no_report=False)
    assert sidecar["Test"]["P"] == sidecar["Test"]["Components"]["PC1"]["P"] == 0.01
    assert "reversed at random" in (out / "logs/desc-x_methods.md").read_text()


@pytest.mark.parametrize("effect", [0, 1])
def test_group_by_time_finds_a_difference_in_slopes_and_nothing_else(tmp_path, effect):
    random, (person, years, ids) = np.random.default_rng(0), visits(60, 3)
    ill = person % 2
    X = random.normal(size=(60, 20))[person] + 0.5 * random.normal(size=(180, 20))
    X[:, :5] += (2 * ill + years + effect * ill * years)[:, None]
    root = write(tmp_path / "in", ids | {"group": np.where(ill, "patient", "control"), "years": years}, X)
    out, sidecar = analysed(
        root, outcome="group:years", nuisance=["group", "years"], repeated_scans="sessions"
    )
    assert (sidecar["Test"]["P"] <= 0.05) == bool(effect)
    if effect:  # the patients' extra slope is positive
        assert (read_tsv(out / "desc-x_loadings.tsv")["ADJ1"][:5] > 0).all()


def test_each_of_several_outcomes_gets_its_plain_correlation(tmp_path):
    random = np.random.default_rng(0)
    general = random.normal(size=200)
    people = {name: general + 0.3 * random.normal(size=200) for name in ("full", "verbal", "spatial")}
    X = random.normal(size=(200, 20)) + 0.3 * general[:, None]
    out, sidecar = analysed(write(tmp_path / "in", people, X), outcome=list(people))
    scores = read_tsv(out / "phenotype/desc-x_scores.tsv")
    rows = read_tsv(out / "desc-x_associations.tsv").query("component == 'PC1'")[:3]
    assert_allclose(rows["partial_r"], [np.corrcoef(scores["PC1_heldout"], y)[0, 1] for y in people.values()])
    found = {name: one["P"] <= 0.05 for name, one in sidecar["Test"]["Components"].items()}
    assert found == {"PC1": True, "PC2": False, "PC3": False, "ADJ1": True, "ADJ2": True, "ADJ3": True}


def cohort(root, seed, n, sites):
    random = np.random.default_rng(seed)
    age, ill, site = random.uniform(20, 80, n), np.arange(n) % 2, random.choice(sites, n)
    X = (
        np.outer(ill + (age - 50) ** 2 / 400, np.ones(12))
        + random.normal(size=(n, 12))
        + (site == "b")[:, None]
    )
    return write(root, {"dx": np.where(ill, "patient", "control"), "age": age, "site": site}, X)


def applied(root, model, **options):
    out = run(root, root.parent / f"{root.name}-scored", table=root / "features.tsv", apply=model, **options)
    return read_tsv(out / "phenotype/desc-x_scores.tsv")


def test_a_saved_model_gives_adjusted_scores_wherever_the_nuisance_is_known(tmp_path, caplog):
    root = cohort(tmp_path / "first", 0, 120, ["a", "b"])
    out, _ = analysed(root, outcome="dx", nuisance=["age", "site"])
    model, own = out / "desc-x_model.npz", read_tsv(out / "phenotype/desc-x_scores.tsv")
    assert_allclose(applied(root, model)["ADJ1"], own["ADJ1_insample"], atol=1e-9)
    assert json.loads((out / "desc-x_sitesheldout.json").read_text())["Tuning"] == {"rule": "auto"}

    new = cohort(tmp_path / "second", 1, 60, ["b", "c"])
    people, features = read_tsv(new / "participants.tsv"), read_tsv(new / "features.tsv")
    expected = load_model(model).adjusted_scores(features, people)[:, 0]
    people.loc[0, "age"], expected[0] = np.nan, np.nan
    people.to_csv(new / "participants.tsv", sep="\t", index=False, na_rep="n/a")
    caplog.clear()
    assert_allclose(applied(new, model)["ADJ1"], expected, atol=1e-9)
    assert "never saw site c" in caplog.text and "1 lack a nuisance value" in caplog.text
    one = applied(new, model, participant_label="001", overwrite=True)
    assert one["ADJ1"].item() == pytest.approx(expected[1])
    (new / "participants.tsv").unlink()
    assert list(applied(new, model, overwrite=True)) == ["participant_id", "PC1", "PC2", "PC3", "predicted"]


def test_a_term_that_depends_on_its_sample_gives_no_wrong_adjusted_score(tmp_path):
    out, _ = analysed(cohort(tmp_path / "first", 0, 80, ["a"]), outcome="dx", nuisance="scale(age)")
    assert "ADJ1" not in applied(cohort(tmp_path / "second", 1, 30, ["a"]), out / "desc-x_model.npz")


@pytest.mark.parametrize("broken", ["charts.null_chart", "page.page_tables"])
def test_a_figure_or_a_page_that_fails_costs_no_result(tmp_path, monkeypatch, caplog, broken):
    monkeypatch.setattr(f"pedecure.report.{broken}", lambda *_: 1 / 0)
    out, _ = analysed(cohort(tmp_path / "in", 0, 60, ["a"]), outcome="dx", nuisance="age", no_report=False)
    assert (out / "desc-x_model.npz").exists() and "division by zero" in caplog.text
    assert (out / "desc-x_report.html").exists() == broken.startswith("charts")


@pytest.mark.parametrize("terms", [["age*sex"], ["sex", "age:sex"], ["poly(age, 1)", "sex"]])
def test_a_number_inside_a_product_gets_its_curve_too(tmp_path, terms):
    random = np.random.default_rng(0)
    age = random.normal(size=200)
    people = {"y": age**2 + random.normal(size=200), "age": age, "sex": random.choice(["F", "M"], 200)}
    X = np.outer(age**2, np.ones(10)) + random.normal(size=(200, 10))
    out, sidecar = analysed(write(tmp_path / "in", people, X), outcome="y", nuisance=terms)
    assert sidecar["Test"]["P"] > 0.05 and len(sidecar["Test"]["Curves"]) == 1
    assert read_tsv(out / "desc-x_associations.tsv").query("component == 'ADJ1'")["partial_r"].iloc[0] < 0.2


def test_a_product_with_a_category_is_applied_only_where_its_levels_are_the_same(tmp_path, caplog):
    root = cohort(tmp_path / "first", 0, 90, ["a", "b", "c"])
    out, _ = analysed(root, outcome="dx", nuisance="age*site")
    model, own = out / "desc-x_model.npz", read_tsv(out / "phenotype/desc-x_scores.tsv")
    assert_allclose(applied(root, model)["ADJ1"], own["ADJ1_insample"], atol=1e-9)
    assert "ADJ1" not in applied(cohort(tmp_path / "second", 1, 40, ["z", "b", "c"]), model)
    assert "training had the levels a, b, c" in caplog.text


@pytest.mark.parametrize("terms", [["age", "site", "age:site"], ["site", "AGE:site"], ["age", "age*site"]])
def test_a_product_beside_its_own_factors_is_fitted_and_applied(tmp_path, terms):
    root = cohort(tmp_path / "in", 0, 90, ["a", "b", "c"])
    out, _ = analysed(root, outcome="dx", nuisance=terms)
    own = read_tsv(out / "phenotype/desc-x_scores.tsv")
    assert_allclose(applied(root, out / "desc-x_model.npz")["ADJ1"], own["ADJ1_insample"], atol=1e-9)


def test_the_direction_of_group_by_visit_is_stated(tmp_path, caplog):
    random, (person, visit, ids) = np.random.default_rng(0), visits(40, 2)
    X = random.normal(size=(40, 12))[person] + 0.3 * random.normal(size=(80, 12))
    X[:, :4] += (person % 2 * visit)[:, None]
    people = {"group": np.where(person % 2, "patient", "control"), "visit": np.where(visit, "post", "pre")}
    options = {"outcome": "group:visit", "nuisance": ["group", "visit"], "repeated_scans": "sessions"}
    out, sidecar = analysed(write(tmp_path / "in", ids | people, X), **options, no_report=False)
    assert sidecar["PositiveDirection"] == "higher group[patient] × visit[pre] scores higher"
    assert (read_tsv(out / "desc-x_loadings.tsv")["ADJ1"][:4] < 0).all()
    assert "do not overlap" not in caplog.text and "Could not make" not in caplog.text


def test_each_adjusted_score_of_three_groups_says_what_it_contrasts(tmp_path):
    group = np.array(list("ABC"))[np.arange(90) % 3]
    X = np.random.default_rng(0).normal(size=(90, 12)) + (group == "B")[:, None]
    out, sidecar = analysed(write(tmp_path / "in", {"dx": group}, X), outcome="dx")
    said = {"ADJ1": "dx: B or C scores higher than A", "ADJ2": "dx: C scores higher than B"}
    means = read_tsv(out / "phenotype/desc-x_scores.tsv")["ADJ2_heldout"].groupby(group).mean()
    assert sidecar["AdjustedScores"] == said and means["C"] > means["B"] + 1


def test_an_outcome_that_a_curve_determines_is_refused_unless_it_is_that_curve(tmp_path):
    random = np.random.default_rng(0)
    rating, age = random.choice([0, 0.5, 1, 2], 80), random.normal(size=80)
    people = {"dx": np.where(rating > 0, "ill", "well"), "cdr": rating, "age": age}
    root = write(tmp_path / "in", people, random.normal(size=(80, 12)) + age[:, None] ** 2)
    with pytest.raises(PedecureError, match="determined by 'cdr'"):
        analysed(root, outcome="dx", nuisance=["age", "cdr"])
    assert analysed(root, outcome="I(age**2)", nuisance="age")[1]["Test"]["P"] <= 0.05
