"""The model file: a NumPy archive of plain arrays and one JSON text. docs/model-file.md has the format."""

import io
import json
import os
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pedecure.decomposition.arrays import Floats
from pedecure.decomposition.matrix import MemoryMatrix
from pedecure.decomposition.model import Projection
from pedecure.errors import DataError, MissingInputError, PedecureError, some
from pedecure.features.freesurfer import is_thickness, thickness_failures
from pedecure.features.kinds import restore_space
from pedecure.features.space import FeatureSpace, SpaceState
from pedecure.outputs.formats import as_json

FORMAT, FORMAT_VERSION = "pedecure-model", 1
MOST_BYTES = 2**31
_SPACE_PREFIX = "space."
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, OSError, MemoryError, OverflowError, RuntimeError,
    ValueError, TypeError, LookupError, AttributeError,
)  # fmt: skip


@dataclass(frozen=True)
class Model:
    """A saved decomposition with its feature space. ``description`` is the content of its JSON sidecar."""

    projection: Projection
    space: FeatureSpace
    description: Mapping[str, Any]

    @property
    def components_(self) -> Floats:
        return self.projection.components

    @property
    def mean_(self) -> Floats:
        return self.projection.mean

    @property
    def scale_(self) -> Floats:
        return self.projection.scale

    def transform(self, X: Any) -> Floats:
        """Scores (n_samples, n_components) of new participants, with the training mean and scale.

        ``X`` is a data frame whose columns are matched by name, an array in the model's feature order, or a
        list with each participant's file (or tuple of files, such as two hemispheres).
        """
        X = X.to_frame().T if isinstance(X, pd.Series) else X
        if isinstance(X, pd.DataFrame) and self.space.names:
            if absent := [name for name in self.space.names if name not in X.columns]:
                raise DataError(f"The model needs the columns {some(absent)}, which X lacks.")
            X = X[list(self.space.names)]
            regions = list(filter(is_thickness, X.columns))
            if failed := thickness_failures(X[regions].to_numpy(float, na_value=np.nan), regions):
                raise DataError(
                    f"FreeSurfer failed in {some(X.index[list(failed)])}: a thickness is 0. "
                    "Leave those rows out."
                )
        elif _is_path(X) or (isinstance(X, Sequence) and len(X) and _is_path(np.ravel(X[0])[0])):
            X = [self._row(files) for files in ([X] if _is_path(X) else X)]
        values = np.atleast_2d(X)
        if values.shape[1:] != self.mean_.shape:
            raise DataError(
                f"X has shape {values.shape}, but the model has {len(self.mean_)} {self.space.unit}. "
                "Give a row of those, or the paths of files, for each participant."
            )
        return self.projection.scores(
            MemoryMatrix(values.astype(float) if values.dtype.kind == "O" else values)
        )

    def _row(self, files: Any) -> Floats:
        paths = [Path(file) for file in np.ravel(files)]
        reading = self.space.read(paths)
        if reading.failure:
            raise DataError(f"{paths[0]} cannot be scored: {reading.failure}. Leave that participant out.")
        return reading.values


def describe_model(space: FeatureSpace, fit: Mapping[str, Any]) -> dict[str, Any]:
    space_description = {"Kind": space.kind, "Count": space.n_features, "State": space.state().meta}
    # A model is made to be shared, and a filter may name participants.
    settings = {name: value for name, value in fit["Settings"].items() if name != "where"}
    versioned = {"Format": FORMAT, "FormatVersion": FORMAT_VERSION}
    return {**versioned, **fit, "Settings": settings, "FeatureSpace": space_description}


def model_name(analysis: str) -> str:
    return f"desc-{analysis}_model.npz"


def model_bytes(model: Model) -> bytes:
    arrays = {"mean": model.mean_, "scale": model.scale_, "components": model.components_}
    arrays["description"] = np.frombuffer(as_json(model.description), np.uint8)
    arrays |= {_SPACE_PREFIX + name: array for name, array in model.space.state().arrays.items()}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays.items():
            np.save(member := io.BytesIO(), array, allow_pickle=False)
            # Weights barely shrink, and a fixed date keeps the file the same from run to run.
            compression = zipfile.ZIP_STORED if name in ("mean", "components") else zipfile.ZIP_DEFLATED
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), member.getbuffer(), compression, compresslevel=1)
    return buffer.getvalue()


def load_model(path: str | os.PathLike[str], *, resample: bool = False) -> Model:
    """Open a ``desc-NAME_model.npz``. Nothing in the file is executed.

    ``resample`` lets the model read images on another grid than it was trained on.
    """
    path = Path(path)
    path = path.with_suffix(".npz") if path.suffix == ".json" else path
    if not path.is_file() or not os.access(path, os.R_OK):
        raise MissingInputError(
            f"Cannot open the model {path}. Give a desc-NAME_model.npz; in a container, mount it."
        )
    try:
        return _model(_arrays(path), path, resample)
    except PedecureError:
        raise
    except _DAMAGE as error:
        raise DataError(
            f"{path} is damaged or not a pedecure model ({error}). Copy it again from its source."
        ) from error


def _arrays(path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        if (size := sum(member.file_size for member in archive.infolist())) > MOST_BYTES:
            raise DataError(
                f"{path} holds {size / 2**20:,.0f} MB; the limit for a model is {MOST_BYTES // 2**20:,} MB."
            )
        # Reading a member whole verifies its checksum.
        members = {name.removesuffix(".npy"): io.BytesIO(archive.read(name)) for name in archive.namelist()}
    return {name: np.lib.format.read_array(member, allow_pickle=False) for name, member in members.items()}


def _model(arrays: Mapping[str, Any], path: Path, resample: bool) -> Model:
    description = json.loads(arrays["description"].tobytes())
    if description["Format"] != FORMAT:
        raise ValueError("its format is another")
    if description["FormatVersion"] > FORMAT_VERSION:
        raise DataError(
            f"{path} has format version {description['FormatVersion']}, newer than this program's "
            f"{FORMAT_VERSION}. Upgrade pedecure."
        )
    space_arrays = {
        name.removeprefix(_SPACE_PREFIX): array
        for name, array in arrays.items()
        if name.startswith(_SPACE_PREFIX)
    }
    stored = description["FeatureSpace"]
    space = restore_space(stored["Kind"], SpaceState(stored["State"], space_arrays), resample=resample)
    mean, scale, components = (
        arrays[name].astype(np.float64, casting="safe") for name in ("mean", "scale", "components")
    )
    count, kinds = space.n_features, dict(description["ComponentKinds"])
    if (mean.shape, scale.shape, components.shape) != (
        (count,),
        (count,),
        (len(kinds), count),
    ) or not components.size:
        raise ValueError("its arrays do not fit its feature space")
    if space.names and len(space.names) != count:
        raise ValueError("its names do not fit its features")
    if not all(np.isfinite(array).all() for array in (mean, scale, components)) or scale.min() <= 0:
        raise ValueError("its weights are not finite")
    needed: dict[str, Any] = {"Method": str, "Standardized": bool, "Settings": dict, "Selection": dict | None}
    if not all(isinstance(description[key], kind) for key, kind in needed.items()):
        raise ValueError("its description is not valid")
    return Model(Projection(mean, scale, components), space, description)


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)
