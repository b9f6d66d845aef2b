"""What the container and the stream coders agree on: the facts of a file, and the streams of a chunk."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple


class Field(NamedTuple):
    """One array of the cloud."""

    name: str
    dtype: str  # as NumPy spells it, with byte order: "<f4"
    shape: tuple[int, ...]  # of one point's value


class LossyColor(NamedTuple):
    """How "colors" is quantised."""

    profile: str
    q: float  # the step, in 255ths of the colour range
    r: float  # distance between reference points, in the positions' units
    alpha: float = 0.0  # paper profile only
    beta: float = 0.0


@dataclass(frozen=True)
class Header:
    """Everything that decoding a chunk needs beside its point count and streams."""

    fields: tuple[Field, ...]  # positions first, then the attributes in order
    color_range: int
    model: bytes  # names the networks' weights by hash
    keep_order: bool
    lossy: LossyColor | None = None
    steps: tuple[tuple[int, float], ...] = ()  # fields that were rounded, with their steps: a record, not for decoding
    target: tuple[str, float] | None = None  # "psnr" or "bpp" and its value, if q was found for one: a record too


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


class Stream(NamedTuple):
    """One coder's bytes for one field of one chunk."""

    field: int  # index into Header.fields
    coder: int
    data: bytes
