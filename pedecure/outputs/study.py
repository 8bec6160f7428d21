"""What went into a run, as the outputs and the report describe it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from pedecure.anatomy.whereabouts import Whereabouts
from pedecure.features.screening.baseline import Baseline
from pedecure.features.space import FeatureSpace
from pedecure.scan import Exclusion, RowId, Selection
from pedecure.settings import Settings


@dataclass(frozen=True)
class Study:
    """``selection`` is None for group tables. ``coding`` says in words how each term was coded.

    ``checks`` has each row's ``mean``, ``correlation`` with the group mean, number of ``filled`` gaps and
    ``outlier`` flag. ``baseline`` is what a model keeps of the sample, to screen new participants by.
    """

    settings: Settings
    name: str
    rows: tuple[RowId, ...]
    space: FeatureSpace
    selection: Selection | None
    standardized: bool
    coding: Mapping[str, str]
    excluded: Mapping[RowId, Exclusion]
    left_out: Mapping[str, str]
    checks: pd.DataFrame | None = None
    mask_rule: str | None = None
    baseline: Baseline | None = None
    whereabouts: Whereabouts = field(default_factory=Whereabouts)

    @property
    def exclusion_reasons(self) -> dict[RowId, str]:
        """Why each excluded row is out, without the details, so that rows can be counted by reason."""
        return {row: why.reason for row, why in self.excluded.items()}
