"""GeoTIFF keys, in which LAS files before 1.4 state a coordinate system (OGC 19-008).

Three tags hold them: a directory of keys, and the doubles and the text that some keys point to.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import Any

Tags = dict[int, bytes]

_DIRECTORY, _DOUBLES, _TEXT = _TAGS = (34735, 34736, 34737)
_ENTRY = struct.Struct("<4H")  # key, tag that holds the value or 0, count, value or place; a head is as long
_CITATIONS = (3073, 1026, 2049)  # keys that name the system: the projected one, the whole, the geographic one


def from_tags(tags: Mapping[int, bytes]) -> dict[str, Any] | None:
    """The value that metadata holds, or None if there are no keys."""
    if not any(tags.get(_DIRECTORY, b"")[_ENTRY.size :]):
        return None
    return {"geotiff": {str(tag): tags[tag].hex() for tag in _TAGS if tag in tags}}


def to_tags(stated: Any) -> Tags:
    """The inverse of `from_tags`. Empty for a coordinate system in another form."""
    try:
        return {tag: bytes.fromhex(stated["geotiff"][str(tag)]) for tag in _TAGS if str(tag) in stated["geotiff"]}
    except (KeyError, TypeError, ValueError):
        return {}


def citation(tags: Tags) -> str:
    """The name that the keys give their system."""
    keys = keys_of(tags)
    names = (keys.get(key) for key in _CITATIONS)
    return next((name for name in names if name and isinstance(name, str)), "unnamed")


def keys_of(tags: Tags) -> dict[int, Any]:
    """Each key's number, double or text."""
    directory, keys = tags.get(_DIRECTORY, b"")[_ENTRY.size :], dict[int, Any]()
    for key, tag, count, value in _ENTRY.iter_unpack(directory[: len(directory) // _ENTRY.size * _ENTRY.size]):
        if tag == 0:
            keys[key] = value
        elif tag == _DOUBLES and len(tags.get(tag, b"")) >= 8 * (value + 1):
            [keys[key]] = struct.unpack_from("<d", tags[tag], 8 * value)
        elif tag == _TEXT:
            keys[key] = tags.get(tag, b"")[value : value + count].decode("latin-1").strip("|\0 ")
    return keys


def tags_of(keys: Mapping[int, int]) -> Tags:
    """The inverse of `keys_of`, for keys that are whole numbers."""
    entries = [(1, 1, 0, len(keys)), *((key, 0, 1, keys[key]) for key in sorted(keys))]
    return {_DIRECTORY: b"".join(_ENTRY.pack(*entry) for entry in entries)}
