"""Write the parts of a file in turn, and its index last."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from pcac_plugin.container import layout, limits, payloads, values
from pcac_plugin.container.embedding import build_embedding_part
from pcac_plugin.container.header import Header, Stream
from pcac_plugin.container.index import NO_BOUNDS
from pcac_plugin.model.bounds import Box
from pcac_plugin.model.embedding import is_embedding


class Builder:
    """Writes to an empty, seekable file. `metadata` is read for its embedding only."""

    def __init__(self, file: BinaryIO, header: Header, metadata: Mapping[str, Any]) -> None:
        self.count = 0
        self._file, self._header = file, header
        self._entries: list[dict[str, Any]] = []
        self._totals: Counter[int] = Counter()
        self._chunks = self._group_start = self._label = self._group_chunks = 0
        file.write(layout.SIGNATURE)
        if is_embedding(metadata.get("embedding")):
            file.write(build_embedding_part(metadata["embedding"]))
        self._header_offset = file.tell()
        file.write(layout.build_part(layout.HEADER, payloads.build_header(header, 0)))

    def add_metadata(self, metadata: Mapping[str, Any]) -> None:
        if rest := {key: value for key, value in metadata.items() if key != "embedding" or not is_embedding(value)}:
            self.add_part(layout.METADATA, values.pack(rest))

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
        part = layout.build_part(tag, payload)
        self._file.write(part)
        self._entries.append(
            {"tag": tag, "part_bytes": len(part), "chunks": None, "count": None, "bounds": None, **facts}
        )

    def finish(self, header: Header) -> None:
        """Write the index, and the header again with the count. Only its colour range may have changed."""
        payload = payloads.build_header(header, self.count)
        if self._chunks > limits.MAX_GROUP_CHUNKS:  # too much to lose to one bad byte
            self.add_part(layout.SPARE_HEADER, payload)
        index = {
            "entries": self._entries,
            "totals": [{"kind": kind, "stream_bytes": size} for kind, size in self._totals.items()],
            "body_bytes": sum(entry["part_bytes"] for entry in self._entries),
        }
        self._file.write(layout.build_part(layout.INDEX, layout.Index.build(index)))
        self._file.seek(self._header_offset)
        self._file.write(layout.build_part(layout.HEADER, payload))
