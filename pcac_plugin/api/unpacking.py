"""Write each frame of a sequence to a file of its own, under the frame's name."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterator
from typing import Any

from pcac_plugin.api.bags import write_bag
from pcac_plugin.api.batch import attempt
from pcac_plugin.api.frame_choice import Frame
from pcac_plugin.api.request import Conversion, Request
from pcac_plugin.api.sequences import open_sequence
from pcac_plugin.container.source import File, name_of
from pcac_plugin.formats import names, ros
from pcac_plugin.formats.origin import original_suffix
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.runtime.atomic import FilePath, refuse_same_file
from pcac_plugin.runtime.tasks import Progress

# What would hide a file, lead out of the folder, or is no part of a file's name on some system.
_UNSAFE = r'(?i)^\.|[. ]$|[\x00-\x1f<>:"|?*\\\ud800-\udfff]|^(?=(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)).'
_LEAST_DIGITS = 6
_MAX_NAME_BYTES = 200  # of the usual 255, which leaves room for a number and a suffix


def unpack_frames(
    source: File, folder: FilePath, *, overwrite: bool = False, progress: Progress | None = None, **settings: Any
) -> Iterator[Conversion]:
    """Write the frames of a .pcac file or a ROS recording into a folder, and yield the outcomes as `convert_many` does.

    A file has its frame's name, or else its number. Its format is `to`, or else the one that the frame came from.
    With to="rosbag2" the folder becomes one ROS 2 bag.
    progress: called with the frames done, and the frames in all.
    settings: the keywords of `convert`. `frame` may be a slice.
    """
    request, files = Request.of(**settings), _FileNames(os.fsdecode(folder))
    if request.to == ros.BAG_FOLDER:
        yield write_bag(source, files.folder, request, overwrite, progress)
        return
    with open_sequence(source, request) as sequence:
        digits = max(len(str(sequence.source_count - 1)), _LEAST_DIGITS)
        for done, frame in enumerate(sequence.frames, 1):
            try:
                cloud = frame.read()
                target = files.take(frame, request.to or _suffix_for(cloud, frame), digits)
                refuse_same_file(source, target)
                outcome = attempt(cloud, target, _for_one_frame(request), overwrite)
            except Exception as error:
                outcome = Conversion(source, files.folder, error=error.with_traceback(None))
            yield dataclasses.replace(outcome, source=f"{name_of(source) or 'the file'}: frame {frame.number}")
            if progress is not None:
                progress(done, sequence.count)


class _FileNames:
    """Paths that stay inside a folder whatever a frame is called, and that differ in more than letter case."""

    def __init__(self, folder: str) -> None:
        self.folder, self._taken = folder, set[str]()

    def take(self, frame: Frame, suffix: str, digits: int) -> str:
        parts = [names.escape(part, _UNSAFE) for part in (frame.name or "").removesuffix(suffix).split("/") if part]
        parts = [part.encode()[:_MAX_NAME_BYTES].decode(errors="ignore") for part in parts]
        stem = os.path.join(self.folder, *parts or [f"{frame.number:0{digits}}"])
        while (stem + suffix).casefold() in self._taken:
            stem += f"-{frame.number}"
        self._taken.add((stem + suffix).casefold())
        return stem + suffix


def _suffix_for(cloud: Cloud, frame: Frame) -> str:
    """PCD is the nearest to a ROS message among the formats of one cloud."""
    suffix = original_suffix(cloud, frame.name or "")
    return ".pcd" if suffix in (*ros.SUFFIXES, ros.BAG_FOLDER) else suffix


def _for_one_frame(request: Request) -> Request:
    """What is left to do with a frame that has been read."""
    keywords: dict[str, Any] = {"write_empty": request.bounds is None, "checks_drop": request.attributes is None}
    return Request.of(request.drop, topic=request.topic, **keywords, **request.options)
