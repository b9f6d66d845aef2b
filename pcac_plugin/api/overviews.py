"""Give an existing file an overview, without coding its points again."""

from __future__ import annotations

import os

from pcac_plugin.container import layout
from pcac_plugin.container.builder import copy_with_parts
from pcac_plugin.container.index import read_contents
from pcac_plugin.container.source import opened
from pcac_plugin.model.cloud import rows
from pcac_plugin.pipeline.overviews import CANDIDATE_STRIDE, OverviewMaker
from pcac_plugin.pipeline.reader import Reader
from pcac_plugin.pipeline.sampling import every
from pcac_plugin.runtime.atomic import FilePath, replacing
from pcac_plugin.runtime.tasks import Progress


def add_overviews(
    path: FilePath, *, threads: int | None = None, progress: Progress | None = None, max_bytes: float | None = None
) -> int:
    """Add an overview to a .pcac file that has none, so that `max_points` is quick. Returns the overview's points.

    The file is decoded once and then replaced by a copy with the new parts. One too small for any stays as it is.
    """
    with Reader(path, threads=threads, max_bytes=max_bytes) as reader:
        if reader.overview_points:
            return reader.overview_points
        maker, done, metadata = OverviewMaker(), 0, reader.metadata
        for batch in reader:
            maker.add(rows(batch, every(CANDIDATE_STRIDE, len(batch))))
            done += len(batch)
            if progress is not None:
                progress(done, len(reader))
    with opened(path) as source:
        header = read_contents(source).header
    if not (new_payloads := maker.payloads(header, metadata, done, os.path.getsize(path))):
        return 0
    with replacing(path) as file, opened(path) as source:  # closed before it is replaced, as Windows insists
        copy_with_parts(source, file, layout.OVERVIEW, new_payloads)
    with Reader(path) as reader:
        return reader.overview_points
