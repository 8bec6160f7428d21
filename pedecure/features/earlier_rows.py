"""Which of the rows that version 0.1.0 stored hold what reading their files would give today."""

from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from pedecure.features.screening.lesions import holds_lesions
from pedecure.features.space import FeatureSpace
from pedecure.features.volumes.files import DAMAGE
from pedecure.features.volumes.reader import VolumeReader
from pedecure.scan import Scan
from pedecure.storage.reading import Reading

# Keys of a space's state that row format 1 did not have.
LATER_KEYS = ("keeps_zeros", "oriented")
_FIRST_VOXEL = 352


def is_still_right(space: FeatureSpace, scan: Scan, reading: Reading) -> bool:
    """Whether none of the rules that have changed since row format 1 touches this scan."""
    reader: Any = getattr(space, "reader", None)
    if holds_lesions(space) and reader.keeps_zeros:
        # Only plain voxels or vertices show that a mask was stored as 0 and 1, or was empty.
        values = reading.values
        is_plain = not space.names and values.max() == 1 and np.isin(values, (0, 1)).all()
        if not is_plain and reading.derived.get("image_volume") != 0:
            return False
    if not isinstance(reader, VolumeReader):
        return True
    return all(_is_read_as_before(files[0], reader) for files in scan.acquisitions)


def _is_read_as_before(path: Path, reader: VolumeReader) -> bool:
    try:
        image: Any = nib.load(path)
    except DAMAGE:
        return False
    starts_early = path.name.endswith((".nii", ".nii.gz")) and image.dataobj.offset < _FIRST_VOXEL
    on_grid = image.shape[:3] == reader.grid.shape and np.allclose(
        image.affine, reader.grid.affine, atol=1e-3
    )
    return not starts_early and not getattr(image.dataobj, "inter", 0) and (on_grid or not reader.resample)
