"""Metadata as JSON text, followed by the bytes of its arrays (spec/container.md, "Values")."""

from __future__ import annotations

import functools
import io
import json
import math
import re
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from pcac_plugin.container import layout, limits
from pcac_plugin.container.array_filter import Filter, filter_array, restore_array
from pcac_plugin.container.deflate import deflate, inflate
from pcac_plugin.model.errors import CorruptError, LimitError

_DTYPE = re.compile(r"[<>|](b1|[iufcSU][1-9]\d{0,8}|[mM]8(\[([1-9]\d{0,5})?[A-Za-z]{1,2}\])?)")
_OBJECT_BYTES = 32  # of memory, at worst, for a byte of text
_TOO_DEEP = f"metadata is nested past the format's limit of {limits.MAX_NESTING} levels"


def pack(value: Any) -> bytes:
    """Raises ValueError for a type that metadata cannot hold."""
    pieces: list[bytes] = []
    text = json.dumps(_flatten(value, pieces, ()), separators=(",", ":"), ensure_ascii=False)
    encoded = text.encode("utf-8", "surrogatepass")
    sizes = {"text_bytes": len(encoded), "data_bytes": sum(map(len, pieces))}
    return layout.build(layout.Value, {**sizes, "packed": deflate([encoded, *pieces])})


def unpacked_bytes(payload: bytes) -> int:
    """The most memory that `unpack` can take."""
    value = layout.parse(layout.Value, payload, "metadata")
    return int(_OBJECT_BYTES * value.text_bytes + value.data_bytes)


def unpack(payload: bytes, allowed_bytes: float) -> Any:
    value = layout.parse(layout.Value, payload, "metadata")
    limits.check_size("metadata", unpacked_bytes(payload), allowed_bytes)
    data = io.BytesIO(inflate(value.packed, value.text_bytes + value.data_bytes, "metadata"))
    try:
        text = data.read(value.text_bytes).decode("utf-8", "surrogatepass")
        restored = _restore(json.loads(text, object_pairs_hook=tuple, parse_constant=_not_json), data, 0)
    except RecursionError:
        raise LimitError(_TOO_DEEP) from None
    except (ValueError, TypeError, OverflowError) as error:
        raise CorruptError(f"metadata is malformed: {error}") from None
    if data.read(1):
        raise CorruptError("metadata has bytes left over")
    return restored


def _flatten(value: Any, pieces: list[bytes], keys: tuple[Any, ...]) -> Any:
    """A tree that JSON holds exactly, in which every object names a type. `keys` lead to the value."""
    if len(keys) > limits.MAX_NESTING:
        raise LimitError(_TOO_DEEP)
    match value:
        case np.ndarray() | np.generic() if _DTYPE.fullmatch(value.dtype.str) and not hasattr(value, "mask"):
            used, filtered = filter_array(np.asarray(value))
            pieces += filtered
            if isinstance(value, np.generic):
                return {"scalar": value.dtype.str}
            return {"array": [value.dtype.str, value.shape, int(used.repeats), used.lag]}
        case float() if not math.isfinite(value):
            pieces.append(struct.pack("<d", value))
            return {"float": 8}
        case None | int() | float() | str():
            return value
        case bytes() | bytearray():
            pieces.append(bytes(value))
            return {"bytes": len(value)}
        case list() | tuple():
            items = [_flatten(item, pieces, (*keys, at)) for at, item in enumerate(value)]
            return items if isinstance(value, list) else {"tuple": items}
        case Mapping():
            return {"dict": [_flatten(half, pieces, (*keys, item[0])) for item in value.items() for half in item]}
    place = "".join(f"[{key!r}]" for key in keys)
    kind = f"an array of {value.dtype}" if type(value) is np.ndarray else f"a {type(value).__name__}"
    raise ValueError(f"metadata{place} is {kind}, which a .pcac file cannot hold")


def _restore(node: Any, data: io.BytesIO, depth: int) -> Any:
    if depth > limits.MAX_NESTING:
        raise LimitError(_TOO_DEEP)
    if isinstance(node, list):
        return [_restore(item, data, depth + 1) for item in node]
    if not isinstance(node, tuple):  # of an object's members
        return node
    match node:
        case [("dict", list(items))]:
            halves = _restore(items, data, depth)
            return dict(zip(halves[::2], halves[1::2], strict=True))
        case [("tuple", list(items))]:
            return tuple(_restore(items, data, depth))
        case [("bytes", size)] if _are_counts(size):
            return _take(data, size)
        case [("float", int(8))]:
            return struct.unpack("<d", _take(data, 8))[0]
        case [("scalar", str(dtype))]:
            return _take_array(data, dtype, [], Filter())[()]
        case [("array", [str(dtype), list(shape), (0 | 1) as repeats, lag])] if _are_counts(*shape, repeats, lag):
            return _take_array(data, dtype, shape, Filter(bool(repeats), lag))
    raise ValueError(f"unknown object {str(node)[:40]}")


def _are_counts(*numbers: Any) -> bool:
    return all(type(number) is int and number >= 0 for number in numbers)


def _not_json(word: str) -> None:
    raise ValueError(f"{word} is not JSON")


def _take(data: io.BytesIO, size: int) -> bytes:
    taken = data.read(size)
    if len(taken) != size:
        raise ValueError("a value runs past its end")
    return taken


def _take_array(data: io.BytesIO, dtype: str, shape: list[Any], used: Filter) -> np.ndarray:
    if not _DTYPE.fullmatch(dtype) or len(shape) > 64:
        raise ValueError("an array has a bad dtype or shape")
    return restore_array(functools.partial(_take, data), np.dtype(dtype), math.prod(shape), used).reshape(shape)
