"""COLMAP's points3D.txt, whose rows end in a track of any length: pairs of an image and a point in it.

The tracks become the element "track", with a row for each pair. It names its point by `point3d_id`, so it stays true
when points are reordered or removed.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

from pcac_plugin.formats import colors, notes, numbers
from pcac_plugin.formats.job import WriteJob
from pcac_plugin.formats.text.preamble import Preamble, is_comment
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError

_NAMES = ["POINT3D_ID", "X", "Y", "Z", "R", "G", "B", "ERROR"]
_TYPES = [np.dtype(code) for code in ("i8", "f8", "f8", "f8", "u1", "u1", "u1", "f8")]
_HEADER = (
    f"# 3D point list with one line of data per point:\n#   {', '.join(_NAMES)}, TRACK[] as (IMAGE_ID, POINT2D_IDX)\n"
)
_ATTRIBUTES = {"point3d_id", "colors", "error"}
_TRACK = ("point3d_id", "image_id", "point2d_idx")


def is_start(preamble: Preamble) -> bool:
    names = preamble.names or []
    return names[: len(_NAMES)] == _NAMES and "".join(names[len(_NAMES) :]).startswith("TRACK[]")


def read(lines: Iterable[str]) -> Cloud:
    rows = (line.split(maxsplit=len(_NAMES)) for line in lines if line.strip() and not is_comment(line))
    parts, pairs = [[np.empty(0, dtype) for dtype in _TYPES]], [np.empty(0, np.int64)]
    lengths: list[int] = []
    while block := list(itertools.islice(rows, numbers.BLOCK_ROWS)):
        parts.append(numbers.read_columns((" ".join(row[: len(_NAMES)]) for row in block), len(block), _TYPES, "point"))
        tracks = ["".join(row[len(_NAMES) :]).split() for row in block]
        lengths += map(len, tracks)
        words = list(itertools.chain.from_iterable(tracks))
        pairs += numbers.read_columns(words, len(words), _TYPES[:1], "track")
    if any(length % 2 for length in lengths):
        raise CorruptError("a track does not consist of pairs")
    ids, *values, error = map(np.concatenate, zip(*parts, strict=True))
    attributes = {"point3d_id": ids, "colors": np.column_stack(values[3:]), "error": error}
    track = [np.repeat(ids, np.array(lengths, np.int64) // 2), *np.concatenate(pairs).reshape(-1, 2).T.copy()]
    metadata = {
        "text": {"suffix": ".txt", "colmap": True},
        "elements": {"track": dict(zip(_TRACK, track, strict=True))},
    }
    return Cloud(np.column_stack(values[:3]), attributes, metadata)


def can_write(job: WriteJob) -> bool:
    """Whether the cloud came from such a file, and still has just its attributes."""
    is_own = job.suffix == ".txt" and bool(job.facts("text").get("colmap"))
    return is_own and job.first.attributes.keys() == _ATTRIBUTES and colors.has_rgb(job.first)


def write(file: BinaryIO, job: WriteJob) -> None:
    elements = {name: table for name, table in job.facts("elements").items() if name not in job.drop}
    tracks: dict[int, list[int]] = {}
    if track := elements.pop("track", None):
        for point, *pair in zip(*(np.asarray(track[name]).tolist() for name in _TRACK), strict=True):
            tracks.setdefault(point, []).extend(pair)
    for name in elements:
        job.lose(name, f"the element {name!r}")
    notes.refuse(job, held=["elements"])
    file.write(_HEADER.encode())
    for batch in job.batches():
        values = colors.with_levels(batch, 255, job).attributes
        columns = values["point3d_id"], *batch.positions.T, *values["colors"].T, values["error"]
        for row in zip(*(column.tolist() for column in columns), strict=True):
            file.write(f"{' '.join(map(str, [*row, *tracks.get(row[0], ())]))}\n".encode())
