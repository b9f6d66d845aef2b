"""COPC 1.0 (copc.io): a LAZ file whose chunks are the nodes of an octree, with two records that index them."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

from pcac_plugin.formats.las import header, laz, octree
from pcac_plugin.formats.las.draft import Draft
from pcac_plugin.formats.las.summary import RecordSummary

_INFO, _HIERARCHY = (header.COPC_USER, 1), (header.COPC_USER, 1000)
# The cube's centre and half side, the root's spacing, the hierarchy's place and size, the first and last GPS time.
_INFO_DATA = struct.Struct("<3ddd2Q2d88x")
_ENTRY = struct.Struct("<4iQii")  # a node's key, and its chunk's place, size and count
_ROOT = octree.Key(0, 0, 0, 0)


def write_points(file: BinaryIO, draft: Draft, blocks: Iterable[np.ndarray], summary: RecordSummary) -> None:
    """Write the start of the file and the points, and give the draft its index. `summary` grows as blocks are taken."""
    laszip = draft.compressed(variable_chunks=True)
    info = header.new_record(_INFO, bytes(_INFO_DATA.size), "COPC info")
    draft.vlrs.insert(0, info)
    draft.write_start(file)
    bucket, chunks, entries = octree.Bucket(int(draft.fixed["point_bytes"])), laz.ChunkWriter(file, laszip), []
    with bucket:
        for block in blocks:
            bucket.add(block)
        cube = octree.Cube.around(summary.bounds(), draft.fixed["scale"], draft.fixed["offset"])
        for key, points in octree.nodes(bucket, cube, _ROOT):
            place, size_bytes = chunks.add(points.drain(), points.count) if points.count else (0, 0)
            entries.append(_ENTRY.pack(*key, place, size_bytes, points.count))
    chunks.finish()

    hierarchy = b"".join(entries)
    draft.evlrs.insert(0, header.new_record(_HIERARCHY, hierarchy, "EPT hierarchy"))
    geometry = (*(cube.corner + cube.side / 2), cube.side / 2, cube.side / 2**octree.GRID_BITS)
    hierarchy_at = file.tell() + header.EVLR_HEAD_BYTES
    info["data"] = _INFO_DATA.pack(*geometry, hierarchy_at, len(hierarchy), *summary.time_range())
