"""The small types that the container's structures are made of (spec/container.md, "Types")."""

from __future__ import annotations

import io
from collections.abc import Iterable
from typing import Any, BinaryIO

import construct as cs
import numpy as np

from pcac_plugin.model.errors import CorruptError, UnsupportedError

USUAL_NAMES = (
    *("colors", "normals", "alpha", "intensity", "covariances", "curvature", "label", "ring"),
    *("f_dc", "f_rest", "opacity", "scale", "rot"),
    *("return_number", "number_of_returns", "scan_direction_flag", "edge_of_flight_line", "classification"),
    *("synthetic", "key_point", "withheld", "overlap", "scanner_channel", "scan_angle_rank", "scan_angle"),
    *("user_data", "point_source_id", "gps_time", "nir"),
)
DTYPES = ("b1", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16", "f16", "c32")
USUAL_SHAPES = ((), (1,), (3,))

_SINGLE, _DOUBLE = 6, 7  # in place of a Real's decimal places
_FLOATS = {_SINGLE: cs.Float32l, _DOUBLE: cs.Float64l}
_SHIFTS = tuple(range(0, 63, 7))
_BIG_ENDIAN, _SHAPE_SHIFT = 16, 5


class _Uint(cs.Construct):
    """construct's VarInt, but of at most 9 bytes: that one reads on for as long as a damaged file tells it to."""

    def read(self, stream: BinaryIO) -> int:
        """What `parse_stream` gives, in a tenth of the time."""
        return self._parse(stream, None, "")

    def _parse(self, stream: BinaryIO, context: Any, path: str) -> int:
        value = 0
        for shift in _SHIFTS:
            if not (byte := stream.read(1)):
                raise cs.StreamError("a number is cut short", path=path)
            value |= (byte[0] & 127) << shift
            if byte[0] < 128:
                return value
        raise cs.IntegerError("a number runs past 9 bytes", path=path)

    def _build(self, value: int, stream: BinaryIO, context: Any, path: str) -> int:
        rest, groups = int(value), bytearray()
        while rest > 127:
            groups.append(rest & 127 | 128)
            rest >>= 7
        groups.append(rest)
        stream.write(groups)
        return value


Uint = _Uint()


class _Blob(cs.Construct):
    """Bytes after their count."""

    def _parse(self, stream: BinaryIO, context: Any, path: str) -> bytes:
        return cs.stream_read(stream, Uint._parse(stream, context, path), path)

    def _build(self, data: bytes, stream: BinaryIO, context: Any, path: str) -> bytes:
        Uint._build(len(data), stream, context, path)
        stream.write(data)
        return data


Blob = _Blob()


def build_uints(numbers: Iterable[int]) -> bytes:
    stream = io.BytesIO()
    for number in numbers:
        Uint._build(number, stream, None, "")
    return stream.getvalue()


def parse_uints(data: bytes, what: str) -> np.ndarray:
    """The inverse of `build_uints`, as int64. It is quick for very many."""
    groups = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(groups < 128) + 1
    lengths = np.diff(ends, prepend=0)
    if lengths.sum() != len(groups) or lengths.max(initial=0) > 9:
        raise CorruptError(f"{what} has a number that is cut short or runs past 9 bytes")
    shifts = 7 * (np.arange(len(groups)) - np.repeat(ends - lengths, lengths))
    return np.add.reduceat((groups & 127).astype(np.int64) << shifts, ends - lengths)


class Code(cs.Adapter):
    """A byte to which a later release may give new values. What follows a new one is unknown, so parsing stops."""

    def __init__(self, meaning: str, known: Iterable[int]) -> None:
        super().__init__(cs.Byte)
        self._meaning, self._known = meaning, frozenset(known)

    def _decode(self, code: int, context: Any, path: str) -> int:
        if code not in self._known:
            raise UnsupportedError(f"it has the unknown {self._meaning} {code}")
        return code

    def _encode(self, code: int, context: Any, path: str) -> int:
        return code


class _Real(cs.Construct):
    """A float64, which takes a byte or two when it has few decimal digits."""

    def _parse(self, stream: BinaryIO, context: Any, path: str) -> float:
        signed_digits, places = divmod(Uint._parse(stream, context, path), 8)
        if places in _FLOATS:
            return _FLOATS[places]._parse(stream, context, path)
        return float(-(signed_digits // 2) if signed_digits % 2 else signed_digits // 2) / 10**places

    def _build(self, value: float, stream: BinaryIO, context: Any, path: str) -> float:
        size = abs(value)
        for places in range(_SINGLE):
            if size * 10**places < 1 << 45 and (digits := round(size * 10**places)) / 10**places == size:
                Uint._build((2 * digits + (value < 0)) * 8 + places, stream, context, path)
                return value
        form = _SINGLE if abs(value) < 1e38 and float(np.float32(value)) == value else _DOUBLE
        Uint._build(form, stream, context, path)
        return _FLOATS[form]._build(value, stream, context, path)


class _Name(cs.Construct):
    """An attribute's name: one byte if it is a usual one."""

    def _parse(self, stream: BinaryIO, context: Any, path: str) -> str:
        code = Uint._parse(stream, context, path)
        if code < len(USUAL_NAMES):
            return USUAL_NAMES[code]
        return cs.stream_read(stream, code - len(USUAL_NAMES), path).decode("utf-8", "surrogatepass")

    def _build(self, name: str, stream: BinaryIO, context: Any, path: str) -> str:
        usual = name in USUAL_NAMES
        text = b"" if usual else name.encode("utf-8", "surrogatepass")
        Uint._build(USUAL_NAMES.index(name) if usual else len(USUAL_NAMES) + len(text), stream, context, path)
        stream.write(text)
        return name


class _Type(cs.Construct):
    """A dtype and the shape of one point's value: one byte if the shape is a usual one."""

    def _parse(self, stream: BinaryIO, context: Any, path: str) -> tuple[str, tuple[int, ...]]:
        (code,) = cs.stream_read(stream, 1, path)
        form = code >> _SHAPE_SHIFT
        if form > len(USUAL_SHAPES):
            raise UnsupportedError(f"a field has the unknown type {code}")
        if form < len(USUAL_SHAPES):
            shape: tuple[int, ...] = USUAL_SHAPES[form]
        else:
            (rank,) = cs.stream_read(stream, 1, path)
            shape = tuple(Uint._parse(stream, context, path) for _ in range(rank))
        name = (">" if code & _BIG_ENDIAN else "<") + DTYPES[code % _BIG_ENDIAN]
        try:
            return np.dtype(name).str, shape
        except TypeError:
            raise UnsupportedError(f"this platform lacks the dtype {name}") from None

    def _build(self, value: tuple[str, tuple[int, ...]], stream: BinaryIO, context: Any, path: str) -> Any:
        dtype, shape = value
        form = USUAL_SHAPES.index(shape) if shape in USUAL_SHAPES else len(USUAL_SHAPES)
        stream.write(bytes([DTYPES.index(dtype[1:]) | _BIG_ENDIAN * (dtype[0] == ">") | form << _SHAPE_SHIFT]))
        if shape not in USUAL_SHAPES:
            stream.write(bytes([len(shape)]) + build_uints(shape))
        return value


Real = _Real()
Name = _Name()
Type = _Type()
