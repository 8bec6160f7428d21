"""The descriptor and the option reference, which `make spec` generates from the parser."""

import json
import os
import shlex
import subprocess
import sysconfig
from dataclasses import fields
from pathlib import Path

import pandas as pd

from pedecure.cli.arguments import parse
from pedecure.cli.main import main
from pedecure.cli.reference import reference
from pedecure.settings import Settings
from pedecure.workflow.demo import build_demo

PROJECT = Path(__file__).parents[2]
DESCRIPTOR, INVOCATION = (PROJECT / "bids_spec" / f"{name}.json" for name in ("pedecure", "invocation"))


def bosh(*arguments, cwd):
    environment = os.environ | {
        "PATH": f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}",
        "HOME": str(cwd),
    }
    done = subprocess.run(["bosh", *arguments], cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_committed_descriptor_is_current(capsys):
    assert main(["--bids-exec-spec"]) == 0
    assert capsys.readouterr().out == DESCRIPTOR.read_text(), "Run: make spec"


def test_the_committed_reference_is_current():
    assert reference() + "\n" == (PROJECT / "docs/options.md").read_text(), "Run: make spec"


def test_the_descriptor_is_valid_and_has_what_the_draft_requires(tmp_path):
    assert bosh("validate", DESCRIPTOR, cwd=tmp_path).strip() == "OK"
    descriptor = json.loads(DESCRIPTOR.read_text())
    inputs = {one["id"]: one for one in descriptor["inputs"]}
    assert {"InputDataset", "OutputLocation", "AnalysisLevel", "Help", "ToolVersion"} <= set(inputs)
    assert {"subject", "dataset"} <= set(inputs["AnalysisLevel"]["value-choices"])
    assert [one["code"] for one in descriptor["error-codes"]] == [17, 18, 64, 65, 66, 73, 74]


def test_every_setting_can_be_reached_through_boutiques(tmp_path):
    def example(one):
        value = {"Flag": True, "Number": one.get("minimum")}.get(one["type"], "7")
        value = one.get("value-choices", [value])[0]
        return [value] if one.get("list") else value

    inputs = [
        one
        for one in json.loads(DESCRIPTOR.read_text())["inputs"]
        if one["id"] not in ("Help", "ToolVersion")
    ]
    invocation = {one["id"]: example(one) for one in inputs} | {"Where": "site == 'a b'"}
    (tmp_path / "all.json").write_text(json.dumps(invocation))
    command = bosh("exec", "simulate", DESCRIPTOR, "-i", "all.json", cwd=tmp_path).strip().splitlines()[-1]
    given = parse(shlex.split(command)[1:])
    assert set(given) == {field.name for field in fields(Settings)} - {"masker", "indexed_files"}  # Python's
    assert given["where"] == "site == 'a b'"


def test_the_example_invocation_runs(tmp_path):
    build_demo(tmp_path / "demo")
    bosh("exec", "launch", "--no-container", "--skip-data-collection", DESCRIPTOR, INVOCATION, cwd=tmp_path)
    assert len(pd.read_csv(tmp_path / "demo-boutiques/phenotype/desc-diagnosis_scores.tsv", sep="\t")) == 160
