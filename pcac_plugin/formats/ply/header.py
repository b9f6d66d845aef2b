"""The PLY header, parsed and composed."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pcac_plugin.formats.fields import ByteOrder, check_distinct
from pcac_plugin.formats.source import SourceFile, check_field_count, parse_count
from pcac_plugin.model.errors import CorruptError, UnsupportedError

BYTE_ORDERS: dict[str, ByteOrder] = {"binary_little_endian": "<", "binary_big_endian": ">", "ascii": "="}
DEFAULT_ENCODING = "binary_little_endian"
COMMENT_KEYWORDS = ("comment", "obj_info")
_CLASSIC = ("char", "uchar", "short", "ushort", "int", "uint", "float", "double")
_SIZED = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "float32", "float64")
_RARE = ("int64", "uint64", "float16", "bool")  # not in the specification, but some programs write them
TYPES = {word: np.dtype(name) for word, name in zip(_CLASSIC + _SIZED + _RARE, 2 * _SIZED + _RARE, strict=True)}


class PlyProperty(NamedTuple):
    name: str
    dtype: np.dtype
    count_type: np.dtype | None = None  # set for a list


class PlyElement(NamedTuple):
    name: str
    rows: int
    properties: list[PlyProperty]

    @property
    def has_lists(self) -> bool:
        return any(one.count_type is not None for one in self.properties)


@dataclass
class PlyHeader:
    encoding: str = ""
    comments: list[str] = field(default_factory=list)  # whole lines, with their keyword
    elements: list[PlyElement] = field(default_factory=list)
    type_words: list[str] = field(default_factory=list)  # those in use besides the classic ones, such as "float32"

    def words(self) -> dict[np.dtype, str]:
        """The word for each type that this file can hold."""
        return {TYPES[word]: word for word in [*_CLASSIC, *self.type_words]}

    def compose(self) -> bytes:
        words = self.words()
        lines = ["ply", f"format {self.encoding} 1.0", *self.comments]
        for element in self.elements:
            lines.append(f"element {element.name} {element.rows}")
            for name, dtype, count_type in element.properties:
                prefix = "" if count_type is None else f"list {words[count_type]} "
                lines.append(f"property {prefix}{words[dtype]} {name}")
        return "\n".join([*lines, "end_header\n"]).encode(errors="surrogateescape")


def parse(source: SourceFile) -> PlyHeader:
    lines = source.header_lines("end_header")
    if next(lines).strip().lower() != "ply":
        raise CorruptError("this is not a PLY file: its first line is not 'ply'")
    header = PlyHeader()
    field_count = 0
    for line in lines:
        if line.strip() == "end_header":
            break
        _parse_line(header, line)
        check_field_count(field_count := field_count + line.lstrip().startswith(("element", "property")))
    if not header.encoding:
        raise CorruptError("the header has no format line")
    check_distinct(element.name for element in header.elements)
    for element in header.elements:
        check_distinct(one.name for one in element.properties)
        if element.rows and not element.properties:
            raise CorruptError(f"the element {element.name!r} has {element.rows:,} rows but no properties")
    return header


def _parse_line(header: PlyHeader, line: str) -> None:
    match line.split():
        case []:
            pass
        case [keyword, *_] if keyword.lower() in COMMENT_KEYWORDS:
            header.comments.append(line.lstrip())
        case ["format", encoding, version]:
            if encoding not in BYTE_ORDERS or version not in ("1.0", "1"):
                raise UnsupportedError(f"unknown PLY format: {line[:80]!r}")
            header.encoding = encoding
        case ["element", name, count]:
            header.elements.append(PlyElement(name, parse_count(count, f"the count of {name!r}"), []))
        case ["property", "list", count_word, word, name] if header.elements:
            if (count_type := _type(header, count_word)).kind not in "iu":
                raise CorruptError(f"the list {name!r} has lengths of type {count_word}")
            header.elements[-1].properties.append(PlyProperty(name, _type(header, word), count_type))
        case ["property", word, *name] if header.elements and name:
            header.elements[-1].properties.append(PlyProperty(" ".join(name), _type(header, word)))
        case _:
            raise CorruptError(f"the header line {line[:80]!r} is not PLY")


def _type(header: PlyHeader, word: str) -> np.dtype:
    if word not in TYPES:
        raise UnsupportedError(f"unknown PLY type {word[:40]!r}")
    if word not in _CLASSIC and word not in header.type_words:
        header.type_words.append(word)
    return TYPES[word]
