"""construct's Struct, Array and PrefixedArray, made quick: a small cloud would spend most of its time in those.

They make no context of their own. A field's condition sees the fields before it, and nothing else.
"""

from __future__ import annotations

from typing import Any, BinaryIO

import construct as cs

from pcac_plugin.container.scalars import Uint


class Record(cs.Struct):
    """Named fields, one after another."""

    def __init__(self, *fields: Any) -> None:
        super().__init__(*fields)
        self._fields = [(field.name, field.subcon) for field in fields]

    def _parse(self, stream: BinaryIO, context: Any, path: str) -> cs.Container:
        record: cs.Container = cs.Container()
        for name, kind in self._fields:
            record[name] = kind._parse(stream, record, path)
        return record

    def _build(self, record: Any, stream: BinaryIO, context: Any, path: str) -> Any:
        for name, kind in self._fields:
            kind._build(record[name], stream, record, path)
        return record


class Repeated(cs.Array):
    """A fixed number of items."""

    def _parse(self, stream: BinaryIO, context: Any, path: str) -> list[Any]:
        return [self.subcon._parse(stream, context, path) for _ in range(self.count)]

    def _build(self, items: list[Any], stream: BinaryIO, context: Any, path: str) -> list[Any]:
        for item in items:
            self.subcon._build(item, stream, context, path)
        return items


class ListOf(cs.Subconstruct):
    """Items after their count."""

    def _parse(self, stream: BinaryIO, context: Any, path: str) -> list[Any]:
        return [self.subcon._parse(stream, context, path) for _ in range(Uint._parse(stream, context, path))]

    def _build(self, items: list[Any], stream: BinaryIO, context: Any, path: str) -> list[Any]:
        Uint._build(len(items), stream, context, path)
        for item in items:
            self.subcon._build(item, stream, context, path)
        return items
