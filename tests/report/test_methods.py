import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pedecure.report.methods import as_markdown
from tests.report.studies import run_tables, run_volumes


def test_the_published_method_is_set_apart_from_the_extensions(tmp_path):
    output = run_tables(tmp_path, {"penalty": "cv"})
    _, data, published, extensions, references = output.methods.split("\n## ")
    assert "80 participants" in data and "group (patient versus control)" in data
    assert "Weinstein et al. 2023" in published and "kxac031" in references
    for ours in ("cross-validation", "correction", "permutations", "residual components", "held-out"):
        assert ours in extensions and ours not in published
    tuning = json.loads((output.folder / "desc-x_associations.json").read_text())["Tuning"]
    penalty, correction = re.search(r"chose λ = (\S+) and t = ([\d.]+)\. ", extensions).groups()
    assert float(penalty.replace("∞", "inf")) == pytest.approx(float(tuning["penalty"]), rel=0.01)
    assert float(correction) == tuning["correction"]
    assert extensions.split("\n\n")[2].strip() in output.page.text


@pytest.mark.parametrize(
    ("options", "said", "unsaid"),
    [
        ({}, ["19 permutations", "4 half-samples", "its 3 folds as the inner"], ["within levels", "Krylov"]),
        (
            {},
            ["an extension of penalized", "used only as a comparison", "splines of age", "age by sex"],
            ["λ"],
        ),
        ({"penalty": "published"}, ["in-sample rule", "retuning"], ["inner folds", "correction"]),
        ({"penalty": 2}, ["fixed at λ = 2."], ["Tuning was repeated"]),
        ({"penalty": "inf", "correction": 0.5}, ["λ = ∞", "fixed at t = 0.5"], ["chosen by"]),
        ({"nuisance": None}, ["No nuisance term", "permutations of the outcome,"], ["Freedman", "AC-PCA"]),
        ({"nuisance": ["sex", "site"]}, ["within levels of site,", "whole levels of site"], ["cubic"]),
        ({"permute_within": "sex"}, ["within levels of sex,"], ["exchanged whole"]),
        ({"groups": "family"}, ["each level of family together", "exchanged whole"], ["within levels"]),
        ({"groups": "site", "nuisance": "site", "folds": 3}, ["within levels of site"], ["exchanged whole"]),
        ({"n_permutations": 0, "n_bootstraps": 0}, ["No significance test"], ["permutations", "Stability"]),
        ({"method": "pca"}, ["analysis (PCA)", "No significance test"], ["λ", "Haufe", "residual comp"]),
        ({"method": "pls"}, ["partial least squares", "Haufe"], ["λ", "tuning held fixed"]),
        ({"method": "acpca"}, ["(AC-PCA; Lin et al. 2016)", "on a grid"], ["R package"]),
        ({"standardize": False, "random_seed": 7}, ["not scaled", "seed was 7"], ["z-scored"]),
        ({"resampling_study": 3}, ["3 pairs", "test sample of 16", "training sample of 40"], ["a random"]),
    ],
)
def test_the_text_follows_the_settings(tmp_path, options, said, unsaid):
    text = run_tables(tmp_path, options | {"no_report": True}).methods
    assert [words for words in said if words not in text] == []
    assert [words for words in unsaid if words in text] == []


def test_a_study_too_large_for_exact_components_says_so(tmp_path):
    options = {"no_report": True, "n_permutations": None, "n_bootstraps": None}
    text = run_volumes(tmp_path, options, n=2010).methods
    assert all(
        words in text for words in ("Krylov", "a jackknife over 4 folds", "normal distribution of variance 2")
    )


def test_the_default_mask_and_the_smoothing_are_stated(tmp_path):
    text = run_volumes(tmp_path, {"no_report": True, "smoothing_fwhm": 6}).methods
    assert "3,360 voxels in MNI space" in text
    assert "The mask held the voxels with a value other than zero in at least 20 of the 40 images." in text
    assert "6 mm FWHM" in text


@given(st.text("a1 _*`<[\\$&~", min_size=1).filter(str.strip))
def test_markdown_escapes_lose_nothing_and_leave_no_markup(name):
    line = as_markdown([("Data", [name])]).splitlines()[-1]
    assert re.sub(r"\\(.)", r"\1", line) == " ".join(name.split())
    assert not set(re.sub(r"\\.|(?<=[a1])_(?=[a1])", "", line)) - set("a1 ")
