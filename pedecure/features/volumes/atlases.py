"""Which kind of regions a volume atlas defines: labels, probabilistic maps or spheres."""

import numpy as np

from pedecure.errors import UsageError
from pedecure.features.atlas_labels import label_table_beside, region_names
from pedecure.features.space import Definition
from pedecure.features.volumes.files import read_layout
from pedecure.features.volumes.overlays import load_mask, read_atlas
from pedecure.features.volumes.reader import VolumeReader
from pedecure.features.volumes.regions import regions_on
from pedecure.features.volumes.soft_maps import load_maps
from pedecure.features.volumes.spheres import load_spheres
from pedecure.scan import FORMATS
from pedecure.settings import Settings

_TABLES = tuple(ending for ending, kind in FORMATS.items() if kind == "table")


def define_regions(reader: VolumeReader, settings: Settings) -> Definition:
    """The regions of ``--atlas`` on the reader's grid, within any ``--mask``."""
    path = settings.atlas
    assert path
    mask = load_mask(settings.mask, reader, settings.allow_space_mismatch) if settings.mask else None
    is_table = path.name.lower().endswith(_TABLES)
    if is_table or read_layout(path).frames > 1:
        if settings.region_summary != "mean":
            raise UsageError(f"--region-summary needs an atlas of labels, which {path} is not. Leave it out.")
        return (load_spheres if is_table else load_maps)(path, reader, mask, settings)
    atlas = read_atlas(path, reader, settings.allow_space_mismatch)
    ids = np.unique(atlas.values[atlas.values != 0]).tolist()
    names = region_names(ids, settings.atlas_labels or label_table_beside(path))
    return regions_on(reader, atlas, names, mask, settings.region_summary, f"atlas {path}")
