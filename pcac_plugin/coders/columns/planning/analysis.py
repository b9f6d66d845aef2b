"""What the order of a chunk's rows says about its points: whether it follows scan lines, and how far it jumps."""

from __future__ import annotations

import copy
import math
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.columns.context import CodedColumn, Template
from pcac_plugin.coders.columns.interleaving import usual_lane_count
from pcac_plugin.coders.columns.parameters import Pace
from pcac_plugin.coders.integers.sampling import sample_indices, sample_of
from pcac_plugin.model.efforts import EFFORTS, Effort, SpatialSearch
from pcac_plugin.numerics.jit import compact_kernel
from pcac_plugin.runtime.properties import cached_property

_LONGEST_LINE = 4200  # rows; a 4K image or a fine LiDAR ring
_SHORTEST_LINE = 12
_SAME_LINE = 8  # a point fewer rows back than this is taken to be on the same line
_PROBES, _QUICK_PROBES = 32, 16  # points that vote on the length of the lines
_LINES_IN_A_LANE = 60  # a lane's first scan line has none above it, so it should have many
_FEW_LANES = 4
_UNLIKE_A_SCAN = 4.0  # the scatter from which neighbours in space are worth their time


class RowOrder(Enum):
    """Where the order of a chunk's rows comes from."""

    GIVEN = auto()  # a scanner, or chance
    SORTED = auto()  # their coordinates, which puts most of a point's neighbours far from its row
    CHAINED = auto()  # a walk from each point to the nearest


class ScanPattern(NamedTuple):
    stride: int = 0  # the length of the scan lines, or 0
    scatter: float = 1.0  # how many times farther the row before is than the nearest earlier point


class ChunkAnalysis:
    """Facts about one chunk that all its fields' plans use, each worked out when it is first needed."""

    def __init__(
        self,
        positions: np.ndarray | None = None,
        effort: Effort = EFFORTS["default"],
        order: RowOrder = RowOrder.GIVEN,
        is_survey: bool = False,
    ) -> None:
        self._positions, self.effort, self.order = positions, effort, order
        self.is_survey, self.use_trials = is_survey, effort.trials
        self.change_classes: dict[tuple[CodedColumn, Template], np.ndarray] = {}  # a cache for the planners

    @cached_property
    def pattern(self) -> ScanPattern:
        return ScanPattern() if self._positions is None else scan_pattern(self._positions, self.effort.quick_columns)

    @cached_property
    def search_space(self) -> bool:
        """Whether to look for neighbours by position. In a scan, the rows before are nearly as good and far cheaper."""
        if self.effort.spatial_search != SpatialSearch.UNLESS_SCANNED:
            return self.effort.spatial_search == SpatialSearch.ALWAYS
        if self.hurries:
            return False  # the search alone takes several times as long as LAZ
        return self.order == RowOrder.SORTED or (not self.pattern.stride and self.pattern.scatter > _UNLIKE_A_SCAN)

    @property
    def hurries(self) -> bool:
        """Surveys are huge, and LAZ sets the time that they may take: they give up a per cent or two for it."""
        return self.is_survey and not self.effort.trials

    @property
    def pace(self) -> Pace:
        """The fastest that the chunk's columns may take."""
        return Pace.QUICK if self.effort.quick_columns else Pace.LEAN if self.hurries else Pace.THOROUGH

    def without_trials(self) -> ChunkAnalysis:
        quick = copy.copy(self)
        quick.use_trials = False
        return quick

    def stated_lanes(self, rows: int) -> int:
        """The number of lanes for a field, or 0 for the usual number."""
        usual, stride = usual_lane_count(rows), self.pattern.stride
        most = max(rows // (_LINES_IN_A_LANE * stride), _FEW_LANES) if stride else usual
        lane_count = min(usual, _FEW_LANES if self.use_trials else most)
        return 0 if lane_count == usual else lane_count


def scan_pattern(positions: np.ndarray, quick: bool) -> ScanPattern:
    """Judged by how far back the nearest point lies, for a few points."""
    window = min(_LONGEST_LINE, len(positions) // 3)
    if window < 2 * _SAME_LINE:
        return ScanPattern()
    probes = window + sample_indices(len(positions) - window, 4 * _PROBES)
    probes = sample_of(probes[np.isfinite(positions[probes]).all(axis=1)], _QUICK_PROBES if quick else _PROBES)
    with np.errstate(all="ignore"):
        found = [_look_back(positions[probe - window : probe + 1].astype(np.float64, order="C")) for probe in probes]
    if not found:
        return ScanPattern()
    lags, squared_scatters = zip(*found, strict=True)
    votes, stride = max(((lags.count(lag), lag) for lag in lags if lag >= _SHORTEST_LINE), default=(0, 0))
    return ScanPattern(stride if votes > len(lags) / 4 else 0, math.sqrt(sorted(squared_scatters)[len(lags) // 2]))


@compact_kernel
def _look_back(points: np.ndarray) -> tuple[int, float]:
    """For the last point: how far back the nearest of another line is, and the square of its scatter."""
    last, stride = len(points) - 1, 0
    to_previous = to_nearest = to_other_line = math.inf  # squared distances
    for lag in range(1, len(points)):
        square = 0.0
        for axis in range(3):
            offset = points[last - lag, axis] - points[last, axis]
            square += offset * offset
        if 0 < square < to_other_line:
            to_nearest, to_previous = min(to_nearest, square), square if lag == 1 else to_previous
            if lag >= _SAME_LINE:
                stride, to_other_line = lag, square
    return stride, to_previous / to_nearest if to_previous < math.inf else 1.0
