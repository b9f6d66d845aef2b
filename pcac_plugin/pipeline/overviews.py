"""Make a file's overview: copies of an even sample of its points, in optional parts (spec/overview.md)."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from pcac_plugin.coders.chunk import ChunkEncoder
from pcac_plugin.container import payloads
from pcac_plugin.container.header import Header
from pcac_plugin.model.bounds import as_float64
from pcac_plugin.model.cloud import Cloud, rows
from pcac_plugin.model.options import Options
from pcac_plugin.numerics.morton import coarse_first_order
from pcac_plugin.pipeline import chunking, sampling

LEAST_POINTS = 2_000_001  # of a file that gets an overview unasked: a smaller one is read whole in a second or two
STRIDE = 128  # an overview has at most one point in this many
CANDIDATE_STRIDE = 80  # one point in this many is a candidate

_MAX_CANDIDATES = 1 << 21  # which bounds the memory, and the overview of a cloud past 170 million points
_SHARE_OF_BYTES = 0.014  # at most. Far apart, a point takes two or three times its usual bytes
_FIRST_PART_POINTS, _GROWTH = 2048, 3  # each further part has this many times the points of all before it
_LEAST_PART_POINTS = 64
_QUICKEST = Options(effort="instant")  # to write and to read, and a reader need not load numba for it


class OverviewMaker:
    """Takes one in CANDIDATE_STRIDE of a file's points, as they decode."""

    def __init__(self) -> None:
        self._pool, self._has_points = sampling.Pool(_MAX_CANDIDATES), False

    def add(self, candidates: Cloud) -> None:
        self._pool.add(candidates)
        self._has_points = True

    def payloads(self, header: Header, metadata: Mapping[str, Any], count: int, file_bytes: int) -> list[bytes]:
        """The parts for a file of this many points and bytes, the coarsest first."""
        if not self._has_points:
            return []
        candidates, header = self._pool.cloud(), header.as_exact()
        order = coarse_first_order(as_float64(candidates.positions))[: count // STRIDE]
        found, room, done, size = [], file_bytes * _SHARE_OF_BYTES, 0, _FIRST_PART_POINTS
        while (size := min(size, len(order) - done, chunking.chunk_points(header.fields))) >= _LEAST_PART_POINTS:
            payload = _encode(rows(candidates, np.sort(order[done : done + size])), header, metadata)
            bytes_a_point = len(payload) / size
            if len(payload) > room:
                size = int(0.9 * room / bytes_a_point)  # fewer points take more bytes each
                continue
            found.append(payload)
            room, done = room - len(payload), done + size
            size = min(_GROWTH * done, int(room / bytes_a_point))
            if size < done // 8:  # not worth a part
                break
        return found


def may_suffice(points: int, max_points: int) -> bool:
    """Whether an overview is worth reading for a sample of at most `max_points` from a region with this many."""
    return sampling.is_enough(points / CANDIDATE_STRIDE, max_points)


def _encode(points: Cloud, header: Header, metadata: Mapping[str, Any]) -> bytes:
    points.metadata = {key: metadata[key] for key in ("position_grid",) if key in metadata}
    streams = ChunkEncoder(points, header, _QUICKEST).encode(None).streams
    return payloads.build_overview(len(points), streams, header)
