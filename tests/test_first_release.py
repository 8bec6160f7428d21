"""What followed the docs of version 0.1.0 keeps working, and its penalties give the scores that they gave."""

import json
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

from pedecure.cli.arguments import parse, to_settings
from pedecure.cli.main import main
from tests.synthetic import contents, read_tsv

STORED = Path(__file__).parent / "stored" / "release-0.1.0"


def commands(name):
    return [shlex.split(line) for line in (STORED / name).read_text().splitlines()]


def test_its_tutorial_and_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for arguments in commands("tutorial.txt"):
        assert main(arguments) == 0
    applied = read_tsv("scored/desc-women_associations.tsv").iloc[0]
    assert (applied["component"], applied["sample"]) == ("PC1", "applied") and applied["p"] < 1e-3
    names = {}
    exec((STORED / "python.txt").read_text(), names)
    expected = read_tsv("out/phenotype/desc-diagnosis_scores.tsv").filter(regex="PC._insample")[:2]
    assert names["scores"] == pytest.approx(expected.to_numpy(), abs=1e-6)


def test_the_options_of_its_other_commands_are_still_accepted():
    for arguments in commands("commands.txt"):
        assert to_settings(parse(arguments)).analysis_level == arguments[2]


@pytest.mark.parametrize("penalty", ["cv", "published", "2"])
def test_its_penalties_give_its_scores(study, penalty):
    expected = pd.DataFrame(json.loads((STORED / "scores.json").read_text())[penalty])
    assert study.run("--penalty", penalty) == 0
    pd.testing.assert_frame_equal(study.scores()[expected.columns], expected, atol=1e-8, rtol=0)


def test_the_same_command_replaces_its_analysis_although_the_default_penalty_has_changed(study):
    assert study.run("--penalty", "cv") == 0
    assert study.run() == 73
    manifest = study.out / "desc-group_manifest.json"
    content = json.loads(manifest.read_text())
    manifest.write_text(json.dumps({key: content[key] for key in ("Options", "Files")}))
    assert study.run() == 0


def test_a_folder_that_it_wrote_can_be_run_into_and_keeps_its_other_analysis(study):
    shutil.copytree(STORED.with_name("format-1") / "output", study.out)
    before = contents(study.out)
    assert study.run() == 73  # the folder's analysis of this name is another one
    assert study.run("--name", "new") == 0
    assert before.items() <= contents(study.out).items()
    assert study.run("--overwrite") == 0
    assert not (study.out / "desc-group_sitesheldout.tsv").exists() and "ADJ1_heldout" in study.scores()
