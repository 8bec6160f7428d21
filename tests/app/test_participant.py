"""The participant level, and when the group level may use what it stored."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pedecure.cli.main import main
from pedecure.features.volumes.voxels import VoxelSpace
from pedecure.scan import RowId, Scan
from pedecure.storage import stored_rows
from pedecure.storage.reading import Reading
from pedecure.storage.stored_rows import StoredRows, source_digest
from tests.features import studies

N = 16
MODEL = ["--outcome=group", "--nuisance=age", "--n-permutations=0", "--n-bootstraps=0", "--no-report"]


def masked(root, n):
    study = studies.voxels(root, n)
    mask = studies.write_volume(root / "mask.nii.gz", (studies.VOLUME_LABELS < 9).astype(np.uint8))
    return studies.Study(root, {"mask": mask}, study.features[:, :18])


def write(kind, root):
    root.mkdir(exist_ok=True)
    study = kind(root, N)
    studies.write_phenotypes(root, [f"sub-{i:02d}" for i in range(N)])
    return [f"--{name}={value}" for name, value in study.options.items()]


def run(*arguments):
    return main(list(map(str, arguments)))


def stored(folder):
    return sorted(folder.rglob("*_features.npz"))


@pytest.fixture
def root(tmp_path):
    return tmp_path / "study"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def rows_used(out, tmp_path, capsys):
    """Runs the group level with and without the stored rows, requires equal results, and counts the rows."""

    def count(root, *options):
        results = []
        for folder in (tmp_path / "fresh", out):
            capsys.readouterr()
            assert run(root, folder, "group", *MODEL, *options) == 0
            with np.load(next(folder.glob("*_model.npz"))) as model:
                arrays = {name: model[name].tobytes() for name in model}
            results.append((arrays, next(folder.rglob("*_scores.tsv")).read_bytes()))
        assert results[0] == results[1]
        return int(capsys.readouterr().out.partition("Used ")[2].split()[0])

    return count


@pytest.mark.parametrize(
    "kind", [masked, studies.regions, studies.cifti_regions, studies.gifti_regions, studies.bold]
)
def test_group_uses_the_rows_of_separate_jobs_and_extracts_the_rest(kind, root, out, rows_used):
    options = write(kind, root)
    (root / "participants.tsv").rename(root / ".hidden")  # no phenotypes are needed
    for labels in (["00"], ["sub-05", "07"]):
        assert run(root, out, "participant", *MODEL, *options, "--participant-label", *labels) == 0
    (root / ".hidden").rename(root / "participants.tsv")
    assert rows_used(root, *options) == 3


def test_a_row_holds_the_masked_voxels_and_is_not_read_again(root, out, monkeypatch):
    options = write(masked, root)
    assert run(root, out, "subject", *options) == 0
    rows = [dict(np.load(path))["values"] for path in stored(out)]
    np.testing.assert_array_equal(rows, studies.planted(N, 24)[:, :18])
    monkeypatch.setattr(VoxelSpace, "read", None)
    assert run(root, out, "dataset", *MODEL, *options) == 0


def test_a_copy_elsewhere_with_new_dates_still_uses_them(root, out, tmp_path, rows_used):
    run(root, out, "participant", *write(masked, root))
    copy = shutil.copytree(root, tmp_path / "mounted", copy_function=shutil.copyfile)
    shutil.rmtree(root)
    assert rows_used(copy, "--mask", copy / "mask.nii.gz") == N


@pytest.mark.parametrize("extension", [".nii", ".img"])
def test_a_change_that_keeps_the_size_and_date_is_seen(extension, root, out, rows_used):
    options = write(masked, root)
    for path in sorted(root.glob("sub-*/*.nii.gz")):
        nib.save(nib.load(path), str(path).replace(".nii.gz", extension))
        path.unlink()
    assert run(root, out, "participant", *options) == 0
    path = next(root.glob("sub-03/*" + extension.replace(".img", ".hdr")))
    before, content = path.stat(), bytearray(path.read_bytes())
    content[112:116] = np.float32(2).tobytes()  # the header's scale
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert rows_used(root, *options) == N - 1


def test_changed_confounds_are_seen(root, out, rows_used):
    options = write(studies.bold, root)
    run(root, out, "participant", *options, "--participant-label", "01", "02", "03")
    table = next(root.glob("sub-01/*.tsv"))
    table.write_text(table.read_text().replace("\t-", "\t", 20))
    next(root.glob("sub-02/*.tsv")).with_suffix(".json").write_text("{}")
    assert rows_used(root, *options) == 1


@pytest.mark.parametrize(
    "change", ["--smoothing-fwhm=4", "--region-summary=sum", "--resample", "atlas", "format"]
)
def test_other_settings_use_none(change, root, out, rows_used, monkeypatch):
    options = write(studies.regions, root)
    run(root, out, "participant", *options)
    if change == "atlas":
        studies.write_volume(next(root.glob("*_dseg.nii.gz")), np.roll(studies.VOLUME_LABELS, 1))
    elif change == "format":
        monkeypatch.setitem(stored_rows._MARKS, stored_rows.ROW_FORMAT, [-1])
    else:
        options.append(change)
    assert rows_used(root, *options) == 0


def test_damaged_and_misplaced_rows_are_extracted_again(root, out, rows_used):
    options = write(masked, root)
    run(root, out, "participant", *options)
    first, second, third, fourth, *_ = stored(out)
    first.write_bytes(b"")
    second.write_bytes(second.read_bytes()[:-30])
    third.write_bytes(fourth.read_bytes())
    assert rows_used(root, *options) == N - 3


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@given(place=st.floats(0, 0.9999), flip=st.integers(1, 255))
def test_no_damaged_byte_gives_another_row(dtype, tmp_path_factory, place, flip):
    folder = tmp_path_factory.mktemp("rows")
    (image := folder / "sub-1_cbf.nii").write_bytes(b"image")
    scan, rows = Scan(RowId("sub-1"), ((image,),)), StoredRows(folder, "key")
    reading = Reading(np.arange(50, dtype=dtype), {"image_volume": 0.1}, "why")
    content = bytearray(rows.content(reading, source_digest(scan)))
    content[int(place * len(content))] ^= flip
    rows.path(scan).parent.mkdir()
    rows.path(scan).write_bytes(content)
    if loaded := rows.load(scan):
        assert (loaded.values.tobytes(), loaded.derived) == (reading.values.tobytes(), reading.derived)


@pytest.mark.parametrize(("repeats", "expected"), [("average", N), ("sessions", 2 * N)])
def test_repeated_scans(repeats, expected, root, out, rows_used):
    options = [*write(masked, root), f"--repeated-scans={repeats}"]
    for i, path in enumerate(sorted(root.glob("sub-*/*"))):
        values = nib.load(path).get_fdata()
        path.unlink()
        for session in (1, 2):
            studies.write_volume(
                studies.file_of(root, i, f"ses-{session}_space-MNI_cbf.nii.gz"),
                values + session * np.roll(values, i),
            )
    assert run(root, out, "participant", *options) == 0
    assert rows_used(root, *options) == expected


def test_a_saved_model_s_features_are_stored_for_scoring(root, out, tmp_path, capsys):
    write(studies.voxels, root)
    run(root, tmp_path / "trained", "group", *MODEL)
    model = next((tmp_path / "trained").glob("*_model.npz"))
    for level in ("participant", "group"):
        assert run(root, out, level, "--apply", model, "--no-report") == 0
    assert f"Used {N} stored rows" in capsys.readouterr().out


@pytest.mark.parametrize("kind", [studies.voxels, studies.cifti, studies.gifti_pairs, studies.matrices])
def test_with_no_mask_files_are_checked_and_nothing_is_stored(kind, root, out, capsys):
    write(kind, root)
    assert run(root, out, "participant") == 0
    assert not list(out.glob("sub-*"))
    broken = next(root.glob("sub-09/*"))
    broken.write_bytes(broken.read_bytes()[:60])
    assert run(root, out, "participant") == 65
    assert broken.name in capsys.readouterr().err


def test_every_bad_image_is_named_and_the_good_ones_are_stored(root, out, capsys):
    options = write(masked, root)
    next(root.glob("sub-07/*")).write_bytes(b"not an image")
    studies.write_volume(next(root.glob("sub-12/*")), np.zeros(studies.SHAPE, np.float32))
    assert run(root, out, "participant", *options) == 65
    assert "2 of 16 failed the check (sub-07, sub-12)" in capsys.readouterr().err
    assert len(stored(out)) == N - 2


def test_an_empty_image_alone_is_pointed_out_and_the_group_level_refuses_it(root, out, capsys):
    options = write(masked, root)
    studies.write_volume(next(root.glob("sub-12/*")), np.zeros(studies.SHAPE, np.float32))
    run(root, out, "participant", *options, "--participant-label=12")
    assert "Every value of sub-12 is zero" in capsys.readouterr().err
    assert run(root, out, "group", *MODEL, *options) == 65


def test_a_dry_run_writes_nothing(root, out, capsys):
    assert run(root, out, "participant", *write(masked, root), "--dry-run") == 0
    assert "sub-00_space-MNI_cbf.nii.gz" in capsys.readouterr().out and not out.exists()


def test_group_pays_nothing_without_stored_rows(root, out, monkeypatch):
    options = write(masked, root)
    monkeypatch.setattr(stored_rows, "StoredRows", None)
    assert run(root, out, "group", *MODEL, *options) == 0


def test_labels_may_come_from_a_file(root, out, tmp_path):
    options = write(masked, root)
    (labels := tmp_path / "labels.txt").write_bytes(b"\xef\xbb\xbfsub-01\r\n\r\n 04 \r\n")
    assert run(root, out, "participant", *options, "--subject-label", labels, "09") == 0
    assert [path.parent.name for path in stored(out)] == ["sub-01", "sub-04", "sub-09"]
    labels.write_text("\n")
    assert run(root, out, "participant", "--participant-label", labels) == 64
    assert run(root, out, "participant", "--participant-label", tmp_path / "absent.txt") == 66


def test_simultaneous_jobs_leave_a_valid_dataset(root, out, rows_used):
    options = write(studies.regions, root)

    command = [sys.executable, "-m", "pedecure", root, out, "participant", *options, "--participant-label"]
    shares = [[f"{i:02d}" for i in range(first, N, 2)] for first in (0, 1, 0, 1)]
    jobs = [subprocess.Popen([*command, *labels]) for labels in shares]
    assert [job.wait() for job in jobs] == [0] * len(jobs)
    assert not list(out.rglob("*.part"))
    assert errors_in(out) == []
    assert rows_used(root, *options) == N
    assert errors_in(out) == []


def errors_in(folder):
    validator = shutil.which("bids-validator-deno", path=sysconfig.get_path("scripts"))
    report = subprocess.run([validator, folder, "--json"], capture_output=True, text=True).stdout
    return [issue for issue in json.loads(report)["issues"]["issues"] if issue["severity"] == "error"]
