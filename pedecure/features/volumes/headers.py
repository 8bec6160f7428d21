"""What an image's header says: where its voxels lie, and how its values are stored."""

import io
import math
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import isal_zlib
from nibabel.arrayproxy import ArrayProxy
from nibabel.freesurfer.mghformat import MGHHeader
from nibabel.spatialimages import HeaderDataError, SpatialImage
from numpy.typing import NDArray

from pedecure.errors import DataError

MOST_VOXELS = 512**3
MOST_HEADER_BYTES = 2**26
START_BYTES = 4096  # enough of a file to hold its header, compressed or not
_TOLERANCE_MM = 1e-3
# NIfTI's codes for metres and microns. Any other code is taken as millimetres.
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_WIDEST_VOXEL_MM = 100
_MGH_HEADER_BYTES = 284
# The sizes of fsaverage and its coarser meshes.
ICOSAHEDRA = tuple(10 * 4**order + 2 for order in range(3, 8))


@dataclass(frozen=True, eq=False)
class Grid:
    """The voxels of an image, in millimetres. Unless it is ``oriented``, left and right are a guess."""

    shape: tuple[int, ...]
    affine: NDArray[np.float64]
    oriented: bool = True

    def matches(self, other: "Grid") -> bool:
        tolerance = _TOLERANCE_MM * min(1.0, float(np.abs(self.affine[:3, :3]).max()))
        return self.shape == other.shape and np.abs(self.affine - other.affine).max() <= tolerance

    @property
    def voxel_mm3(self) -> float:
        return abs(float(np.linalg.det(self.affine[:3, :3])))

    def __str__(self) -> str:
        sizes = "×".join(f"{size:g}" for size in nib.affines.voxel_sizes(self.affine).round(3))
        origin = ", ".join(f"{value:g}" for value in self.affine[:3, 3].round(3))
        return f"{'×'.join(map(str, self.shape))} voxels of {sizes} mm from ({origin})"


@dataclass(frozen=True)
class Layout:
    """How an image is stored.

    Attributes
    ----------
    grid, frames
        The voxels of one 3D image, and how many such images the file holds.
    dtype, slope, intercept
        The stored type, and the scaling that turns stored numbers into values.
    offset
        Where the values start in the inflated file, or None if only nibabel can find them.
    contradictory
        Whether NIfTI's two matrices, the sform and the qform, disagree about left and right.
    """

    grid: Grid
    frames: int
    dtype: np.dtype[Any]
    slope: float
    intercept: float
    offset: int | None
    contradictory: bool

    @property
    def frame_bytes(self) -> int:
        return math.prod(self.grid.shape) * self.dtype.itemsize

    @property
    def is_one_row(self) -> bool:
        return _is_one_row(self.grid.shape)

    def scaled(self, stored: NDArray[Any]) -> NDArray[Any]:
        """The values that these stored numbers stand for."""
        if (self.slope, self.intercept) == (1, 0):
            return stored.astype(stored.dtype.newbyteorder("="), copy=False)
        precise: Any = np.float32 if stored.itemsize <= 2 and not self.intercept else np.float64
        values = stored.astype(precise) * self.slope + self.intercept
        if self.intercept and stored.dtype.kind in "iu":
            # Zero was stored as the nearest whole number, and both factors were rounded to single
            # precision. Without this step the background would come back as a tiny value.
            rounding = max(abs(self.slope) / 2, abs(self.intercept) * 2**-22)
            values[np.abs(values) < rounding] = 0
        return values


def is_compressed(path: Path) -> bool:
    return path.name.lower().endswith((".gz", ".mgz"))


def layout_of(path: Path, start: bytes) -> Layout:
    """The layout of a file whose first ``START_BYTES`` are ``start``."""
    if is_compressed(path):
        start = isal_zlib.decompressobj(31).decompress(start, nib.Nifti2Header.sizeof_hdr)
    if start[344:348] == b"n+1\0":
        # The time step and the description often differ from file to file, and play no part.
        block = start[:92] + bytes(16) + start[108:148] + bytes(104) + start[252:348]
        return _single_nifti(nib.Nifti1Header, block)
    if start[4:8] == b"n+2\0" and len(start) >= nib.Nifti2Header.sizeof_hdr:
        return _single_nifti(nib.Nifti2Header, start[: nib.Nifti2Header.sizeof_hdr])
    if path.suffix.lower() in (".mgh", ".mgz"):
        return _mgh(start[:_MGH_HEADER_BYTES])
    image: Any = nib.load(path, mmap=False)
    if not isinstance(image, SpatialImage):
        raise DataError("is not a volume. Select a 3D image")
    proxy: Any = image.dataobj
    # Analyze has no orientation, unless SPM has put one in a file beside it.
    is_analyze = isinstance(image, nib.AnalyzeImage) and not isinstance(image, nib.Nifti1Pair)
    beside = image.file_map.get("mat")
    oriented = not is_analyze or (beside is not None and Path(str(beside.filename)).exists())
    if type(proxy) is not ArrayProxy:  # AFNI and MINC scale their values in ways of their own
        return _layout(image.header, image.affine, oriented, (1.0, 0.0), None)
    offset = int(proxy.offset) if Path(proxy.file_like) == path else None
    return _layout(image.header, image.affine, oriented, (proxy.slope, proxy.inter), offset)


