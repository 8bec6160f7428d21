"""Reading and writing 3D images, and reading 4D ones a frame at a time."""

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import deflate
import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib
from nibabel.filebasedimages import ImageFileError
from nibabel.freesurfer.mghformat import MGHError
from nibabel.minc1 import MincError
from nibabel.spatialimages import HeaderDataError, ImageDataError
from nibabel.tripwire import TripWireError
from numpy.typing import NDArray

from pedecure.errors import DataError, MissingInputError
from pedecure.features.space import BrainMap
from pedecure.features.volumes.headers import (
    MOST_HEADER_BYTES,
    START_BYTES,
    Grid,
    Layout,
    is_compressed,
    layout_of,
)
from pedecure.scan import FORMATS

DAMAGE: tuple[Any, ...] = (
    ImageFileError,
    HeaderDataError,
    ImageDataError,
    MGHError,
    MincError,
    EOFError,
    OSError,
    ValueError,
    KeyError,
    OverflowError,
    TypeError,
    zlib.error,
    isal_zlib.error,
)


@dataclass(frozen=True, eq=False)
class Volume:
    values: NDArray[Any]
    grid: Grid

    @property
    def flat(self) -> NDArray[Any]:
        """The values in file order, in which the first axis runs fastest."""
        return self.values.ravel(order="F")

    def image(self) -> nib.Nifti1Image:
        return nib.Nifti1Image(self.values, self.grid.affine, dtype=self.values.dtype)


def read_volume(path: Path) -> Volume:
    """Any 3D image that nibabel knows, with its scaling applied."""
    with _reading(path):
        with path.open("rb") as stream:
            layout = _single(layout_of(path, stream.read(START_BYTES)))
        if layout.offset is None:
            stored = _through_nibabel(path, layout)[..., 0]
        else:
            end = layout.offset + layout.frame_bytes
            # nibabel is slower at inflating, and stops short of the checksum.
            content = _inflate(path.read_bytes(), end) if is_compressed(path) else _first_bytes(path, end)
            stored = np.ndarray(layout.grid.shape, layout.dtype, content, layout.offset, order="F")
    return Volume(layout.scaled(stored), layout.grid)


def read_layout(path: Path) -> Layout:
    """What an image's header says."""
    with _reading(path), path.open("rb") as stream:
        return layout_of(path, stream.read(START_BYTES))


def read_grid(path: Path) -> Grid:
    """The grid of a 3D image, from its header alone."""
    layout = read_layout(path)
    with _reading(path):
        return _single(layout).grid


def stored_frames(path: Path, layout: Layout) -> Iterator[NDArray[Any]]:
    """Each 3D image of a 4D one, flat and unscaled. NIfTI and MGH take the memory of only one."""
    with _reading(path):
        if layout.offset is None:
            whole = _through_nibabel(path, layout)
            yield from (whole[..., frame].ravel(order="F") for frame in range(layout.frames))
            return
        with igzip.open(path) if is_compressed(path) else path.open("rb") as stream:
            stream.seek(layout.offset)
            for _ in range(layout.frames):
                if len(content := stream.read(layout.frame_bytes)) < layout.frame_bytes:
                    raise EOFError("it ends early")
                yield np.frombuffer(content, layout.dtype)
            stream.read(START_BYTES)  # reaching the end verifies the checksum


def as_map(values: NDArray[Any], grid: Grid, template: str) -> BrainMap:
    image = Volume(values, grid).image()
    image.set_sform(grid.affine, code="mni" if template.startswith("MNI") else "aligned")
    image.header.set_xyzt_units("mm")
    return BrainMap(igzip.compress(image.to_bytes(), compresslevel=1, mtime=0), ".nii.gz")


def _single(layout: Layout) -> Layout:
    if layout.frames > 1:
        raise DataError(
            f"is 4D, of shape {(*layout.grid.shape, layout.frames)}, and one 3D image is needed. Select a 3D "
            "map or, if it holds a map of each participant, give it with --stack and --stack-ids"
        )
    return layout


def _through_nibabel(path: Path, layout: Layout) -> NDArray[Any]:
    """The (x, y, z, frames) numbers to which the layout's scaling is still to be applied."""
    proxy = nib.load(path, mmap=False).dataobj  # type: ignore[attr-defined]
    stored = np.asarray(proxy) if (layout.slope, layout.intercept) == (1, 0) else proxy.get_unscaled()
    return stored.reshape((*layout.grid.shape, layout.frames), order="F")


def _first_bytes(path: Path, size: int) -> Any:
    if path.stat().st_size < size:
        raise EOFError("it ends early")
    return np.fromfile(path, np.uint8, size)


def _inflate(content: bytes, size: int) -> Any:
    # libdeflate is the fastest, but takes only one gzip member whose size is known.
    if int.from_bytes(content[-4:], "little") == size:
        try:
            if len(inflated := deflate.gzip_decompress(content, size)) == size:
                return inflated
        except deflate.DeflateError as error:
            raise EOFError("its compressed data are corrupt") from error
    with igzip.open(io.BytesIO(content)) as stream:
        streamed = stream.read(size + MOST_HEADER_BYTES)  # reading to the end verifies the checksum
    if len(streamed) < size:
        raise EOFError("it ends early")
    return streamed


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Turn whatever a bad file raises into an error that names it."""
    try:
        yield
    except (ImportError, TripWireError) as error:  # MINC 2 needs h5py
        raise DataError(f"The format of {path} is not read here ({error}). Convert it to NIfTI.") from error
    except DAMAGE as error:
        raise unreadable(path, error) from error


def unreadable(path: Path, error: Exception) -> Exception:
    if isinstance(error, DataError):
        return DataError(f"{path} {error}.")
    if isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError):
        return MissingInputError(
            f"Cannot open {error.filename or path}. Check the path and, in a container, mount it."
        )
    if isinstance(error, ImageFileError) and not path.name.lower().endswith((*FORMATS, ".hdr")):
        return DataError(f"The format of {path} is not read. Convert it to NIfTI.")
    cause = (str(error) or type(error).__name__).splitlines()[0]
    return DataError(f"{path} is truncated or not a valid image ({cause}). Copy or compute it again.")
