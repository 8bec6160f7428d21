"""Crashes, full disks, reruns and awkward names, through the command line."""

import json
import os
import resource
import signal
import subprocess
import sys

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from pedecure.cli.main import main
from pedecure.outputs import formats
from tests.synthetic import contents, read_tsv

COMMAND = [sys.executable, "-m", "pedecure"]
# Runs the app again and again in forked children, killing each one a file operation later than the last.
KILLER = """
import json, os, shutil, signal, sys
from pathlib import Path
from pedecure.cli.main import main
import pedecure.workflow.run, nilearn.maskers

start, stride, arguments = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]
for step in range(1, 10**4, stride):
    out = shutil.copytree(start, start.with_name(f"killed-{step}"))
    if not (child := os.fork()):
        left = [step]
        def count(event, details):
            if event in ("open", "os.rename", "os.remove", "os.rmdir") and str(out) in str(details[0]):
                left[0] -= 1
                if not left[0]:
                    os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(count)
        os._exit(main([arguments[0], str(out), *arguments[2:]]))
    if os.waitpid(child, 0)[1] != signal.SIGKILL:
        break
"""


def results(folder):
    return {
        path: content for path, content in contents(folder).items() if "desc-" in path and "logs" not in path
    }


def test_a_kill_at_any_step_leaves_old_or_new_results_and_the_next_run_repairs_it(study, tmp_path):
    newer = ("--n-components", "1", "--penalty", "1", "--overwrite", "--nprocs", "1")
    assert study.run() == study.run(*newer, out=tmp_path / "new") == 0
    old, new = results(study.out), results(tmp_path / "new")
    command = [sys.executable, "-c", KILLER, str(study.out), "7", *study.arguments(*newer)]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    seen = set()
    for out in tmp_path.glob("killed-*"):
        found = results(out)
        assert found.items() <= old.items() or found.items() <= new.items()
        if "desc-group_manifest.json" in found:
            assert found in (old, new)
            seen.add("old" if found == old else "new")
        else:
            seen.add("between")
            assert study.run("--name", "other", out=out) == 0
            assert {path: content for path, content in results(out).items() if "desc-group" in path} == old
    assert seen == {"old", "between", "new"}
    assert study.run(*newer, out=out) == 0
    assert not list(out.glob(".pedecure-*"))


def test_a_full_disk_leaves_earlier_results_whole(study):
    assert study.run() == 0
    before = contents(study.out)

    def allow_only_small_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    command = [*COMMAND, *study.arguments("--penalty", "1", "--overwrite")]
    result = subprocess.run(
        command, preexec_fn=allow_only_small_files, capture_output=True, text=True, check=False
    )
    assert result.returncode == 74 and "Traceback" not in result.stderr
    assert contents(study.out) == before and not list(study.out.glob(".pedecure-*"))


def test_a_folder_that_cannot_take_a_file_undoes_the_swap(study):
    assert study.run() == 0
    (study.out / "logs/desc-group_log.txt").unlink()
    (study.out / "logs").rename(study.out / "kept")
    (study.out / "logs").write_text("in the way")
    before = contents(study.out)
    assert study.run("--penalty", "1", "--overwrite") == 73
    assert contents(study.out) == before


def test_reruns(study, capsys):
    assert study.run() == 0
    first = results(study.out)
    assert study.run("--nprocs", "1") == 0
    assert results(study.out).keys() == first.keys()
    before = contents(study.out)
    assert study.run("--n-components", "1") == 73
    assert "--n-components" in capsys.readouterr().err and contents(study.out) == before
    (own := study.out / "desc-group_thresholded.nii.gz").write_text("the user's")
    assert study.run("--n-components", "1", "--overwrite") == 0
    assert not list(study.out.rglob("*PC2*")) and own.exists()


def test_two_analyses_at_once(study):
    runs = [
        subprocess.Popen([*COMMAND, *study.arguments("--name", name)], stdout=subprocess.DEVNULL)
        for name in "ab"
    ]
    assert [run.wait() for run in runs] == [0, 0]
    for name in "ab":
        listed = json.loads((study.out / f"desc-{name}_manifest.json").read_text())["Files"]
        assert len(listed) > 20 and all((study.out / path).stat().st_size for path in listed)
    pd.testing.assert_frame_equal(study.scores(name="a"), study.scores(name="b"))


def test_the_input_and_other_tools_datasets_are_refused(study, tmp_path):
    (tmp_path / "link").symlink_to(study.dataset)
    (tmp_path / "freesurfer/sub-01").mkdir(parents=True)
    (tmp_path / "file").touch()
    before = contents(tmp_path)
    for out in (
        study.dataset,
        study.dataset / "results",
        tmp_path / "link",
        study.root,
        tmp_path / "freesurfer",
        tmp_path / "file/out",
    ):
        assert study.run("--overwrite", out=out) == 73
    assert study.run("--work-dir", study.dataset / "work") == 73
    assert contents(tmp_path) == before


def test_awkward_names_stay_text(study, tmp_path):
    names = ["=SUM(A1)", "<script>x</script>", "aire d'été / 1", "@x", "$\\frac$", "脳", "_a", "-b"]
    pd.DataFrame(study.images[:, 1:, 2, 2], study.people["participant_id"], names).to_csv(
        tmp_path / "my table.csv"
    )
    study.people = study.people.rename(columns={"group": "=../é <b>"})
    study.save_people()
    out = tmp_path / "dossier d'été"
    arguments = [
        "--table",
        str(tmp_path / "my table.csv"),
        "--outcome",
        "=../é <b>",
        "--nuisance",
        "age",
        "--n-permutations",
        "9",
    ]
    assert main([str(study.dataset), str(out), "group", *arguments]) == 0
    written = read_tsv(out / "desc-eb_loadings.tsv")["name"]
    assert list(written) == ["'" + name if name[0] in "=@-" else name for name in names]
    assert read_tsv(out / "desc-eb_associations.tsv")["variable"][0] == "'=../é <b>"
    report = (out / "desc-eb_report.html").read_text()
    assert "<script>x" not in report and "é <b>" not in report and "é &lt;b&gt;" in report


@given(st.text())
def test_any_text_becomes_a_valid_label_and_one_inert_cell(text):
    assert formats.label(text).isascii() and formats.label(text).isalnum()
    header, cell, end = formats.tsv(pd.DataFrame({"name": [text], "value": [-1.5]})).decode().split("\n")
    assert (
        cell.count("\t") == 1 and cell.endswith("\t-1.5") and not cell.lstrip('" ').startswith(tuple("=+-@"))
    )
    assert (header, end) == ("name\tvalue", "")
