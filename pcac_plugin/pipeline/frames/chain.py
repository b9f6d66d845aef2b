"""Frames that are predicted from the one before, and the decoded frames that they need (spec/frames.md)."""

from __future__ import annotations

import copy
from typing import Any

from pcac_plugin.container.frame import FrameParts
from pcac_plugin.container.header import Field
from pcac_plugin.container.limits import MAX_REFERENCE_POINTS
from pcac_plugin.model.cloud import Cloud, copy_points
from pcac_plugin.model.errors import CorruptError, naming
from pcac_plugin.pipeline.reader import Reader


class Link:
    """A frame that the next may be predicted from. It is decoded once, when needed, and then lets go of its chain."""

    def __init__(self, reader: ChainedReader, number: int) -> None:
        self.number = number
        self._state: ChainedReader | Cloud = reader

    def cloud(self) -> Cloud:
        """Not to be changed."""
        waiting, link = [], self
        while link is not None and isinstance(reader := link._state, ChainedReader):
            waiting.append((link, reader))
            link = reader.before  # type: ignore[assignment]
        while waiting:  # from the oldest, which is then freed
            link, reader = waiting.pop()
            link.keep(reader.read_points())
        assert isinstance(self._state, Cloud)
        return self._state

    def keep(self, cloud: Cloud) -> None:
        self._state = cloud


class ChainedReader(Reader):
    """One frame. `link` is for the next frame, if that may be predicted from this one."""

    def __init__(self, parts: FrameParts, before: Link | None, **limits: Any) -> None:
        super().__init__(parts, **limits)
        self.before, self.link = before if parts.is_predicted else None, None
        with naming(parts.name):
            if parts.is_predicted and (before is None or before.number + 1 != parts.number):
                raise CorruptError("the frame that it is predicted from is lost")
            if parts.is_reference and len(self) > MAX_REFERENCE_POINTS:
                raise CorruptError(f"no frame can be predicted from its {len(self):,} points")
        if parts.is_reference:  # the copy has no link, since a cycle would keep decoded frames alive
            self.link = Link(copy.copy(self), parts.number)

    def keep(self, cloud: Cloud) -> None:
        """Spare the link its decoding, given all of this frame's points and fields."""
        if self.link is not None:
            self.link.keep(self._finish(copy_points(cloud), {}))

    def read_points(self) -> Cloud:
        """Every field, without the metadata."""
        return self._finish(super()._read_all(self._fields(None)), {})

    def _previous_frame(self) -> Cloud | None:
        return None if self.before is None else self.before.cloud()

    def _read_all(self, fields: list[Field]) -> Cloud:
        cloud = super()._read_all(fields)
        if len(fields) == len(self._contents.header.fields):
            self.keep(cloud)
        return cloud
