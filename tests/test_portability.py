"""A native run needs nothing that only Linux has."""

import errno
import subprocess
import sys

import numpy as np
import pytest
from filelock import FileLock, Timeout

from pedecure.outputs.folder import locked

# psutil is loaded first, since its Linux build stands in for the one that another system would have.
WITHOUT_LINUX = """
import builtins, io, os, sys
import psutil

sys.modules["fcntl"] = sys.modules["resource"] = None
for name in "sched_getaffinity sched_setaffinity sysconf pread preadv pwrite".split():
    vars(os).pop(name, None)

def is_hidden(path):
    return isinstance(path, (str, os.PathLike)) and f"{path}/".startswith(("/proc/", "/sys/"))

def hiding(function):
    def call(path=".", *arguments, **keywords):
        if is_hidden(path):
            raise FileNotFoundError(2, "No such file or directory", path)
        return function(path, *arguments, **keywords)
    return call

builtins.open = io.open = hiding(io.open)
for name in "open stat lstat listdir scandir".split():
    setattr(os, name, hiding(getattr(os, name)))
assert not os.path.exists("/proc/self") and not os.path.exists("/sys/fs")

from pedecure.cli.main import main
sys.exit(main())
"""


@pytest.mark.parametrize("on_disk", [False, True])
def test_an_analysis_gives_the_same_results_without_linux(study, tmp_path, on_disk):
    options = ["--work-dir", tmp_path / "work"] if on_disk else []
    quick = ["--no-report"] if on_disk else []
    arguments = study.arguments(*options, "--n-permutations", 19, out=tmp_path / "hidden", quick=quick)
    result = subprocess.run([sys.executable, "-c", WITHOUT_LINUX, *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert study.run() == 0
    np.testing.assert_allclose(study.map(out=tmp_path / "hidden"), study.map(), atol=1e-6)


def test_a_locked_folder_keeps_others_out_until_it_is_left(tmp_path):
    other = FileLock(tmp_path / ".pedecure.lock", timeout=0)
    with locked(tmp_path), pytest.raises(Timeout):
        other.acquire()
    with other:
        assert other.is_locked


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_without_locks_can_be_written_to(tmp_path, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, "no locks here")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    (tmp_path / ".pedecure.lock").touch()  # as every earlier run leaves it
    with locked(tmp_path):
        (tmp_path / "result").touch()
    assert (tmp_path / "result").exists()
