"""A shape embedding in a cloud's metadata, and whether it still describes the cloud's points."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeGuard

import numpy as np

from pcac_plugin.model.bounds import as_float64

_BATCH_POINTS = 1 << 16
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, which spreads every bit over those above it


class _TiedEmbedding(dict[str, bytes]):
    """An embedding that knows which points it was made from. It compares and is stored as a plain dictionary."""

    points_digest: int  # of the cloud or the batch that carries it
    count: int  # the points of the whole cloud


def is_embedding(value: Any) -> TypeGuard[dict[str, bytes]]:
    """Anything else under the key "embedding" is ordinary metadata."""
    kinds = {key: type(item) for key, item in value.items()} if isinstance(value, dict) else None
    return kinds == {"model": bytes, "code": bytes}


def tied_to(embedding: Mapping[str, bytes], positions: np.ndarray, count: int | None = None) -> dict[str, bytes]:
    """The embedding, marked as that of these points, or of a cloud of `count` points of which these are a batch."""
    tied = _TiedEmbedding(embedding)
    tied.points_digest, tied.count = _digest(positions), len(positions) if count is None else count
    return tied


def has_moved(embedding: object, positions: np.ndarray) -> bool:
    """Whether these are not the points that came with the embedding."""
    return isinstance(embedding, _TiedEmbedding) and embedding.points_digest != _digest(positions)


def has_other_count(embedding: object, count: int) -> bool:
    return isinstance(embedding, _TiedEmbedding) and embedding.count != count


def untied(metadata: Mapping[str, Any], positions: np.ndarray) -> dict[str, Any]:
    """The metadata without an embedding that is tied to other points, and with any other as a plain dictionary."""
    embedding = metadata.get("embedding")
    if has_other_count(embedding, len(positions)) or has_moved(embedding, positions):
        return {key: value for key, value in metadata.items() if key != "embedding"}
    return {**metadata, "embedding": dict(embedding)} if is_embedding(embedding) else dict(metadata)


def _digest(positions: np.ndarray) -> int:
    """A sum of the points' hashes, so that their order does not count."""
    total = 0
    for start in range(0, len(positions), _BATCH_POINTS):
        batch = np.ascontiguousarray(as_float64(positions[start : start + _BATCH_POINTS]))
        hashes = np.zeros(len(batch), np.uint64)
        for column in batch.view(np.uint64).T:
            hashes = (hashes ^ column ^ column >> 32) * _MIXER
            hashes ^= hashes >> 29
        total += int(hashes.sum())
    return total % 2**64
