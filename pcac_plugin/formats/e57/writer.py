"""Cloud to E57. A cloud from E57 or PTX is taken apart into its scans again; any other is one scan."""

from __future__ import annotations

import contextlib
import math
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from pye57 import libe57

from pcac_plugin.formats import notes, ptx, scans
from pcac_plugin.formats.e57 import prototype, tables, tree
from pcac_plugin.formats.e57.columns import ScanColumns
from pcac_plugin.formats.e57.headers import ScanHeader
from pcac_plugin.formats.e57.options import SourceScan
from pcac_plugin.formats.job import WriteJob
from pcac_plugin.formats.store import MEMORY_BYTES, BatchStore
from pcac_plugin.model import crs
from pcac_plugin.model.cloud import Cloud, arrays_of, from_arrays, rows, without
from pcac_plugin.model.errors import DataLossError, UnsupportedError

_NEW_FILE = {"formatName": "ASTM E57 3D Imaging Data File", "versionMajor": 1, "versionMinor": 0, "images2D": []}
_NOT_ELEMENTS = ("data3D", "scans", "extensions")  # among the facts


def write(file: BinaryIO, job: WriteJob) -> None:
    """libE57Format writes only to a name, so the file is made in a temporary folder and copied."""
    with contextlib.ExitStack() as stack:
        found = _scans_of(job)
        store = stack.enter_context(BatchStore(math.inf if job.is_whole else MEMORY_BYTES))
        _sort_into_scans(job, found, store)
        root = _root(job, found)
        job.settle()
        path = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "new.e57")
        try:
            _write_file(path, root, job, found, store)
        except libe57.E57Exception as error:
            raise UnsupportedError(f"the E57 file cannot be written: {str(error).splitlines()[0]}") from None
        with open(path, "rb") as made:
            shutil.copyfileobj(made, file)


class _PendingScan:
    """A scan to write: its source's header and facts, and which batches of the store hold its points."""

    def __init__(self, header: dict[str, Any], facts: dict[str, Any]) -> None:
        self.header, self.facts = {"guid": _new_guid()} | header, facts
        self.batches: list[int] = []
        self.has_invalid_points = False


def _scans_of(job: WriteJob) -> list[_PendingScan]:
    """The source's scans, if each point can still be told to be of one. Else a single new one."""
    poses = [{"pose": tree.pose_element(scan["pose"])} for scan in job.facts("ptx").get("scans", ())]
    headers = job.facts("e57").get("data3D") or poses
    if not headers or (len(headers) > 1 and not _are_numbered(job, len(headers))):
        return [_PendingScan({}, {})]
    facts = job.facts("e57").get("scans") or [{}] * len(headers)
    return [_PendingScan(*pair) for pair in zip(headers, facts, strict=True)]


def _are_numbered(job: WriteJob, scan_count: int) -> bool:
    numbers = job.first.attributes.get(scans.NUMBER)
    return numbers is not None and numbers.ndim == 1 and bool(np.isin(numbers, np.arange(scan_count)).all())


def _sort_into_scans(job: WriteJob, found: list[_PendingScan], store: BatchStore) -> None:
    """A file holds one scan after another, and states how each is stored before its first point."""
    grid, done = notes.grid_of(job) if job.facts("ptx") else None, 0
    for batch in job.batches():
        if grid:
            batch = Cloud(batch.positions, batch.attributes | ptx.grid_indices(done + np.arange(len(batch)), grid[0]))
        done += len(batch)
        for number, points in _by_scan(batch, len(found)):
            found[number].batches.append(len(store))
            found[number].has_invalid_points |= not np.isfinite(points.positions).all()
            store.append(arrays_of(points))


def _by_scan(batch: Cloud, scan_count: int) -> Iterator[tuple[int, Cloud]]:
    if scan_count == 1:
        yield 0, batch
        return
    numbers = batch.attributes[scans.NUMBER]
    if not np.isin(numbers, np.arange(scan_count)).all():
        raise DataLossError(
            f"{scans.NUMBER!r} passes the source's {scan_count} scans; pass drop=[{scans.NUMBER!r}] to write one"
        )
    order = np.argsort(numbers, kind="stable")
    for indices in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1) if len(batch) else ():
        yield int(numbers[indices[0]]), rows(batch, indices)


def _example(job: WriteJob) -> Cloud:
    """No points, with the attributes of those in the store."""
    example = rows(job.first, slice(0))
    if job.facts("ptx") and notes.grid_of(job):
        example.attributes |= ptx.grid_indices(np.arange(0), 1)
    return example


def _root(job: WriteJob, found: list[_PendingScan]) -> dict[str, Any]:
    """The file's elements besides its scans."""
    facts, metadata = job.facts("e57"), job.first.metadata
    root = _NEW_FILE | {"guid": _new_guid()} | {key: value for key, value in facts.items() if key not in _NOT_ELEMENTS}
    held = ["e57", "ptx", *["grid"] * bool(job.facts("ptx"))]
    stated = None if "crs" in job.drop else crs.of(metadata)
    text = stated if stated is None or (facts and isinstance(stated, str)) else crs.to_wkt(stated)
    if text and tree.is_text(text):
        root["coordinateMetadata"] = text
        held.append("crs")
    images = metadata.get("images")
    if isinstance(images, list) and all(isinstance(image, dict) and (facts or "guid" in image) for image in images):
        root["images2D"] = images if len(found) == len(facts.get("data3D", ())) else list(map(_unlinked, images))
        held.append("images")
    if text := notes.to_json(job, held):
        root[prototype.NOTES] = text
    return root


def _unlinked(image: dict[str, Any]) -> dict[str, Any]:
    """An image whose scan is no more."""
    return {key: value for key, value in image.items() if key != "associatedData3DGuid"}


def _write_file(path: str, root: dict[str, Any], job: WriteJob, found: list[_PendingScan], store: BatchStore) -> None:
    image = libe57.ImageFile(path, "w")
    try:
        for prefix, uri in ({"": libe57.E57_V1_0_URI} | job.facts("e57").get("extensions", {})).items():
            image.extensionsAdd(prefix, uri)
        for name, value in root.items():
            tree.add(image.root(), name, value)
        data = tree.add(image.root(), "data3D", [])
        for scan in found:
            _write_scan(tree.add(data, None, {}), scan, job, found, store)
    except BaseException:
        image.cancel()
        raise
    image.close()


def _write_scan(node: Any, scan: _PendingScan, job: WriteJob, found: list[_PendingScan], store: BatchStore) -> None:
    example, header = _example(job), ScanHeader(scan.header, scan.facts)
    to_write = without(example, [scans.NUMBER] if len(found) > 1 else [])
    source_paths = dict.fromkeys(path for one in found for path in one.facts.get("prototype", ()))
    source = SourceScan.of(tree.pose_of(scan.header), scan.facts)
    columns = ScanColumns(job, to_write, source, source_paths, scan.has_invalid_points)

    def parts() -> Iterator[Cloud]:
        for points in (from_arrays(store[at], example.attributes) for at in scan.batches):
            for start in range(0, len(points), tables.BLOCK_RECORDS):
                yield rows(points, slice(start, start + tables.BLOCK_RECORDS))

    def blocks() -> Iterator[tables.Block]:
        for points in parts():
            header.add(block := columns.block(points), len(points))
            yield block

    for points in parts():
        columns.narrow(points)
    tree.add_table(node, "points", columns.prototype(), blocks())
    for name, value in header.finished(columns.prototype(), columns.new_color_limits()).items():
        tree.add(node, name, value)


def _new_guid() -> str:
    return f"{{{uuid.uuid4()}}}"
