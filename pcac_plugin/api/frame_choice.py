"""The frames that a user chooses from a source, each of which is read on request."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pcac_plugin.container.frame import Time
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import FrameChoiceError


class Frame(NamedTuple):
    """One frame, which is read on request."""

    number: int  # in its source, from 0
    name: str | None
    time: Time | None  # a recording's is in its cloud: see `time_of`
    read: Callable[[], Cloud]

    def time_of(self, cloud: Cloud) -> Time | None:
        """The frame's own time, or else its message's: the header's stamp, or the time of recording if that is 0."""
        facts = cloud.metadata.get("ros")
        if self.time is not None or not isinstance(facts, dict):
            return self.time
        return facts.get("stamp") or facts.get("log_time")


@dataclass
class FrameSequence:
    """The frames that were chosen from a source."""

    frames: Iterator[Frame]
    count: int
    source_count: int  # before the choice
    other_topics: tuple[str, ...] = ()


def chosen_frames(frame: int | str | slice | None, names: list[str | None], source: str | None) -> range:
    """Text is a frame's name or, if no frame has that name, its number."""
    every = range(len(names))
    if isinstance(frame, str):
        frame = names.index(frame) if frame in names else _parsed(frame)
    if frame is None:
        return every
    if isinstance(frame, slice) and every[frame] and every[frame].step > 0:
        return every[frame]
    if not isinstance(frame, slice | str) and -len(every) <= frame < len(every):
        return range(every[frame], every[frame] + 1)
    what = "in that range" if isinstance(frame, slice) else repr(frame)
    raise FrameChoiceError(
        f"{source or 'the input'}: there is no frame {what} among its {len(every):,}, numbered from 0"
    )


def only_frame(frame: int | str | slice | None, source: str | None) -> int | str:
    """The choice, if it is of one frame."""
    if frame is None or isinstance(frame, slice):
        raise FrameChoiceError(f"{source or 'the file'}: it holds frames; choose one with frame=")
    return frame


def _parsed(text: str) -> int | str:
    return int(text) if re.fullmatch(r"-?[0-9]+", text) else text
