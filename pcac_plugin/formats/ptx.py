"""PTX, as input: each scan has its size, its scanner's frame, a 4x4 pose, and then its points column by column."""

from __future__ import annotations

import io
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from pcac_plugin.formats import fields, numbers, scans
from pcac_plugin.formats.job import exactly
from pcac_plugin.formats.source import SourceFile, parse_count
from pcac_plugin.model.cloud import Cloud, concatenate
from pcac_plugin.model.errors import CorruptError

_XYZI = ["x", "y", "z", "intensity"]
_NAMES = {3: _XYZI[:3], 4: _XYZI, 7: [*_XYZI, "red", "green", "blue"]}
_NAMES[10] = [*_NAMES[7], "nx", "ny", "nz"]
_DOUBLE = np.dtype(np.float64)


def read(source: SourceFile) -> Iterator[Cloud]:
    with io.TextIOWrapper(source.file, "utf-8-sig", "replace") as text:
        lines = filter(str.strip, text)
        found = [_read_scan(first_line, lines, f"scan {at + 1}") for at, first_line in enumerate(lines)]
    if not found:
        raise CorruptError("the file is empty")
    headers = [header for _, header in found]
    for scan, header in found if len(found) > 1 else ():  # one grid cannot stand for several
        scan.attributes |= grid_indices(np.arange(len(scan)), header["rows"])
    merger = scans.Merger([scan for scan, _ in found])
    cloud = concatenate([merger.conform(scan, number) for number, (scan, _) in enumerate(found)])
    cloud.metadata["ptx"] = {"scans": headers}
    if len(headers) == 1 and headers[0]["columns"] > 1:
        cloud.metadata["grid"] = [headers[0]["rows"], headers[0]["columns"]]
    yield cloud


def grid_indices(places: np.ndarray, rows: int) -> dict[str, np.ndarray]:
    """The row and the column of the points at these places in a scan."""
    column, row = np.divmod(places, max(rows, 1))
    return {"row_index": row.astype(np.uint32), "column_index": column.astype(np.uint32)}


def _read_scan(first_line: str, lines: Iterator[str], what: str) -> tuple[Cloud, dict[str, Any]]:
    columns = parse_count(first_line.strip(), f"the column count of {what}")
    rows = parse_count(next(lines, "").strip(), f"the row count of {what}")
    frame = np.column_stack(numbers.read_columns(lines, 4, [_DOUBLE] * 3, f"{what} scanner"))
    pose = np.column_stack(numbers.read_columns(lines, 4, [_DOUBLE] * 4, f"{what} pose"))
    scan = _read_points(lines, columns * rows, what)
    scan.positions[~scan.positions.any(axis=1)] = np.nan  # 0 0 0 marks a ray that did not return
    scans.Pose(pose[:3, :3].T, pose[3, :3]).place(scan)
    return scan, {"columns": columns, "rows": rows, "scanner": frame.tolist(), "pose": pose.tolist()}


def _read_points(lines: Iterator[str], count: int, what: str) -> Cloud:
    head = list(itertools.islice(lines, min(count, 1)))
    width = len(head[0].split()) if head else 3
    if width not in _NAMES:
        raise CorruptError(f"{what} has rows of {width} numbers, not 3, 4, 7 or 10: {head[0].strip()[:100]!r}")
    columns = numbers.read_columns(itertools.chain(head, lines), count, [_DOUBLE] * width, what)
    scan, _ = fields.assemble(dict(zip(_NAMES[width], columns, strict=True)), fields.NameStyle())
    if "colors" in scan.attributes and (levels := exactly(scan.attributes["colors"], np.dtype(np.uint8))) is not None:
        scan.attributes["colors"] = levels
    return scan
