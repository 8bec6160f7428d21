"""FreeSurfer's surface files: overlays (a value per vertex), annotations (atlases) and labels (masks)."""

import math
import re
import warnings
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel import freesurfer
from numpy.typing import NDArray

from pedecure.errors import DataError
from pedecure.features.volumes.files import read_layout
from pedecure.features.volumes.headers import ICOSAHEDRA
from pedecure.scan import FORMATS, UNKNOWN_SPACE, hemisphere_of

_TEMPLATE = re.compile(r"(?<![A-Za-z0-9])fsaverage([3-7]|_sym)?(?![A-Za-z0-9])")
# Annotations list what is no region among their regions.
_BACKGROUND = re.compile(r"unknown|corpuscallosum|.*medial.?wall|\?+", re.IGNORECASE)


def is_overlay(path: Path) -> bool:
    """Whether a file in a volume format holds a hemisphere's vertices, which only its header shows."""
    endings = tuple(ending for ending, kind in FORMATS.items() if kind == "volume")
    name = path.name.lower()
    is_cifti = name.endswith((".dscalar.nii", ".dlabel.nii"))
    if is_cifti or not name.endswith(endings) or not (layout := read_layout(path)).is_one_row:
        return False
    # Other vectors are saved as NIfTI too, so there the name or the length must speak of a hemisphere.
    is_mgh = path.suffix.lower() in (".mgh", ".mgz")
    return is_mgh or bool(hemisphere_of(path.name)) or math.prod(layout.grid.shape) in ICOSAHEDRA


def named_hemisphere(path: Path) -> str:
    """These formats do not record the hemisphere, so the name must."""
    if not (hemisphere := hemisphere_of(path.name)):
        raise DataError(f"{path} does not say which hemisphere it is. Start its name with lh. or rh.")
    return hemisphere


def named_template(path: Path) -> str:
    """The mesh in a name such as ``lh.thickness.fwhm10.fsaverage.mgh``."""
    found = _TEMPLATE.search(path.name)
    return found[0].replace("_sym", "Sym") if found else UNKNOWN_SPACE


def overlay_bytes(values: NDArray[Any]) -> bytes:
    return nib.MGHImage(values.astype(np.float32).reshape(-1, 1, 1), np.eye(4)).to_bytes()


def read_annotation(path: Path) -> tuple[NDArray[np.intp], dict[int, str]]:
    """Each vertex's region, numbered from 1 with 0 for none, and the name of each number."""
    try:
        with np.errstate(over="raise"):
            colours, table, names = freesurfer.read_annot(path, orig_ids=True)
    except Exception as error:  # nibabel raises this very class
        raise ValueError(str(error)) from error
    # A vertex holds its region's colour. nibabel would give one with an unlisted colour to another region.
    labels, regions = np.zeros(len(colours), dtype=np.intp), {}
    for number, (colour, name) in enumerate(zip(table[:, 4], names, strict=False), start=1):
        if colour and not _BACKGROUND.fullmatch(name := name.decode(errors="replace")):
            labels[(colours == colour) & (labels == 0)] = number
            regions[number] = name
    return labels, regions


def read_label(path: Path, n_vertices: int) -> NDArray[np.bool_]:
    """Which vertices of a mesh a label file, such as ``lh.cortex.label``, lists."""
    try:
        with warnings.catch_warnings(action="ignore"):  # an empty label is refused later
            listed = freesurfer.read_label(path)
    except (OSError, ValueError) as error:
        raise DataError(f"{path} is not a FreeSurfer label ({error}). Copy it again.") from error
    if ((listed < 0) | (listed >= n_vertices)).any():
        raise DataError(
            f"{path} lists vertices that a mesh of {n_vertices:,} lacks. Use the label of the maps' own mesh."
        )
    return np.isin(np.arange(n_vertices), listed)
