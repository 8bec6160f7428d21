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


def v1_quota(folder, quota):
    return {f"cpu/{folder}cpu.cfs_quota_us": quota, f"cpu/{folder}cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {}, 48),
        ("0::/", {"cpu.max": "max 100000"}, 48),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 48),
        ("0::/job/step", {"job/cpu.max": "200000 50000", "job/step/cpu.max": "max 100000"}, 4),
        ("0::/job", {"other/cpu.max": "100000 100000"}, 48),
        (V1, v1_quota("", -1) | v1_quota("slurm/job/", -1), 48),
        (V1, v1_quota("slurm/", 600000) | v1_quota("slurm/job/", -1), 6),
        (V1, v1_quota("", 200000), 2),  # Docker mounts the container's own group as the root
    ],
)
def test_cpus_are_the_least_of_affinity_and_quotas(membership, files, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(48)), raising=False)
    assert available_cpus(machine(tmp_path, membership, files)) == expected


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
