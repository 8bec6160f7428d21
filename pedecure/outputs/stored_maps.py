"""Values per voxel or vertex, read back from an analysis's maps in the model's order of features."""

import gzip
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pedecure.outputs.model_file import load_model, model_name

_VECTOR = re.compile(r"_comp-(?P<column>\w+?)_desc-[^_]+_(?P<table>loadings|pattern|stability)\.(?!json)")
_STATISTIC = re.compile(
    r"(?:_contrast-(?P<contrast>[^_]+))?_stat-(?P<stat>[^_]+)_desc-[^_]+_statmap\.(?!json)"
)
# Maps hold p-values as −log10.
_P_VALUES = {"logp": "p", "logpfdr": "p_fdr", "logpfwe": "p_fwe", "logptfce": "p_tfce"}


def stored_vectors(files: Mapping[str, Path], name: str) -> dict[str, pd.DataFrame]:
    """Tables with a row for each feature, by suffix. ``files`` are the analysis's, by their names."""
    if model_name(name) not in files:
        return {}
    groups: dict[tuple[str, str], list[Path]] = defaultdict(list)
    for file, path in files.items():
        if found := _VECTOR.search(file):
            groups[found["table"], found["column"]].append(path)
        elif (found := _STATISTIC.search(file)) and found["stat"] != "surviving":
            groups["effects", "_".join(filter(None, (found["stat"], found["contrast"])))].append(path)

    # Painting each feature's number shows where it lies in any map of this space.
    space = load_model(files[model_name(name)]).space
    numbered = space.maps(np.arange(1.0, space.n_features + 1))
    numbers = np.concatenate([_values(one.content, one.extension) for one in numbered])
    places = np.flatnonzero(numbers > 0)
    places = places[np.argsort(numbers[places])]

    tables: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for (table, column), paths in groups.items():
        # Hemispheres are separate files, left before right.
        parts = zip(sorted(paths), numbered, strict=True)
        values = np.concatenate([_values(path.read_bytes(), one.extension) for path, one in parts])[places]
        tables[table][_P_VALUES.get(column, column)] = 10.0**-values if column in _P_VALUES else values
    return {table: pd.DataFrame(columns) for table, columns in tables.items()}


def _values(content: bytes, extension: str) -> np.ndarray:
    """Every value of a map, in the file's own order."""
    import nibabel as nib

    content = gzip.decompress(content) if extension.endswith(".gz") else content
    if extension.endswith(".gii"):
        return np.ravel(nib.GiftiImage.from_bytes(content).agg_data()).astype(float)
    kinds: dict[str, Any] = {".dscalar.nii": nib.Cifti2Image, ".mgh": nib.MGHImage}
    return np.asarray(kinds.get(extension, nib.Nifti1Image).from_bytes(content).dataobj, dtype=float).ravel()
