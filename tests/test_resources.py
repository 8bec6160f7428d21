import os
import subprocess
import sys

import pytest

from pedecure.cli.main import main
from pedecure.resources import available_cpus, available_memory
from tests.features import studies

V1 = "4:memory:/slurm/job\n3:cpuset:/\n2:cpu,cpuacct:/slurm/job\n0::/\n"


def machine(root, membership, files):
    for name, text in {
        "proc/self/cgroup": membership,
        **{f"sys/fs/cgroup/{k}": v for k, v in files.items()},
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}".rstrip() + "\n")
    return root


@pytest.mark.skipif(sys.platform != "linux", reason="other systems give every CPU")
def test_cpus_follow_joblib_s_limit(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert available_cpus() == 1


@pytest.mark.skipif(not hasattr(os, "sysconf"), reason="compares with sysconf")
@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/job/step", {"job/memory.max": 2**28, "job/step/memory.max": "max"}, 2**28),
        (V1, {"memory/slurm/job/memory.limit_in_bytes": 2**27, "memory/memory.limit_in_bytes": 2**63}, 2**27),
        (V1, {"memory/memory.limit_in_bytes": 2**63 - 4096}, None),
    ],
)
def test_memory_is_the_least_limit_or_the_machine_s(membership, files, expected, tmp_path):
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    assert available_memory(tmp_path) == physical
    assert available_memory(machine(tmp_path, membership, files)) == (expected or physical)


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
@pytest.mark.parametrize(
    ("before", "options"),
    [("", ["--nprocs", "1"]), ("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", [])],
)
def test_one_cpu_means_that_no_library_starts_a_thread(before, options, tmp_path):
    studies.voxels(tmp_path / "study", 2)
    script = f"import os\n{before}\nfrom pedecure.cli.main import main\n"
    script += "print(main(), len(os.listdir('/proc/self/task')))"
    command = [sys.executable, "-c", script, tmp_path / "study", tmp_path / "out", "participant", *options]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "64"}
    assert subprocess.check_output(command, env=environment, text=True).splitlines()[-1] == "0 1"


def test_a_cluster_and_a_work_folder_conflict(tmp_path, capsys):
    options = ["--outcome=x", "--dask-scheduler=unused", f"--work-dir={tmp_path}"]
    assert main([str(tmp_path), str(tmp_path / "out"), "group", *options]) == 64
    assert "--work-dir cannot go with --dask-scheduler" in capsys.readouterr().err
