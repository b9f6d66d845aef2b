"""Write the parts of a file in turn, and its index last."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, BinaryIO

import numpy as np

from pcac_plugin.container import layout, limits, payloads, values
from pcac_plugin.container.embedding import build_embedding_part
from pcac_plugin.container.header import Header, Stream
from pcac_plugin.container.index import NO_BOUNDS, leading_parts, read_index
from pcac_plugin.container.source import Source
from pcac_plugin.model import crs
from pcac_plugin.model.bounds import Box
from pcac_plugin.model.embedding import is_embedding

_SPARE_HEADER_SHARE = 0.001  # of a file's size, which a second copy of its header may cost
_SPARE_HEADER_FRAMING_BYTES = 20  # at most: its part's start and checksum, and its entry in the index
_COPY_BYTES = 1 << 22


class Builder:
    """Writes to an empty, seekable file. `metadata` is read for its embedding only."""

    def __init__(self, file: BinaryIO, header: Header, metadata: Mapping[str, Any]) -> None:
        self.count = 0
        self._file, self._header = file, header
        self._entries: list[dict[str, Any]] = []
        self._totals: Counter[int] = Counter()
        self._chunks = self._group_start = self._label = self._group_chunks = self._metadata_bytes = 0
        file.write(layout.SIGNATURE)
        self._embedding = metadata["embedding"] if is_embedding(metadata.get("embedding")) else None
        if self._embedding is not None:
            file.write(build_embedding_part(self._embedding))
        self._header_offset = file.tell()
        file.write(layout.build_part(layout.HEADER, payloads.build_header(header, 0)))

    def add_metadata(self, metadata: Mapping[str, Any]) -> None:
        if rest := {key: value for key, value in metadata.items() if key != "embedding" or not is_embedding(value)}:
            payload = values.pack(crs.storable(rest))
            self._metadata_bytes = values.unpacked_bytes(payload)
            self.add_part(layout.METADATA, payload)

    def withdraw_embedding(self) -> None:
        """Turn the embedding at the head of the file into padding."""
        if self._embedding is not None:
            self._file.seek(len(layout.SIGNATURE))
            self._file.write(
                layout.build_part(layout.PADDING, bytes(len(layout.build(layout.Embedding, self._embedding))))
            )
            self._file.seek(0, os.SEEK_END)

    def add_order(self, labels: np.ndarray) -> None:
        """Start a group of chunks that interleave. Each point's label is its chunk's place in the group, from 0."""
        self._group_start, self._label, self._group_chunks = self.count, 0, int(labels.max()) + 1
        order = payloads.Order(self.count, self._group_chunks, labels)
        self.add_part(layout.ORDER, payloads.build_order(order), chunks=order.chunks)

    def add_chunk(self, points: int, streams: list[Stream], bounds: Box | None) -> None:
        if self._label < self._group_chunks:
            self._label += 1
        else:
            self._group_start, self._label, self._group_chunks = self.count, 0, 0
        chunk = payloads.Chunk(self._chunks, self._group_start, self._label, points, streams)
        corners = NO_BOUNDS if bounds is None else bounds.low + bounds.high
        self.add_part(layout.CHUNK, payloads.build_chunk(chunk, self._header), count=points, bounds=corners)
        for field, coder, data in streams:
            self._totals[payloads.stream_kind(field, coder, self._header)] += len(data)
        self._chunks += 1
        self.count += points

    def add_part(self, tag: bytes, payload: bytes, **facts: Any) -> None:
        self._entries.append(_write_part(self._file, tag, payload) | facts)

    def finish(self, header: Header) -> None:
        """Write the index, and the header again with the count. Only its colour range may have changed."""
        payload = payloads.build_header(header, self.count)
        is_cheap = len(payload) + _SPARE_HEADER_FRAMING_BYTES <= _SPARE_HEADER_SHARE * self._file.tell()
        if is_cheap or (self._chunks > limits.MAX_GROUP_CHUNKS and not header.palette):
            self.add_part(layout.SPARE_HEADER, payload)
        least_bytes = limits.least_file_bytes(header.fields, self.count, self._chunks, self._metadata_bytes)
        if least_bytes > self._file.tell():  # or readers would take the file for a decompression bomb
            self.add_part(layout.PADDING, bytes(least_bytes - self._file.tell()))
        totals = [{"kind": kind, "stream_bytes": size} for kind, size in self._totals.items()]
        _write_index(self._file, self._entries, totals)
        self._file.seek(self._header_offset)
        self._file.write(layout.build_part(layout.HEADER, payload))


def copy_with_parts(source: Source, file: BinaryIO, tag: bytes, new_payloads: Iterable[bytes]) -> None:
    """Copy a file of one cloud, with further optional parts at the end of its body."""
    *_, head = leading_parts(source)
    index = read_index(source, head.end)
    end = head.end + index.body_bytes
    for offset in range(0, end, _COPY_BYTES):
        file.write(source.read(offset, min(_COPY_BYTES, end - offset)))
    _write_index(file, [*index.entries, *(_write_part(file, tag, payload) for payload in new_payloads)], index.totals)


def _write_part(file: BinaryIO, tag: bytes, payload: bytes) -> dict[str, Any]:
    """Returns its entry in the index."""
    part = layout.build_part(tag, payload)
    file.write(part)
    return {"tag": tag, "part_bytes": len(part), "chunks": None, "count": None, "bounds": None}


def _write_index(file: BinaryIO, entries: list[Any], totals: list[Any]) -> None:
    index = {"entries": entries, "totals": totals, "body_bytes": sum(entry["part_bytes"] for entry in entries)}
    _write_part(file, layout.INDEX, layout.build(layout.Index, index))
