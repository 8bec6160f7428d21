"""The model file: a NumPy archive of plain arrays and one JSON text. docs/model-file.md has the format."""

import io
import json
import logging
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
from pedecure.decomposition.curves import Effect
from pedecure.decomposition.matrix import MemoryMatrix
from pedecure.decomposition.model import Adjustment, Projection
from pedecure.decomposition.terms import as_terms
from pedecure.errors import DataError, MissingInputError, PedecureError, some
from pedecure.evaluation.calibration import Calibration
from pedecure.features.freesurfer import is_thickness, thickness_failures
from pedecure.features.kinds import restore_space
from pedecure.features.matching import model_columns
from pedecure.features.screening.baseline import Baseline
from pedecure.features.space import FeatureSpace, SpaceState
from pedecure.features.volumes.maskers import masker_of
from pedecure.outputs.formats import as_json
from pedecure.outputs.model_summaries import stored_calibrations, stored_summaries

log = logging.getLogger(__name__)

FORMAT, FORMAT_VERSION = "pedecure-model", 2
MOST_BYTES = 2**31
_SPACE_PREFIX, _SCREENING_PREFIX = "space.", "screening."
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, OSError, MemoryError, OverflowError, RuntimeError,
    ValueError, TypeError, LookupError, AttributeError,
)  # fmt: skip


@dataclass(frozen=True)
class Model:
    """A saved decomposition with its feature space. ``description`` is the content of its JSON sidecar.

    ``adjustment`` gives the adjusted scores. A model of format 1, or of another method, has none.
    ``baseline`` is what new participants are screened by. A model of format 1 has none.
    """

    projection: Projection
    space: FeatureSpace
    description: Mapping[str, Any]
    adjustment: Adjustment | None = None
    baseline: Baseline | None = None

    @property
    def components_(self) -> Floats:
        return self.projection.components

    @property
    def mean_(self) -> Floats:
        return self.projection.mean

    @property
    def scale_(self) -> Floats:
        return self.projection.scale

    @property
    def masker(self) -> Any:
        """A fitted nilearn masker that extracts a volume model's features from images."""
        return masker_of(self.space)

    @property
    def calibrations(self) -> dict[str, Calibration]:
        """What turns each score into a prediction, if the model has one outcome column."""
        return stored_calibrations(self.description)

    def transform(self, X: Any) -> Floats:
        """Scores (n_samples, n_components) of new participants, with the training mean and scale.

        ``X`` is a data frame whose columns are matched by name, an array in the model's feature order, or a
        list with each participant's file (or tuple of files, such as two hemispheres).
        """
        return self.projection.scores(self._matrix(X))

    def adjusted_scores(self, X: Any, nuisance: Any = None) -> Floats:
        """Scores (n_samples, n_outcome_columns) with the effect of the nuisance values taken away.

        ``X`` is as in ``transform``. ``nuisance`` is a data frame or dict that has each term of training
        under its name, such as ``age`` or ``log(volume)``. A level that is new gets the training average.
        """
        if not self.adjustment:
            raise DataError("This model has no adjusted scores. Train it again with --method pedecure.")
        wanted = [effect.name for effect in self.adjustment.effects]
        given = {} if nuisance is None else nuisance
        terms = as_terms({name: given[name] for name in wanted if name in given}, "nuisance")
        scores = self.adjustment.adjusted(self.adjustment.projection.scores(self._matrix(X)), terms)
        for sentence in self.adjustment.unseen(terms):
            log.warning("%s", sentence)
        return scores

    def predict(self, X: Any, nuisance: Any = None) -> Floats:
        """The outcome's predicted value (n_samples,) or, if it has two levels, the second one's probability.

        It comes from PC1 or, if ``nuisance`` is given as in ``adjusted_scores``, from the adjusted score.
        """
        if not (line := self.calibrations.get("PC1" if nuisance is None else "ADJ1")):
            raise DataError(
                "This model makes no such prediction. That needs one number or two groups as the outcome, "
                "--method pedecure, and a model of format 2."
            )
        scores = self.transform(X) if nuisance is None else self.adjusted_scores(X, nuisance)
        return line.predict(scores[:, 0])

    def _matrix(self, X: Any) -> MemoryMatrix:
        X = X.to_frame().T if isinstance(X, pd.Series) else X
        if isinstance(X, pd.DataFrame) and self.space.names:
            columns = model_columns(self.space, [str(name) for name in X.columns], "X")
            X = X.rename(columns=str)[columns].set_axis(list(self.space.names), axis=1)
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
        return MemoryMatrix(values.astype(float) if values.dtype.kind == "O" else values)

    def _row(self, files: Any) -> Floats:
        paths = [Path(file) for file in np.ravel(files)]
        reading = self.space.read(paths)
        if reading.failure:
            raise DataError(f"{paths[0]} cannot be scored: {reading.failure}. Leave that participant out.")
        return self.baseline.filled(reading.values, self.mean_, paths[0]) if self.baseline else reading.values


