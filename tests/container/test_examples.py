import os
import subprocess
import sys
from pathlib import Path

import pedecure
from tests.features import studies

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_nipype_workflow_gives_the_scores_of_a_plain_run(tmp_path):
    study = studies.regions(tmp_path / "study", 16)
    studies.write_phenotypes(study.root, [f"sub-{i:02d}" for i in range(16)])
    arguments = ["study", "out", study.options["atlas"], "--outcome", "group", "--nuisance", "age"]
    environment = os.environ | {"NIPYPE_NO_ET": "1", "NO_ET": "1", "TMPDIR": str(tmp_path)}  # no usage pings
    subprocess.run(
        [sys.executable, EXAMPLES / "nipype_workflow.py", *arguments],
        cwd=tmp_path,
        env=environment,
        check=True,
    )
    assert "Used 16 stored rows" in (tmp_path / "out/logs/desc-group_log.txt").read_text()
    plain = pedecure.run(
        study.root, tmp_path / "plain", outcome="group", nuisance="age", no_report=True, **study.options
    )
    scores = "phenotype/desc-group_scores.tsv"
    assert (tmp_path / "out" / scores).read_bytes() == (plain / scores).read_bytes()
