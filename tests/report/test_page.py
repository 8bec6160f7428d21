import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

from pedecure.cli.api import run
from tests.features import studies as inputs
from tests.report.studies import QUICK, Output, run_tables, run_volumes, write_tables


def words_in(svg):
    return list(ElementTree.parse(svg).getroot().itertext())


def test_the_page_quotes_the_held_out_figures_of_the_tables(tmp_path):
    output = run_tables(tmp_path)
    page, associations = output.page, output.table("associations")
    own = associations.query("method == 'pedecure' and component == 'PC1'").set_index(["sample", "variable"])
    held_out, in_sample = own.loc["heldout"], own.loc["insample"]
    assert f"PC1's partial correlation with group is {held_out['partial_r']['group']:.2f}" in page.text
    assert f"PC1's partial correlation with group is {in_sample['partial_r']['group']:.2f}" not in page.text
    adjusted = associations.query("component == 'ADJ1'")["partial_r"].iloc[0]
    assert f"partial r = {adjusted:.2f} (ADJ1)" in page.text
    cells = [f"{row.partial_r:z.2f} ({row.marginal_r:z.2f})" for row in held_out.itertuples()]
    assert ["PC1 (outcome)", *cells] in page.rows
    for row in output.table("leakage").itertuples():
        assert f"{row.low:z.2f} to {row.high:z.2f}" in page.text and f"at most {row.at_most:.2f}" in page.text
    baseline = output.table("prediction").query("method == 'nuisance-alone'").iloc[0]
    cell = "{value:.2f} ({low:.2f} to {high:.2f})".format(**baseline)
    assert ["the nuisance terms alone", cell, "", ""] in page.rows
    assert "(ADJ1: p = 0.05, 19 permutations)" in page.text
    assert "higher where group is patient than where it is control" in page.text
    assert "PC2: residual component, which carries no outcome signal" in page.text
    bars = [word for word in words_in(output.figures["comp-PC1_maps.svg"]) if word.startswith("region")]
    assert set(bars[:3]) == {"region0", "region1", "region2"}


def test_noise_is_not_called_a_pattern(tmp_path):
    text = run_tables(tmp_path, effect=0).page.text
    assert "These data do not show an outcome pattern" in text
    assert "may be noise alone" in text
    assert "vidence of" not in text


@pytest.mark.parametrize(
    ("options", "said", "unsaid"),
    [
        ({"outcome": "score"}, "PC1 is signed to rise with score", "Outside the overlap"),
        ({"outcome": "stage"}, "PC2's unsigned adjusted partial R with stage", "PC2: residual"),
        ({"outcome": ["group", "score"]}, "PC2: outcome component", "published tuning"),
        ({"nuisance": None}, "nothing was adjusted for", "partial r ="),
        ({"nuisance": "bs(age, df=4)"}, "adjusted R over several columns", "along a curve"),
        ({"method": "pca"}, "PCA does not look at the outcome", "PC1 is signed"),
        ({"method": "pls"}, "only PeDecURe has one", "Tuning"),
        ({"method": "acpca"}, "adjusted variance component", "slope on the score"),
        ({"penalty": "published"}, "first ceases to rise", "noise correction"),
        ({"n_permutations": 0, "n_bootstraps": 0}, "Not tested", "Stability"),
        ({"n_permutations": 5}, "So few permutations cannot reach 0.05", "vidence of"),
        ({"n_components": 1}, "PC1: outcome component", "PC2"),
        ({"n_components": 8}, "Only the first 6 components are drawn", "PC7:"),
    ],
)
def test_each_kind_of_analysis_is_described_as_it_is(tmp_path, options, said, unsaid):
    text = run_tables(tmp_path, options).page.text
    assert said in text
    assert unsaid not in text
    assert "nan" not in text.split()


def test_leakage_is_announced_at_the_top(tmp_path):
    text = run_tables(tmp_path, {"method": "pca"}).page.text
    assert "Does nuisance leak into PC1? Yes: age age leaks into PC1" in text


