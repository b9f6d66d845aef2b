"""The efforts: one record of encoder settings for each. A decoder needs none of them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import Enum, auto


class SpatialSearch(Enum):
    """When an exact attribute is predicted from the nearest points, and not from the rows before it."""

    NEVER = auto()
    UNLESS_SCANNED = auto()  # in a scanner's order the rows before are nearly as good, and far cheaper
    ALWAYS = auto()


@dataclass(frozen=True)
class Effort:
    """How much time the encoder spends, and on what."""

    name: str  # also that of any model, in numerics/networks/weights/efforts.json
    exact_coder: str = "columns"  # a row of coders/table.py
    color_profile: str = "multiscale"  # of lossy colour, unless the paper's is asked for
    learned: bool = True  # it has a model for the learned coders
    estimator: str = "fast"  # the effort that codes a sample when only its rough size is wanted
    for_few_points: str = "best"  # the effort whose model there is time for, once resampling has left few points
    spatial_search: SpatialSearch = SpatialSearch.UNLESS_SCANNED
    spread_pixels: bool = True  # give a camera's empty pixels rows too, so that each value has one above it
    quick_columns: bool = False  # plan exact columns from smaller samples, and code them at the quick pace
    trials: bool = False  # choose by coding each candidate, and not by estimates
    rehearse_colors: bool = False  # code the coarse levels of lossy colour twice, to learn from the first try
    plain_from_fields: float = math.inf  # from so many, planning another chunk costs more than any good cut saves
    large_chunks: bool = True  # cut a voxel frame in two, not four: each cut costs it half a per cent


EFFORTS = {
    effort.name: effort
    for effort in (
        Effort(
            "instant",
            exact_coder="planes",
            color_profile="rounded",
            learned=False,
            estimator="instant",
            spread_pixels=False,
            plain_from_fields=1,
        ),
        Effort(
            "fast",
            for_few_points="default",
            quick_columns=True,
            plain_from_fields=8,
            spatial_search=SpatialSearch.NEVER,
            large_chunks=False,
        ),
        Effort("default"),
        Effort("best", spatial_search=SpatialSearch.ALWAYS, trials=True, rehearse_colors=True),
    )
}
LEARNED_EFFORTS = tuple(name for name, effort in EFFORTS.items() if effort.learned)
