"""The embedding that a .pcac file stores (spec/embedding.md). Nothing here needs PyTorch."""

from __future__ import annotations

import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pcac_plugin.container.embedding import read_embedding
from pcac_plugin.model.embedding import tied_to
from pcac_plugin.model.errors import CorruptError, naming
from pcac_plugin.shapes.files import FilePath
from pcac_plugin.shapes.sampling import ShapeFrame, Up
from pcac_plugin.shapes.weights import HASH_BYTES

WIDTHS = (256, 512)

_HEAD = struct.Struct("<4df")  # centre, radius, step
_PEAK_LEVEL = 127
_LARGEST_STEP = 2**16
_UP_ENDINGS = {"z": b"", "y": b"y"}  # what follows the levels


class Space(NamedTuple):
    """What two embeddings must share to be compared."""

    model: bytes
    width: int


@dataclass(frozen=True)
class Embedding:
    """A cloud's vector, the hash of the model that made it, and the frame that its shape decodes into."""

    model: bytes
    frame: ShapeFrame
    vector: np.ndarray

    @property
    def space(self) -> Space:
        return Space(self.model, len(self.vector))

    def pack(self) -> dict[str, bytes]:
        """The value of `metadata["embedding"]`, with the vector rounded to a byte a component."""
        step = np.float32(max(np.abs(self.vector).max() / _PEAK_LEVEL, 1e-30))
        levels = np.rint(self.vector / step).astype(np.int8)
        head = _HEAD.pack(*self.frame.center, self.frame.radius, step)
        return {"model": self.model, "code": head + levels.tobytes() + _UP_ENDINGS[self.frame.up]}

    @classmethod
    def unpack(cls, stored: Mapping[str, bytes]) -> Embedding:
        model, code = stored["model"], stored["code"]
        if len(model) != HASH_BYTES:
            raise CorruptError(f"the embedding's model hash has {len(model)} bytes, not {HASH_BYTES}")
        up: Up = "y" if len(code) % 2 and code.endswith(_UP_ENDINGS["y"]) else "z"
        width = len(code) - _HEAD.size - len(_UP_ENDINGS[up])
        if width not in WIDTHS:
            sizes = " or ".join(str(_HEAD.size + width) for width in WIDTHS)
            raise CorruptError(f"the embedding's code has {len(code)} bytes, not {sizes}")
        *center, radius, step = _HEAD.unpack_from(code)
        if not (all(map(math.isfinite, center)) and 0 < radius < math.inf and 0 < step <= _LARGEST_STEP):
            raise CorruptError(f"the embedding has centre {center}, radius {radius} and step {step}")
        vector = np.frombuffer(code, np.int8, width, _HEAD.size) * np.float32(step)
        return cls(model, ShapeFrame(np.array(center), radius, up), vector)


@dataclass(frozen=True)
class CloudEmbedding(Embedding):
    """The embedding of a `Cloud`. Packed, it stays tied to the cloud's points, and is not written once they change."""

    tied: dict[str, bytes] = field(repr=False)

    @classmethod
    def of(cls, embedding: Embedding, positions: np.ndarray) -> CloudEmbedding:
        return cls(embedding.model, embedding.frame, embedding.vector, tied_to(embedding.pack(), positions))

    def pack(self) -> dict[str, bytes]:
        return self.tied


def stored_embedding(path: FilePath) -> Embedding | None:
    """The embedding at the head of a .pcac file, if it has one. No points are read."""
    stored = read_embedding(path)
    with naming(path):
        return None if stored is None else Embedding.unpack(stored)


def similarity(vectors: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The cosine of the angle between each of (N, width) vectors and each of (M, width) others, as (N, M)."""
    return _directions(vectors) @ _directions(others).T


def _directions(vectors: np.ndarray) -> np.ndarray:
    """The vectors at unit length. A zero vector stays zero."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)
