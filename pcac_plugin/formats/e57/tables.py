"""The records of an E57 table (a compressed vector), a block at a time."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from pye57 import libe57

from pcac_plugin.formats.e57.prototype import STATES, Prototype
from pcac_plugin.model.errors import CorruptError

Block = dict[str, np.ndarray]  # some records, by field

BLOCK_RECORDS = 1 << 16  # so that a false count sets no memory aside
_BUFFER_TYPES = {"integer": "q", "scaled": "q", "single": "f", "double": "d"}


def read(table: Any, prototype: Prototype, block_records: int = BLOCK_RECORDS) -> Iterator[Block]:
    """The values of the prototype's fields, which may be fewer than the table's."""
    arrays = {name: np.empty(block_records, "q" if one.kind == "integer" else "d") for name, one in prototype.items()}
    total = 0
    if table.childCount():
        with contextlib.closing(table.reader(_buffers(table, arrays, scales=True))) as reader:
            while count := reader.read():
                total += count
                yield {name: array[:count].astype(prototype[name].dtype) for name, array in arrays.items()}
    if total != table.childCount():
        raise CorruptError(f"{table.pathName()} has {total:,} of its {table.childCount():,} records")


def write(table: Any, prototype: Prototype, blocks: Iterable[Block]) -> None:
    """Fill a new table with values that its prototype holds, in blocks of at most BLOCK_RECORDS."""
    arrays = {name: np.zeros(BLOCK_RECORDS, _BUFFER_TYPES[encoding.kind]) for name, encoding in prototype.items()}
    is_empty = True
    with contextlib.closing(table.writer(_buffers(table, arrays, scales=False))) as writer:
        for block in blocks:
            for name, values in block.items():
                arrays[name][: len(values)] = prototype[name].to_stored(values)
            writer.write(len(values))
            is_empty = False
        if is_empty:
            writer.write(0)  # an empty table needs an empty packet, which would spoil any other


def join(blocks: Iterable[Block], prototype: Prototype) -> Block:
    parts = [{name: np.empty(0, encoding.dtype) for name, encoding in prototype.items()}, *blocks]
    return {name: np.concatenate([part[name] for part in parts]) for name in prototype}


class Extents(dict[str, list[float]]):
    """The least and the greatest finite value of each field. The coordinates of invalid points are passed over."""

    def add(self, block: Block) -> None:
        valid = {name: block[state] == 0 for axes, state in STATES.items() if state in block for name in axes}
        for name, values in block.items():
            counted = np.isfinite(values) & valid.get(name, True)
            if len(values := values if counted.all() else values[counted]):
                limits = [values.min().item(), values.max().item(), *self.get(name, ())]
                self[name] = [min(limits), max(limits)]


def _buffers(table: Any, arrays: Block, scales: bool) -> Any:
    buffers = libe57.VectorSourceDestBuffer()
    for name, array in arrays.items():
        buffers.append(libe57.SourceDestBuffer(table.destImageFile(), name, array, len(array), True, scales))
    return buffers
