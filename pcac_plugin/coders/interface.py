"""What every row of the table of coders can do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pcac_plugin.container.header import Header, Stream
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.options import Options

UPSAMPLED = "upsampled"  # in the metadata of a chunk's cloud: the stream that its positions were decoded from
SCENE = "scene"  # there too: the `Scene` that its splats are a part of
WHOLE_BOX = "whole_box"  # and the bounds of the cloud that it was cut from, if colours are lossy


class CodedField(NamedTuple):
    """One field of one chunk, coded."""

    streams: list[Stream]
    order: np.ndarray | None = None  # positions only: the chunk decodes to its points in this order
    decoded: Callable[[], np.ndarray] | None = None  # lossy colour only: the RGB that a reader will get
    changed: Mapping[int, np.ndarray] | None = None  # positions only: the fields that were coded with them, as decoded


class FieldCoder(ABC):
    """Codes fields of one chunk. It is given them in the header's order, so it may remember the earlier ones."""

    def __init__(self, header: Header, count: int) -> None:
        self.header, self.count = header, count

    @abstractmethod
    def encode(self, field: int, cloud: Cloud, options: Options) -> CodedField:
        """Code the field with this index in the header. After the positions, `cloud` is in decoded order."""

    @abstractmethod
    def decode(self, field: int, streams: Sequence[Stream], positions: np.ndarray | None) -> np.ndarray:
        """The field's values. `positions` is None while they are the field to decode."""

    def takes(self, field: int, cloud: Cloud, options: Options) -> bool:
        """Whether it suits these values. A coder that can refuse is asked just before `encode`."""
        return True

    def needs(self, field: int, streams: Sequence[Stream]) -> list[int]:
        """The earlier attributes that must be decoded before this one."""
        return []
