"""Input that would inflate past a stated limit is refused by a process that has no room to hold it."""

import gzip
import os
import resource
import subprocess
import sys
import zipfile

import nibabel as nib
import numpy as np
import pytest

from tests.synthetic import SPACE

CAP = 1200 * 2**20


def packed(start, piece, gigabytes=4):
    """Gzip members may follow one another, so a small file can stand for gigabytes."""
    piece *= 2**24 // len(piece)
    return gzip.compress(start) + gzip.compress(piece) * (64 * gigabytes)


def image(study):
    header = nib.load(study.paths[0]).header
    header.set_data_shape((1024,) * 3)
    header["vox_offset"] = 352
    study.paths[0].write_bytes(packed(header.binaryblock + bytes(4), b"\0"))
    return ()


def mask(study):
    image(study)
    return "--mask", study.paths[0].rename(study.root / f"space-{SPACE}_mask.nii.gz")


def one_endless_line(study):
    (path := study.root / "table.tsv.gz").write_bytes(packed(b"id\ta\tb\nsub-01\t1\t", b"1"))
    return "--table", path


def phenotypes(study):
    row = b"sub-01\tcontrol\t60\tF\t" + b"x" * 10_000 + b"\n"
    (path := study.root / "people.tsv.gz").write_bytes(
        packed(b"participant_id\tgroup\tage\tsex\tnote\n", row)
    )
    return "--phenotypes", path


def archive(path, member):
    with zipfile.ZipFile(path, "w") as file:
        file.writestr(member, b"0")
        file.filelist[0].file_size = 2**33
    return path


def workbook(study):
    return "--phenotypes", archive(study.root / "people.xlsx", "xl/worksheets/sheet1.xml")


def model(study):
    return "--apply", archive(study.root / "model.npz", "mean.npy")


def levels(study):
    people = study.people.sample(20_000, replace=True, random_state=0).reset_index(drop=True)
    people["participant_id"] = [f"sub-{row}" for row in people.index]
    people["clinic"] = [f"c{row // 2}" for row in people.index]
    study.people = people
    study.save_people()
    table = people[["participant_id"]].assign(a=np.arange(20_000), b=np.arange(20_000) % 7)
    table.to_csv(path := study.root / "table.csv", index=False)
    return "--table", path, "--nuisance", "clinic"


@pytest.mark.parametrize("enlarge", [image, mask, one_endless_line, phenotypes, workbook, model, levels])
def test_refused_under_a_memory_cap(study, enlarge):
    quick = {"quick": ()} if enlarge is model else {}
    result = subprocess.run(
        [sys.executable, "-m", "pedecure", *study.arguments(*enlarge(study), "--nprocs", 1, **quick)],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP)),
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # each thread reserves memory of its own
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 65 and "limit" in result.stderr, result.stderr
    assert not study.out.exists()
