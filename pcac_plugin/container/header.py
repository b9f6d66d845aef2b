"""What the container and the stream coders agree on: the facts of a file, and the streams of a chunk."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np

from pcac_plugin.runtime.properties import cached_property

# What the header's bytes mean. A released code never changes, and 3 stays unknown for the conformance vectors.
COLOR_RANGE_CODES = {1: 0, 255: 1, 65535: 2, 511: 9, 1023: 10, 2047: 11, 4095: 12, 8191: 13, 16383: 14}
PROFILE_CODES = {"multiscale": 1, "paper": 2, "rounded": 4}  # 0: the colours are exact
KEEPS_ORDER, RESAMPLED, READER_ROUNDS, LOSSY_SPLATS = 1, 4, 8, 16  # bits of one byte; that of value 2 stays unknown
HAS_PALETTE = 32
POINTS_CODES = (RESAMPLED, LOSSY_SPLATS, *(bit | kept for bit in (0, READER_ROUNDS, HAS_PALETTE) for kept in (0, 1)))
TARGET_CODES = {"psnr": 1, "bpp": 2}  # 0: q was given


class Field(NamedTuple):
    """One array of the cloud."""

    name: str
    dtype: str  # as NumPy spells it, with byte order: "<f4"
    shape: tuple[int, ...]  # of one point's value

    @property
    def size_bytes(self) -> int:
        """Of one point's value."""
        return int(self.dtype[2:]) * math.prod(self.shape)


class LossyColor(NamedTuple):
    """How "colors" is quantised."""

    profile: str
    q: float  # the step, in 255ths of the colour range
    r: float  # distance between reference points, in the positions' units; the rounded profile ignores it
    alpha: float = 0.0  # paper profile only
    beta: float = 0.0


class MovedFrame(Protocol):
    """What the previous frame predicts of one chunk (spec/motion.md). A method gives None if it is not in use."""

    def forecast(self, origin: Sequence[float] | None = None) -> np.ndarray | None:
        """(N, 3) voxels, counted from `origin` or from the chunk's lowest corner."""

    def color_offsets(self, positions: np.ndarray) -> np.ndarray | None:
        """What lossy colours, from 0 to 255, are coded relative to."""


@dataclass(frozen=True)
class Header:
    """Everything that decoding a chunk needs beside its point count and streams."""

    fields: tuple[Field, ...]  # positions first, then the attributes in order
    color_range: int
    model: bytes  # names the networks' weights by hash
    keep_order: bool
    lossy: LossyColor | None = None
    steps: tuple[tuple[int, float], ...] = ()  # fields that were rounded, with their steps: mostly just a record
    target: tuple[str, float] | None = None  # "psnr" or "bpp" and its value, if q was found for one: a record too
    resample: float | None = None  # the step of the grid that the points were resampled on: a record too
    reader_rounds: bool = False  # the positions were coded as they came, and a reader rounds them to the first step
    splat_q: float | None = None  # the quality of lossy splats: a record too
    palette: bytes = b""  # rows of harmonics that all chunks share, as the packed coder writes them
    motion: MovedFrame | None = None  # never stored: a chunk gets it from a stream of its own

    def as_exact(self) -> Header:
        """The header under which exact colours in a lossy file are coded."""
        return replace(self, lossy=None, target=None)

    @cached_property
    def lossy_field(self) -> int | None:
        """The index of "colors", if they are lossy."""
        return [field.name for field in self.fields].index("colors", 1) if self.lossy else None


class Coder(IntEnum):
    """The stream coders."""

    OCTREE = 1
    LEARNED_COLOR = 2
    MULTISCALE = 3
    PAPER_REFERENCES = 4
    PAPER_COEFFICIENTS = 5
    COLOR_EXCEPTIONS = 6
    COLUMNS = 7
    COLOR_FORM = 8
    EXACT_COLOR = 9  # empty: in this chunk of a lossy file, the colours are exact
    PLANES = 10
    UPSAMPLING = 13
    PACED_COLUMNS = 16
    CAMERA = 17
    INTENSITY = 18
    SPLATS = 19
    PACKED = 20
    MOTION = 22
    DIFFERENCE = 23


PREDICTING_CODERS = Coder.MOTION, Coder.DIFFERENCE  # those that use the previous frame


class Stream(NamedTuple):
    """One coder's bytes for one field of one chunk."""

    field: int  # index into Header.fields
    coder: int
    data: bytes
