"""Reading and writing 3D images."""

import io
import math
import zlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import deflate
import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib
from nibabel.filebasedimages import ImageFileError
from nibabel.freesurfer.mghformat import MGHError
from nibabel.spatialimages import HeaderDataError
from numpy.typing import NDArray

from pedecure.errors import DataError, MissingInputError
from pedecure.features.space import BrainMap

MOST_VOXELS = 512**3
_MOST_HEADER_BYTES = 2**26
_NIFTI1_HEADER_BYTES = 348
_TOLERANCE_MM = 1e-3
DAMAGE: tuple[Any, ...] = (
    ImageFileError,
    HeaderDataError,
    MGHError,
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
class Grid:
    shape: tuple[int, ...]
    affine: NDArray[np.float64]

    def matches(self, other: "Grid") -> bool:
        return self.shape == other.shape and np.abs(self.affine - other.affine).max() <= _TOLERANCE_MM

    @property
    def voxel_mm3(self) -> float:
        return abs(float(np.linalg.det(self.affine[:3, :3])))

    def __str__(self) -> str:
        sizes = "×".join(f"{size:g}" for size in nib.affines.voxel_sizes(self.affine).round(3))
        origin = ", ".join(f"{value:g}" for value in self.affine[:3, 3].round(3))
        return f"{'×'.join(map(str, self.shape))} voxels of {sizes} mm from ({origin})"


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


@dataclass(frozen=True)
class _Layout:
    grid: Grid
    dtype: np.dtype[Any]
    offset: int
    slope: float
    intercept: float

    @property
    def end(self) -> int:
        return self.offset + math.prod(self.grid.shape) * self.dtype.itemsize


def read_volume(path: Path) -> Volume:
    """Any 3D image that nibabel knows, with its scaling applied."""
    try:
        stored, layout = _stored(path)
    except DAMAGE as error:
        raise unreadable(path, error) from error
    if (layout.slope, layout.intercept) == (1, 0):
        return Volume(stored.astype(stored.dtype.newbyteorder("="), copy=False), layout.grid)
    precise: Any = np.float32 if stored.itemsize <= 2 and not layout.intercept else np.float64
    return Volume(stored.astype(precise) * layout.slope + layout.intercept, layout.grid)


def read_grid(path: Path) -> Grid:
    """The grid of an image, from its header alone."""
    try:
        image: Any = nib.load(path)
        return _layout(image.header, image.affine, image.dataobj).grid
    except DAMAGE as error:
        raise unreadable(path, error) from error


def as_map(values: NDArray[Any], grid: Grid, template: str) -> BrainMap:
    image = Volume(values, grid).image()
    image.set_sform(grid.affine, code="mni" if template.startswith("MNI") else "aligned")
    image.header.set_xyzt_units("mm")
    return BrainMap(igzip.compress(image.to_bytes(), compresslevel=1, mtime=0), ".nii.gz")


def _stored(path: Path) -> tuple[NDArray[Any], _Layout]:
    """Compressed data are inflated here, as nibabel is slower and stops short of the checksum."""
    content = path.read_bytes() if path.name.lower().endswith((".gz", ".mgz")) else b""
    start = isal_zlib.decompressobj(31).decompress(content[:4096], _NIFTI1_HEADER_BYTES)
    if start.endswith(b"n+1\0") and len(start) == _NIFTI1_HEADER_BYTES:
        layout = _nifti1_layout(start)
    else:
        image: Any = nib.load(path, mmap=False)
        layout = _layout(image.header, image.affine, image.dataobj)
        if not content:
            return image.dataobj.get_unscaled().reshape(layout.grid.shape, order="F"), layout
    inflated = _inflate(content, layout.end)
    return np.ndarray(layout.grid.shape, layout.dtype, inflated, layout.offset, order="F"), layout


@lru_cache(maxsize=64)
def _nifti1_layout(block: bytes) -> _Layout:
    header = nib.Nifti1Header(block)
    if not 352 <= header["vox_offset"] <= _MOST_HEADER_BYTES or not 0 < header["dim"][0] < 8:
        raise HeaderDataError("its header is not valid")
    return _layout(header, header.get_best_affine(), nib.arrayproxy.ArrayProxy(io.BytesIO(), header))


def _layout(header: Any, affine: Any, proxy: Any) -> _Layout:
    shape = tuple(int(size) for size in header.get_data_shape())
    if len(shape) < 3 or math.prod(shape[3:]) != 1 or min(shape) < 1:
        raise DataError(
            f"is {len(shape)}D, of shape {shape}, and one 3D image per participant is needed. Select a 3D map"
        )
    if math.prod(shape) > MOST_VOXELS:
        raise DataError(f"has {math.prod(shape):,} voxels; the limit is {MOST_VOXELS:,}. Use a coarser grid")
    if proxy.dtype.kind not in "fiu":
        raise DataError(f"holds values of type {proxy.dtype}, not real numbers. Select a scalar map")
    if not np.isfinite(affine).all() or not np.linalg.det(affine):
        raise DataError("has no usable voxel-to-world matrix. Repair its header")
    grid = Grid(shape[:3], np.asarray(affine, dtype=np.float64))
    return _Layout(grid, proxy.dtype, int(proxy.offset), float(proxy.slope), float(proxy.inter))


def _inflate(content: bytes, size: int) -> bytes | bytearray:
    # libdeflate is the fastest, but takes only one gzip member whose size is known.
    if int.from_bytes(content[-4:], "little") == size:
        try:
            if len(inflated := deflate.gzip_decompress(content, size)) == size:
                return inflated
        except deflate.DeflateError as error:
            raise EOFError("its compressed data are corrupt") from error
    with igzip.open(io.BytesIO(content)) as stream:
        streamed = stream.read(size + _MOST_HEADER_BYTES)  # reading to the end verifies the checksum
    if len(streamed) < size:
        raise EOFError("it ends early")
    return streamed


def unreadable(path: Path, error: Exception) -> Exception:
    if isinstance(error, DataError):
        return DataError(f"{path} {error}.")
    if isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError):
        return MissingInputError(
            f"Cannot open {error.filename or path}. Check the path and, in a container, mount it."
        )
    cause = (str(error) or type(error).__name__).splitlines()[0]
    return DataError(f"{path} is truncated or not a valid image ({cause}). Copy or compute it again.")
