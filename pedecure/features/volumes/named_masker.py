"""A user's nilearn masker as a setting of a run."""

import hashlib
from typing import Any, Self

import numpy as np

from pedecure.errors import UsageError, some

# These work across the volumes of a series, or change values in ways that a model file does not record.
_UNSAVED = (
    "standardize", "detrend", "low_pass", "high_pass", "high_variance_confounds", "clean_args", "runs",
    "background_label",
)  # fmt: skip


class NamedMasker(str):
    """The text that stands for a masker in sidecars, such as ``NiftiMasker 1a2b3c4d``, with the ``masker``.

    The code in it changes with anything that decides what the masker extracts.
    """

    masker: Any

    @classmethod
    def of(cls, masker: Any) -> Self:
        """Name a fitted volume masker, or refuse one whose work a model file could not repeat."""
        _require_savable(masker)
        decisive = ("smoothing_fwhm", "strategy", "radius", "resampling_target", "seeds_", "labels")
        digest = hashlib.sha256(repr([getattr(masker, name, None) for name in decisive]).encode())
        for name in ("mask_img_", "labels_img_", "maps_img_"):
            if (image := getattr(masker, name, None)) is not None:
                digest.update(image.affine.tobytes())
                digest.update(np.ascontiguousarray(image.dataobj).data)
        named = cls(f"{type(masker).__name__} {digest.hexdigest()[:8]}")
        named.masker = masker
        return named

    def __deepcopy__(self, _: object) -> str:
        """Settings are copied in order to be recorded, for which the text is enough."""
        return str(self)


def _require_savable(masker: Any) -> None:
    from nilearn import maskers

    kinds = ("NiftiMasker", "NiftiLabelsMasker", "NiftiMapsMasker", "NiftiSpheresMasker")
    # Another subclass may extract anything at all.
    known = [getattr(maskers, name, None) for kind in kinds for name in (kind, f"Multi{kind}")]
    if type(masker) not in known:
        raise UsageError(f"masker must be one of nilearn's {some(kinds)}, not a {type(masker).__name__}.")
    if not masker.__sklearn_is_fitted__():
        raise UsageError("The masker is not fitted. Call its fit() first.")
    unsaved = [name for name in _UNSAVED if np.any(getattr(masker, name, None))]
    if getattr(masker, "strategy", "mean") not in ("mean", "sum"):
        unsaved.append("strategy")
    if masker.dtype not in (None, "auto") and np.dtype(masker.dtype).kind != "f":
        unsaved.append("dtype")
    if np.ndim(masker.smoothing_fwhm) or isinstance(masker.smoothing_fwhm, str):
        unsaved.append("smoothing_fwhm")
    if unsaved:
        given = some(f"{name}={getattr(masker, name)!r}" for name in unsaved)
        raise UsageError(
            f"A model cannot save the masker's {given}. Leave that at its default. A masker may smooth by "
            "one width and take means or sums; to z-score the features, pass standardize=True to "
            "pedecure.run."
        )
