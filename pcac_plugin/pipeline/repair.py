"""Find the damage in a file, and save what is sound. Neither needs the index."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from pcac_plugin.container import layout, values
from pcac_plugin.container.builder import Builder
from pcac_plugin.container.scan import scan_files, scan_parts
from pcac_plugin.container.source import File, Source, created, opened
from pcac_plugin.model.errors import CorruptError, UnsupportedError
from pcac_plugin.model.selection import indexed_elements, without_layout
from pcac_plugin.pipeline.frames.inspection import FramesInspection
from pcac_plugin.pipeline.inspection import Inspection, unplaced_points
from pcac_plugin.runtime.atomic import refuse_same_file
from pcac_plugin.runtime.tasks import Progress


@dataclass(frozen=True)
class Report:
    """The state of a file. It is true if the file is sound."""

    count: int  # the points that the file should hold
    lost_points: int  # those that `recover` cannot save
    bad_chunks: tuple[int, ...]  # numbered from 0; without the index, one stands for all after the last sound chunk
    problems: tuple[str, ...]
    lost_metadata: bool = False  # whether some is lost, or may be
    bad_frames: tuple[int, ...] = ()  # in a file of frames, numbered from 0
    frames: int | None = None  # how many such a file lists or, without its index, has whole

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok


def verify(
    file: File, *, threads: int | None = None, progress: Progress | None = None, max_bytes: float | None = None
) -> Report:
    """Check every checksum and decode every chunk. Raises only if the file has no header or is unsupported."""
    with opened(file) as source:
        return _inspect(source, threads=threads, progress=progress, max_bytes=max_bytes)[0]


def recover(
    source: File,
    target: File,
    *,
    threads: int | None = None,
    progress: Progress | None = None,
    max_bytes: float | None = None,
) -> Report:
    """Copy every sound chunk, or frame, to a new file, without coding it again, and report on `source`."""
    refuse_same_file(source, target)
    with opened(source) as damaged, created(target) as file:
        report, save = _inspect(damaged, threads=threads, progress=progress, max_bytes=max_bytes)
        save(file)
        return report


def _inspect(source: Source, **settings: Any) -> tuple[Report, Callable[[BinaryIO], None]]:
    """The report, and a function that writes what is sound to a new file."""
    first = next(scan_parts(source), None)
    if first is not None and first.tag in layout.FRAME_TAGS:
        found = FramesInspection(source, **settings)
        problems, bad_frames = tuple(found.problems), tuple(found.bad_frames)
        return Report(found.count, found.lost_points, (), problems, False, bad_frames, found.frames), found.save
    saved, report = _inspect_clouds(source, **settings)
    return report, functools.partial(_save_clouds, saved)


def _inspect_clouds(source: Source, **settings: Any) -> tuple[list[Inspection], Report]:
    """What can be saved in one file, and the report. The source may be several files, end to end."""
    (window, places), *others = scan_files(source)
    first = Inspection(window, places, **settings)
    saved, count, lost_points, problems = [first], first.count, first.lost_points, first.problems
    for window, places in others:
        where = f"another file starts at byte {window.start:,}"
        try:
            other = Inspection(window, places, **settings)
        except (CorruptError, UnsupportedError) as error:
            points = unplaced_points(window, places)
            count, lost_points = count + points, lost_points + points
            problems.append(f"{where}, and its {points:,} points are lost: {error}")
            continue
        count += other.count
        if _can_join(first, other):
            saved.append(other)
            lost_points += other.lost_points
            problems += [f"{where}, whose points can follow those before it"]
            problems += [f"in the file at byte {window.start:,}, {problem}" for problem in other.problems]
        else:
            lost_points += other.count
            problems.append(
                f"{where}, with other fields, settings or metadata; its {other.count:,} points are left out: "
                f"to save them, cut off the bytes before it (tail -c +{window.start + 1})"
            )
    lost_metadata = any(each.lost_metadata for each in saved)
    return saved, Report(count, lost_points, first.bad_chunks, tuple(problems), lost_metadata)


def _can_join(first: Inspection, other: Inspection) -> bool:
    ours, theirs = (values.pack(without_layout(each.metadata, whole=False)) for each in (first, other))
    return first.header == other.header and ours == theirs and not indexed_elements(first.metadata)


def _save_clouds(saved: list[Inspection], file: BinaryIO) -> None:
    metadata = saved[0].metadata if len(saved) == 1 else without_layout(saved[0].metadata, whole=False)
    builder = Builder(file, saved[0].header, metadata)
    builder.add_metadata(metadata)
    for each in saved:
        _copy_chunks(each, builder)
    for place in saved[0].overview if len(saved) == 1 and not saved[0].lost_points else ():
        builder.add_part(layout.OVERVIEW, place.read(saved[0].source))
    builder.finish(saved[0].header)


def _copy_chunks(found: Inspection, builder: Builder) -> None:
    for group in found.groups:
        if group.order and len(group.chunks) > 1:
            labels = found.surviving_labels(group)
            builder.add_order(labels[labels >= 0].astype(np.uint8))
        for entry in group.chunks:
            builder.add_chunk(entry.points, entry.read(found.source, found.header).streams, entry.bounds)