def test_a_curved_effect_is_adjusted_for_with_no_caution(tmp_path):
    def curved(table):
        """The features then rise with the square of the recorded age."""
        signs = np.where(table.index // 2 % 2, 1, -1)
        return table.assign(age=signs * np.sqrt(table["age"] - table["age"].min()))

    text = run_tables(tmp_path, rename=curved, n=200).page.text
    assert "Is there an outcome pattern? Yes" in text
    assert "Does nuisance leak into PC1? At most" in text


def test_groups_coded_as_numbers_read_as_levels(tmp_path):
    output = run_tables(tmp_path, rename=lambda table: table.assign(group=1 + table.index % 2))
    assert "higher where group is 2 than where it is 1" in output.page.text
    assert "group (2 versus 1)" in output.methods


@pytest.mark.parametrize("count", [1, 2])
def test_very_few_features_can_be_drawn(tmp_path, count):
    output = run_tables(tmp_path, names=["first", "second"][:count])
    assert "first" in words_in(output.figures["comp-PC1_maps.svg"])


@pytest.mark.parametrize("kind", inputs.KINDS, ids=lambda kind: kind.__name__)
def test_every_kind_of_input_is_drawn(tmp_path, kind):
    (tmp_path / "in").mkdir()
    study = kind(tmp_path / "in", 20)
    inputs.write_phenotypes(study.root, [f"sub-{i:02d}" for i in range(20)])
    options = QUICK | study.options | {"outcome": "group", "nuisance": "age", "n_components": 1}
    output = Output(run(study.root, tmp_path / "out", **options))
    in_a_volume = kind in (inputs.voxels, inputs.regions, inputs.painted, inputs.soft_maps, inputs.spheres)
    assert f"comp-PC1_maps.{'png' if in_a_volume else 'svg'}" in output.figures
    assert any(tag == "iframe" for tag, _ in output.page.tags) == in_a_volume


@pytest.mark.parametrize("sites", [20, 200])
def test_many_sites_are_named_only_while_they_fit(tmp_path, sites):
    options = {"nuisance": ["age", "site"], "n_permutations": 0, "n_bootstraps": 0, "n_components": 1}
    output = run_tables(tmp_path, options, n=4 * sites, sites=sites)
    words = words_in(output.figures["comp-PC1_scores.svg"])
    assert ("S19" in words, "site (200 levels)" in words) == (sites == 20, sites == 200)
    assert "With whole levels of site held out" in output.page.text


def test_a_large_study_makes_a_small_page(tmp_path, monkeypatch):
    monkeypatch.setattr("pedecure.evaluation.permutation.MOST_VALUES_PERMUTED", 10**5)
    options = {"n_permutations": None, "where": "age > 50"}
    output = run_tables(tmp_path, options, n=50_000)
    assert output.html.stat().st_size < 1_000_000
    assert "The points are a random 500" in output.page.text
    assert "large-sample test" in output.page.text
    assert "normal distribution of variance 2" in output.methods
    assert "refitting and retuning" not in output.methods


def test_names_stay_text(tmp_path):
    markup, maths, foreign = "<img src=x onerror=alert(1)>", r"_cost $\nope{$ & co", "年齢 आयु"
    levels = {"control": "</td><script>a</script>", "patient": "_$b$"}
    columns = {"group": markup, "age": maths, "sex": foreign}
    output = run_tables(
        tmp_path,
        {"outcome": markup, "nuisance": [maths, foreign], "resampling_study": 2},
        names=["<b>left</b>", "_$x^$", "海馬", "long" * 200, "a\x01b"],
        rename=lambda table: table.replace({"group": levels}).rename(columns=columns),
    )
    page = output.page
    assert all(name in page.text for name in (markup, maths, foreign, "<b>left</b>", *levels.values()))
    assert not [tag for tag, attributes in page.tags if tag == "script" or "onerror" in attributes]
    assert {markup, maths, foreign, "_$b$"} <= {*words_in(output.figures["comp-PC1_scores.svg"])}
    assert {"<b>left</b>", "_$x^$", "海馬", "a b"} <= {*words_in(output.figures["comp-PC1_maps.svg"])}
    assert r"\<img src" in output.methods


def test_exclusions_warnings_and_notes_reach_the_page(tmp_path):
    page = run_tables(
        tmp_path, {"drop_features": "nothing*"}, rename=lambda t: t.assign(age=t["age"].mask(t.index < 2))
    ).page
    assert "78 participants were included, and 2 excluded" in page.text
    assert [row[1:] for row in page.rows if row[0].startswith("no value")] == [["2", "sub-00000, sub-00001"]]
    assert "Warning. --drop-features 'nothing*' matches no feature" in page.text
    assert "Fitting PeDecURe" in page.text


def test_without_a_report_matplotlib_is_never_imported(tmp_path):
    options = write_tables(tmp_path) | {"table": "in/features.tsv", "no_report": True}
    code = f"import sys; from pedecure.cli.api import run; run('in', 'out', **{options})\n"
    subprocess.run(
        [sys.executable, "-c", code + "assert 'matplotlib' not in sys.modules"], cwd=tmp_path, check=True
    )
    output = Output(tmp_path / "out")
    assert "Weinstein" in output.methods
    assert not output.html.exists() and not output.figures


def test_the_resampling_study_is_drawn_even_without_a_report(tmp_path):
    output = run_tables(tmp_path, {"no_report": True, "resampling_study": 3})
    assert set(output.figures) == {"study.svg", "study.png"}
    assert not output.html.exists()


def test_the_callers_matplotlib_settings_neither_change_nor_matter(tmp_path):
    plain = run_volumes(tmp_path / "a")
    with matplotlib.rc_context({"font.size": 30, "text.usetex": True, "savefig.bbox": "tight"}):
        before = dict.copy(matplotlib.rcParams)
        styled = run_volumes(tmp_path / "b")
        assert dict.copy(matplotlib.rcParams) == before
    assert plain.html.read_bytes() == styled.html.read_bytes()
