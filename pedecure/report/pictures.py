"""How a study's kind of features is drawn: on slices, on the cortex, as a matrix or as bars."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from pedecure.decomposition.arrays import Floats
from pedecure.errors import some
from pedecure.features.connectivity.edges import EdgeSpace
from pedecure.outputs.study import Study
from pedecure.report.brain import Brain, brain_of
from pedecure.report.canvas import Gallery
from pedecure.report.connectome import MOST_LINES, connectomes
from pedecure.report.cortex import Cortex, cortex_of, map_cortex
from pedecure.report.feature_charts import bars, matrices
from pedecure.report.slices import map_slices, outline_slices


@dataclass(frozen=True)
class Pictures:
    """Draws values per feature into a gallery. At most one of ``brain`` and ``cortex`` is set."""

    study: Study
    gallery: Gallery
    brain: Brain | None = None
    cortex: Cortex | None = None

    @classmethod
    def of(cls, study: Study, gallery: Gallery) -> Self:
        brain = brain_of(study)
        return cls(study, gallery, brain, None if brain else cortex_of(study))

    def add(self, name: str, vectors: Mapping[str, Floats], count: int, *, signed: bool = True) -> None:
        """Add the figure ``name``. Bars show the ``count`` strongest features."""
        space = self.study.space
        if self.brain:
            self.gallery.add(name, map_slices(self.brain, vectors, signed=signed), "png")
        elif self.cortex and not space.names:
            self.gallery.add(name, map_cortex(self.cortex, vectors, signed=signed), "png")
        elif isinstance(space, EdgeSpace):
            self.gallery.add(name, matrices(space, vectors, signed=signed), "svg")
        else:
            self.gallery.add(name, bars(space, vectors, count, signed=signed), "svg")

    def add_coverage(self, means: Floats) -> None:
        """What was analysed in a volume or, for lesions, how they overlap. ``means`` are the features'."""
        if self.brain and self.brain.lesions:
            overlap = {"Lesion overlap: number of participants": means * len(self.study.rows)}
            named = {"Mean over all included participants": means}
            self.add("coverage", named if self.study.space.names else overlap, 0, signed=False)
        elif self.brain:
            regions = bool(self.study.space.names)
            self.gallery.add("coverage", outline_slices(self.brain, regions=regions), "png")

    def add_anatomy(self, name: str, vectors: Mapping[str, Floats]) -> None:
        """As ``add``, but on a brain wherever that can be done. Connections also get ``name`` + matrix."""
        space, nodes = self.study.space, self.study.whereabouts.nodes
        if self.cortex:
            self.gallery.add(name, map_cortex(self.cortex, vectors), "png")
        elif isinstance(space, EdgeSpace) and nodes is not None:
            self.gallery.add(name, connectomes(space, nodes, vectors), "png")
            self.add(f"{name}matrix", vectors, 0)
        else:
            self.add(name, vectors, 20)

    @property
    def anatomy_caption(self) -> str:
        """What ``add_anatomy`` draws on."""
        if self.brain:
            return f"Drawn over {self.brain.backdrop}."
        if self.cortex:
            left = self.cortex.undrawn
            missing = f" Not drawn, as the atlas lacks them: {some(left, 8)}." if left else ""
            return f"Drawn on {self.cortex.geometry}. Grey has no value.{missing}"
        if self.study.whereabouts.nodes is not None:
            return (
                f"Up to {MOST_LINES} of the strongest connections, seen from the left, above and the right."
            )
        return ""
