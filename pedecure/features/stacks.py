"""Stacks: one file that holds a map of each participant, as FSL's TBSS and FreeSurfer's mris_preproc write.

A compressed file can only be read from start to end, whereas the maps are needed more than once and in the
order of their ids. So a stack is unpacked into a scratch folder, a map at a time, and then read as usual.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip
from numpy.typing import NDArray

from pedecure.errors import OutputError
from pedecure.features.surfaces.cifti import cifti_bytes, cifti_maps, count_cifti_maps
from pedecure.features.surfaces.freesurfer import is_overlay, named_hemisphere, overlay_bytes
from pedecure.features.surfaces.reader import is_cifti, reading
from pedecure.features.volumes.files import read_layout, stored_frames
from pedecure.features.volumes.headers import Layout
from pedecure.progress import tracked
from pedecure.resources import in_threads

_GLANCE = 101  # a look at voxels this far apart shows how much of an image is background
_SPARSE_SHARE = 0.1


def count_maps(stack: Path) -> int:
    if not is_cifti(stack):
        return read_layout(stack).frames
    with reading(stack):
        return count_cifti_maps(stack)


def unpack(stack: Path, wanted: Mapping[int, str], folder: Path) -> dict[int, Path]:
    """Write a file for each wanted map.

    Parameters
    ----------
    stack : Path
        A 4D image, a FreeSurfer overlay with many frames, or a CIFTI file with many maps.
    wanted : mapping
        By position in the stack, whose map it is. That goes into the file's name, for messages to show.
    folder : Path
        Where to write.
    """
    layout = None if is_cifti(stack) else read_layout(stack)
    prefix = f"{named_hemisphere(stack).lower()}h." if is_overlay(stack) else ""

    def write(numbered: tuple[int, Any]) -> tuple[int, Path]:
        position, frame = numbered
        if not layout:
            content, extension = cifti_bytes(*frame), ".dscalar.nii"
        elif prefix:
            content, extension = overlay_bytes(layout.scaled(frame)), ".mgh"
        else:
            content, extension = _as_image(frame, layout)
        path = (
            folder
            / f"{prefix}{wanted[position]}_map-{position + 1}_of_{stack.name.replace('.', '-')}{extension}"
        )
        try:
            path.write_bytes(content)
        except OSError as error:
            raise OutputError(
                f"Cannot unpack {stack} into {folder} ({error.strerror}). Give a --work-dir with more room."
            ) from error
        return position, path

    frames = stored_frames(stack, layout) if layout else _cifti_frames(stack)
    chosen = (numbered for numbered in enumerate(frames) if numbered[0] in wanted)
    return dict(tracked(in_threads(write, chosen), len(wanted), "Unpacking"))


def _cifti_frames(stack: Path) -> Iterator[Any]:
    with reading(stack):
        yield from cifti_maps(stack)


def _as_image(stored: NDArray[Any], layout: Layout) -> tuple[bytes, str]:
    """The content and extension of a file with this one frame."""
    values = layout.scaled(stored)
    # NIfTI-2 keeps the matrix in double precision.
    header = nib.Nifti2Header()
    header.set_data_shape(layout.grid.shape)
    header.set_data_dtype(values.dtype)
    header.set_zooms(nib.affines.voxel_sizes(layout.grid.affine))
    header.set_sform(layout.grid.affine, code="aligned" if layout.grid.oriented else "unknown")
    header.set_data_offset(header.single_vox_offset)
    content = b"".join([header.binaryblock.ljust(header.single_vox_offset, b"\0"), values.data])
    # A skeleton shrinks twentyfold at little cost. Compressing a whole brain would take longer than the rest.
    if np.mean(np.abs(values[::_GLANCE]) > 0) < _SPARSE_SHARE:
        return igzip.compress(content, compresslevel=1, mtime=0), ".nii.gz"
    return content, ".nii"
