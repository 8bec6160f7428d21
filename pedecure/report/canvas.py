"""What all figures share: their style, safe labels, a quick fixed layout, and saving."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from pedecure.evaluation.comparison import AUTO, CV, PUBLISHED
from pedecure.outputs.formats import File

WIDTH = 10.0  # inches, for the page's full width
MOST_TERMS = 12
# Okabe and Ito's palette, and ColorBrewer's diverging scale: both suit colour-blind readers.
BLUE, RED, GREY, DIVERGING = "#0072B2", "#D55E00", "#8a8f98", "RdBu_r"
METHOD_COLOURS = {
    "pedecure": BLUE,
    PUBLISHED: "#56B4E9",
    CV: "#009E73",
    AUTO: "#332288",
    "ridge": RED,
    "pca": "#555555",
    "pls": "#E69F00",
    "acpca": "#CC79A7",
}

_STYLE = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # spares a search for overlaps
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "legend.frameon": False,
    "svg.fonttype": "none",  # the reader's fonts then supply any script
    "svg.hashsalt": "pedecure",
    "text.parse_math": False,
}
_FORMATS: dict[str, tuple[str, dict[str, Any]]] = {
    "svg": ("image/svg+xml", {"metadata": dict.fromkeys(("Date", "Creator", "Format", "Type"))}),
    "png": ("image/png", {"dpi": 130, "pil_kwargs": {"compress_level": 3}}),
}


@contextmanager
def plain_style() -> Iterator[None]:
    """The same figures whatever the caller's settings, which are put back afterwards."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield


class Gallery:
    """Figures as ``files``, and as ``sources`` for the page's images."""

    def __init__(self, analysis_name: str) -> None:
        self._stem = f"figures/desc-{analysis_name}_"
        self.files: list[File] = []
        self.sources: dict[str, str] = {}

    def add(self, name: str, figure: Figure, *formats: str) -> None:
        """The page shows the first format."""
        for extension in formats:
            media_type, options = _FORMATS[extension]
            figure.savefig(buffer := io.BytesIO(), format=extension, **options)
            self.files.append((f"{self._stem}{name}.{extension}", buffer.getvalue()))
            encoded = base64.b64encode(buffer.getvalue()).decode()
            self.sources.setdefault(name, f"data:{media_type};base64,{encoded}")


def panels(
    rows: int,
    columns: int,
    height: float,
    *,
    width: float = WIDTH,
    left: float = 0.75,
    right: float = 0.2,
    top: float = 0.35,
    bottom: float = 0.55,
    gaps: tuple[float, float] = (0.9, 0.6),
) -> tuple[Figure, np.ndarray]:
    """A grid of axes, each ``height`` inches high. Automatic layout would draw everything twice."""
    whole = top + bottom + rows * height + (rows - 1) * gaps[0]
    each = (width - left - right - (columns - 1) * gaps[1]) / columns
    figure = Figure((width, whole))
    margins = {
        "left": left / width,
        "right": 1 - right / width,
        "top": 1 - top / whole,
        "bottom": bottom / whole,
    }
    spacing = {"hspace": gaps[0] / height, "wspace": gaps[1] / each}
    axes = figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins | spacing)
    for one in axes.flat:
        one.locator_params(nbins=4)
    return figure, axes


def short(name: str, most: int = 36) -> str:
    """A name as one line that fits, without characters that XML forbids."""
    name = "".join(character if character.isprintable() else " " for character in name)
    return name if len(name) <= most else f"{name[: most // 2]}…{name[-(most - 1) // 2 + 1 :]}"


def margin_for(labels: list[str]) -> float:
    """Inches that these tick labels need. Scripts beyond Greek and Cyrillic are taken to be wide."""
    return 0.3 + 0.075 * max(sum(1 + (character > "\u2e7f") for character in label) for label in labels)