def describe_model(
    space: FeatureSpace, fit: Mapping[str, Any], adjustment: Adjustment | None
) -> dict[str, Any]:
    space_description = {"Kind": space.kind, "Count": space.n_features, "State": space.state().meta}
    # A model is made to be shared, and a filter may name participants.
    settings = {name: value for name, value in fit["Settings"].items() if name != "where"}
    versioned = {"Format": FORMAT, "FormatVersion": FORMAT_VERSION}
    effects = adjustment and [
        {
            "Name": one.name,
            "Levels": one.levels,
            "Knots": one.knots,
            "Slopes": one.slopes,
            "Mean": one.mean,
            "Bounds": one.bounds,
            "IngredientLevels": one.ingredient_levels,
        }
        for one in adjustment.effects
    ]
    return {**versioned, **fit, "Settings": settings, "FeatureSpace": space_description, "Nuisance": effects}


def model_name(analysis: str) -> str:
    return f"desc-{analysis}_model.npz"


def model_bytes(model: Model) -> bytes:
    arrays = {"mean": model.mean_, "scale": model.scale_, "components": model.components_}
    if model.adjustment:
        arrays["adjusted_components"] = model.adjustment.projection.components
    arrays["description"] = np.frombuffer(as_json(model.description), np.uint8)
    arrays |= {_SPACE_PREFIX + name: array for name, array in model.space.state().arrays.items()}
    if model.baseline:
        arrays |= {_SCREENING_PREFIX + name: array for name, array in model.baseline.arrays().items()}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays.items():
            np.save(member := io.BytesIO(), array, allow_pickle=False)
            # Weights barely shrink, and a fixed date keeps the file the same from run to run.
            compression = (
                zipfile.ZIP_STORED if name.endswith(("mean", "components")) else zipfile.ZIP_DEFLATED
            )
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
    space_arrays, screening = (_named(prefix, arrays) for prefix in (_SPACE_PREFIX, _SCREENING_PREFIX))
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
    for read in (stored_calibrations, stored_summaries):
        read(description)  # so that damage shows now
    projection = Projection(mean, scale, components)
    baseline = Baseline.from_arrays(screening, count) if screening else None
    return Model(projection, space, description, _adjustment(arrays, description, projection), baseline)


def _named(prefix: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _adjustment(
    arrays: Mapping[str, Any], description: Mapping[str, Any], plain: Projection
) -> Adjustment | None:
    if description.get("Nuisance") is None:
        return None
    weights = arrays["adjusted_components"].astype(np.float64, casting="safe")
    effects = []
    for stored in description["Nuisance"]:
        slopes, mean = (np.array(stored[key], dtype=np.float64) for key in ("Slopes", "Mean"))
        knots = None if stored["Knots"] is None else np.array(stored["Knots"], dtype=np.float64)
        width = len(stored["Levels"]) or (len(slopes) if knots is None else len(knots) - 1)
        fits = (slopes.shape, mean.shape) == ((width, len(weights)), (len(weights),))
        if (
            not fits
            or not np.isfinite(slopes + mean).all()
            or not (knots is None or np.diff(knots).min() > 0)
        ):
            raise ValueError("its nuisance effects are not valid")
        levels, (low, high) = tuple(map(str, stored["Levels"])), map(float, stored["Bounds"])
        effects.append(
            Effect(
                str(stored["Name"]),
                levels,
                knots,
                slopes,
                mean,
                (low, high),
                tuple(stored["IngredientLevels"]),
            )
        )
    if weights.shape[1:] != plain.mean.shape or not np.isfinite(weights).all():
        raise ValueError("its adjusted weights are not valid")
    return Adjustment(Projection(plain.mean, plain.scale, weights), tuple(effects))


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)
