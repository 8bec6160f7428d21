"""One contract for features in memory, on disk and on a Dask cluster."""

import signal
import socket
import subprocess
import sys
import threading
import time
from collections import namedtuple
from contextlib import ExitStack

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose

from pedecure import PeDecURe
from pedecure.baselines import ACPCA, PCA, PLS
from pedecure.decomposition import matrix, reduction
from pedecure.features.volumes import reader
from pedecure.storage import stores
from tests import oracle
from tests.synthetic import make_study, read_tsv, save

Cluster = namedtuple("Cluster", "address workers")
# Runs the app, and sends itself a signal on reading its nth image.
INTERRUPTER = """
import os, sys
from pedecure.cli.main import main
from pedecure.features.volumes import reader
number, left = int(sys.argv.pop(1)), [int(sys.argv.pop(1))]
def counted(path, read_volume=reader.read_volume):
    left[0] -= 1
    if not left[0]:
        os.kill(os.getpid(), number)
    return read_volume(path)
reader.read_volume = counted
sys.exit(main())
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler and two worker processes on loopback."""
    address = f"tcp://127.0.0.1:{free_port()}"
    with ExitStack() as stack:

        def start(*arguments):
            command = [
                sys.executable,
                "-m",
                "dask",
                *arguments,
                "--no-dashboard",
                "--dashboard-address",
                "127.0.0.1:0",
            ]
            process = stack.enter_context(
                subprocess.Popen(command, cwd=tmp_path.parent, stderr=subprocess.DEVNULL)
            )
            stack.callback(process.kill)
            return process

        start("scheduler", "--host", address)
        workers = [
            start("worker", address, "--host", "127.0.0.1", "--nthreads", "1", "--no-nanny") for _ in range(2)
        ]
        with Client(address, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
        yield Cluster(address, workers)


@pytest.fixture
def awkward(tmp_path, monkeypatch):
    """Rows of several types, gaps to exclude and to fill, and several panels of columns."""
    monkeypatch.setattr(matrix, "_PANEL_VALUES", 1)
    monkeypatch.setattr(matrix, "_PAGE_VALUES", 100)
    study = make_study(tmp_path / "study")
    study.images[20, 2:4] = np.nan
    study.images[21, 5, 5] = 0
    save(study.paths[20], study.images[20])
    save(study.paths[21], study.images[21])
    save(study.paths[30], study.images[30].astype(np.float64) + 1e-10)
    return study


def assert_same_results(study, other):
    for name in ("phenotype/desc-group_scores.tsv", "desc-group_associations.tsv", "desc-group_checks.tsv"):
        pd.testing.assert_frame_equal(read_tsv(study.out / name), read_tsv(other / name), atol=1e-8)
    for ending in ("PC1_desc-group_loadings", "PC3_desc-group_loadings", "PC1_desc-group_pattern"):
        assert_allclose(study.map(f"comp-{ending}"), study.map(f"comp-{ending}", other), atol=1e-6)


@pytest.mark.parametrize("largest_complete", [2000, 20])
@pytest.mark.parametrize("storage", ["work folder", "over budget", "cluster"])
def test_every_storage_gives_the_results_of_memory(
    awkward, tmp_path, request, monkeypatch, capsys, storage, largest_complete
):
    monkeypatch.setattr(reduction, "LARGEST_COMPLETE", largest_complete)
    assert awkward.run() == 0
    if storage == "cluster":
        monkeypatch.chdir(tmp_path)  # the workers are elsewhere
        awkward.root = awkward.root.relative_to(tmp_path)
        options = ("--dask-scheduler", request.getfixturevalue("cluster").address)
    else:
        # Enough for single precision, so the rows move to disk when the wider one arrives.
        monkeypatch.setattr("pedecure.storage.workplace._SHARE_FOR_FEATURES", 0.12)
        options = ("--work-dir", tmp_path / "work") if storage == "work folder" else ("--mem-mb", "1")
    assert awkward.run(*options, out=tmp_path / "other") == 0
    assert_same_results(awkward, tmp_path / "other")
    assert ("kept on disk" in capsys.readouterr().out) == (storage == "over budget")
    assert not list(tmp_path.rglob(".pedecure-scratch*"))


def test_a_worker_killed_mid_run_changes_nothing_and_a_bad_file_is_still_named(
    awkward, cluster, tmp_path, capsys
):
    assert awkward.run() == 0
    held = []

    def kill_a_worker_that_holds_features():
        with Client(cluster.address, set_as_default=False) as client:
            deadline = time.monotonic() + 100
            while not held and time.monotonic() < deadline:
                holdings = client.has_what().values()
                held.extend([True] * all(any("rechunk" in str(key) for key in keys) for keys in holdings))
        cluster.workers[0].kill()

    killer = threading.Thread(target=kill_a_worker_that_holds_features)
    killer.start()
    assert awkward.run("--dask-scheduler", cluster.address, out=tmp_path / "other") == 0
    killer.join()
    assert held
    assert_same_results(awkward, tmp_path / "other")
    awkward.paths[17].write_bytes(b"")
    assert awkward.run("--dask-scheduler", cluster.address, out=tmp_path / "third") == 65
    assert "sub-18" in capsys.readouterr().err


def test_an_unreachable_scheduler_is_a_clear_error(study, capsys):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        assert study.run("--dask-scheduler", f"tcp://127.0.0.1:{silent.getsockname()[1]}") == 74
    assert "Cannot reach a Dask scheduler" in capsys.readouterr().err


@pytest.mark.parametrize("estimator", [PeDecURe, PCA, PLS, ACPCA])
@pytest.mark.parametrize("p", [30, 500])
def test_estimators_accept_dask_arrays(monkeypatch, estimator, p):
    monkeypatch.setattr(matrix, "_PANEL_VALUES", 1)
    monkeypatch.setattr(matrix, "_PAGE_VALUES", 20)
    X, y, nuisance = oracle.problem(0, 60, p)
    lazy = da.from_array(X, chunks=(7, 130))
    expected = estimator().fit(X, y, nuisance).transform(X)
    assert_allclose(estimator().fit(lazy, y, nuisance).transform(lazy), expected, atol=1e-8)


def interrupted(study, number, image, *options):
    command = [
        sys.executable,
        "-c",
        INTERRUPTER,
        str(int(number)),
        str(image),
        *study.arguments("--nprocs", "1", *options),
    ]
    return subprocess.run(command, capture_output=True, check=False).returncode


@pytest.mark.parametrize(("image", "most_reads"), [(22, 20 + 36), (60, 17)])
def test_a_killed_run_resumes_from_its_work_folder(study, tmp_path, monkeypatch, image, most_reads):
    options = ("--work-dir", tmp_path / "work")
    assert study.run(out=tmp_path / "other") == 0
    assert interrupted(study, signal.SIGKILL, image, *options) == -signal.SIGKILL
    reads, read_volume = [], reader.read_volume
    monkeypatch.setattr(reader, "read_volume", lambda path: reads.append(path) or read_volume(path))
    assert study.run(*options) == 0
    assert len(reads) <= most_reads + 1  # the first image is opened again, to see what kind it is
    assert_same_results(study, tmp_path / "other")
    assert not list((tmp_path / "work").iterdir())


@pytest.mark.parametrize("change", ["an image", "the scratch file"])
def test_resuming_trusts_nothing_that_has_changed(study, tmp_path, change):
    options = ("--work-dir", tmp_path / "work")
    assert interrupted(study, signal.SIGKILL, 60, *options) == -signal.SIGKILL
    if change == "an image":
        save(study.paths[2], (study.images[5] + study.images[6]) / 2)
    else:
        with next((tmp_path / "work").rglob("features.*")).open("r+b") as file:
            file.write(bytes(100))
    assert study.run(*options) == study.run(out=tmp_path / "other") == 0
    assert_same_results(study, tmp_path / "other")


def test_scratch_files_go_on_sigterm_and_on_failure(study, tmp_path):
    options = ("--work-dir", tmp_path / "work")
    assert interrupted(study, signal.SIGTERM, 60, *options) == 128 + signal.SIGTERM
    assert not (tmp_path / "work").exists() and not study.out.exists()
    study.paths[30].write_bytes(b"")
    assert study.run(*options) == 65
    assert not (tmp_path / "work").exists()


def test_too_little_disk_is_refused_before_reading_on(study, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(stores.shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1000))
    assert study.run("--work-dir", tmp_path / "work") == 73
    assert "MB free" in capsys.readouterr().err
