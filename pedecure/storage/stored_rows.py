"""Rows that the participant level keeps in the output folder, for the group level to use."""

import hashlib
import io
import json
import os
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pedecure.scan import Scan
from pedecure.storage.reading import Reading, failure_from_json

# Raise this whenever the same files would give other values, and say which earlier rows still hold.
ROW_FORMAT = 2
# What each format adds to the key. The first was tied to the program's version.
_MARKS: dict[int, list[object]] = {1: [1, "0.1.0"], ROW_FORMAT: [ROW_FORMAT]}
# Read along with the file they lie beside: Analyze's header and affine, AFNI's data, confounds' metadata.
_COMPANIONS = {
    ".img": (".hdr", ".mat"),
    ".img.gz": (".hdr.gz", ".mat.gz"),
    ".tsv": (".json",),
    ".HEAD": (".BRIK", ".BRIK.gz"),
}
_DAMAGE = (OSError, EOFError, ValueError, LookupError, RuntimeError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class StoredRows:
    """The rows of one feature space, which ``key`` stands for. No folder's name or file's date counts.

    A scan that has no row here may have one among the ``earlier`` format's, used if it ``is_still_right``.
    """

    folder: Path
    key: str
    earlier: "StoredRows | None" = None
    is_still_right: Callable[[Scan, Reading], bool] | None = None

    @classmethod
    def of_recipe(
        cls,
        folder: Path,
        recipe: Sequence[Any],
        arrays: Mapping[str, NDArray[Any]],
        row_format: int = ROW_FORMAT,
    ) -> Self:
        """The rows that are made as these JSON values and arrays describe."""
        # nilearn smooths, resamples and denoises, so another release may give other values.
        versions = [*_MARKS[row_format], version("nilearn")]
        digest = hashlib.sha256(json.dumps([*versions, *recipe], sort_keys=True).encode())
        for name, array in sorted(arrays.items()):
            digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
        return cls(folder.absolute(), digest.hexdigest()[:20])

    def path(self, scan: Scan) -> Path:
        session = scan.row.session or ""
        return self.folder / scan.row.participant / session / f"{scan.row}_desc-{self.key}_features.npz"

    def load(self, scan: Scan) -> Reading | None:
        """The scan's row, unless it is absent or damaged or its files have changed."""
        if reading := self._own(scan):
            return reading
        reading = self.earlier.load(scan) if self.earlier else None
        return reading if reading and self.is_still_right and self.is_still_right(scan, reading) else None

    def _own(self, scan: Scan) -> Reading | None:
        try:
            with zipfile.ZipFile(self.path(scan)) as archive:  # reading a member whole verifies its checksum
                notes, values = (
                    np.load(io.BytesIO(archive.read(f"{name}.npy"))) for name in ("notes", "values")
                )
            key, source, derived, failure = json.loads(notes.item())
            is_current = (key, source) == (self.key, source_digest(scan))
        except _DAMAGE:
            return None
        return Reading(values, derived, failure_from_json(failure)) if is_current else None

    def content(self, reading: Reading, source: str) -> bytes:
        """The file for a reading of the files whose ``source_digest`` is given."""
        derived = {name: float(value) for name, value in reading.derived.items()}
        notes = json.dumps([self.key, source, derived, reading.failure])
        # Lesion masks shrink a hundredfold; measurements hardly at all.
        save = np.savez if reading.values.dtype.kind == "f" else np.savez_compressed
        save(buffer := io.BytesIO(), notes=np.array(notes), values=reading.values)
        return buffer.getvalue()


def source_digest(scan: Scan) -> str:
    """Stands for the content of a scan's files, and their names, which can say which hemisphere they hold."""
    digests = [[_digests(path) for path in files] for files in scan.acquisitions]
    return hashlib.sha256(json.dumps(digests).encode()).hexdigest()


def _digests(path: Path) -> dict[str, str]:
    companions = [
        path.with_name(path.name.removesuffix(ending) + other)
        for ending, others in _COMPANIONS.items()
        if path.name.endswith(ending)
        for other in others
    ]
    digests = {}
    for file in (path, *filter(os.path.exists, companions)):
        with file.open("rb") as stream:
            digests[file.name] = hashlib.file_digest(stream, "sha256").hexdigest()
    return digests