@lru_cache(maxsize=64)
def _single_nifti(kind: type[nib.Nifti1Header], block: bytes) -> Layout:
    """A study's files mostly share one header, which is therefore parsed once."""
    header = kind(block, check=False)
    # The standard says that a smaller offset means the end of the header.
    header["vox_offset"] = np.maximum(header["vox_offset"], header.single_vox_offset)
    if not header["vox_offset"] <= MOST_HEADER_BYTES or not 0 < header["dim"][0] < 8:
        raise HeaderDataError("its header is not valid")
    header.check_fix()
    proxy = ArrayProxy(io.BytesIO(), header)
    return _layout(header, header.get_best_affine(), True, (proxy.slope, proxy.inter), int(proxy.offset))


@lru_cache(maxsize=64)
def _mgh(block: bytes) -> Layout:
    if len(block) < _MGH_HEADER_BYTES:
        raise EOFError("it ends early")
    header = MGHHeader(block)
    return _layout(header, header.get_affine(), True, (1.0, 0.0), _MGH_HEADER_BYTES)


def _is_one_row(shape: tuple[int, ...]) -> bool:
    """FreeSurfer keeps a surface map as a single row of voxels, or folds it to fit NIfTI's limits."""
    length, width, folds = shape[:3]
    return width == 1 and ((folds == 1 and length > 1) or length * folds in ICOSAHEDRA)


def _layout(
    header: Any, affine: Any, oriented: bool, scaling: tuple[float, float], offset: int | None
) -> Layout:
    shape, dtype = tuple(int(size) for size in header.get_data_shape()), header.get_data_dtype()
    if len(shape) < 3 or min(shape) < 1:
        raise DataError(f"has shape {shape}, and a 3D image is needed. Select a 3D map")
    if math.prod(shape[:3]) > MOST_VOXELS:
        raise DataError(
            f"has {math.prod(shape[:3]):,} voxels; the limit is {MOST_VOXELS:,}. Use a coarser grid"
        )
    if dtype.kind not in "fiu":
        raise DataError(f"holds values of type {dtype}, not real numbers. Select a scalar map")
    if not np.isfinite(affine).all() or not np.linalg.det(affine):
        if not _is_one_row(shape):
            raise DataError("has no usable voxel-to-world matrix. Repair its header")
        affine = np.eye(4)  # vertices need none
    affine, contradictory = np.array(affine, dtype=np.float64), False
    if isinstance(header, nib.Nifti1Header):
        oriented = bool(header["sform_code"] or header["qform_code"])
        contradictory = _mirror_each_other(header)
        affine[:3] *= _millimetres_per_unit(header, affine)
    slope, intercept = map(float, scaling)
    grid = Grid(shape[:3], affine, oriented)
    return Layout(grid, math.prod(shape[3:]), dtype, slope, intercept, offset, contradictory)


def _mirror_each_other(header: nib.Nifti1Header) -> bool:
    if header["sform_code"] and header["qform_code"]:
        with suppress(ValueError, HeaderDataError):  # a qform that is no rotation says nothing
            sform, qform = header.get_sform()[:3, :3], header.get_qform()[:3, :3]
            opposite_hands = np.linalg.det(sform) * np.linalg.det(qform) < 0
            return bool(opposite_hands or sform[0] @ qform[0] < -0.5 * (sform[0] @ sform[0]))
    return False


def _millimetres_per_unit(header: nib.Nifti1Header, affine: NDArray[np.float64]) -> float:
    factor = _MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
    # Voxels a metre wide are millimetres under a wrong code.
    return factor if factor < 1 or factor * np.abs(affine[:3, :3]).max() < _WIDEST_VOXEL_MM else 1.0
