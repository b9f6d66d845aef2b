"""The embedding that a .pcac file stores (spec/embedding.md). Nothing here needs PyTorch."""

from __future__ import annotations

import hashlib
import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pcac_plugin.container.embedding import read_embedding
from pcac_plugin.model.errors import CorruptError, naming
from pcac_plugin.shapes.files import FilePath
from pcac_plugin.shapes.sampling import Frame

WIDTHS = (256, 512)
DEFAULT_MODEL = Path(__file__).with_name("default.safetensors")

_HASH_BYTES = 8
_HEAD = struct.Struct("<4df")  # centre, radius, step
_PEAK = 127


@dataclass(frozen=True)
class Embedding:
    """A cloud's vector, the hash of the model that made it, and the frame that its shape decodes into."""

    model: bytes
    frame: Frame
    vector: np.ndarray

    def pack(self) -> dict[str, bytes]:
        """The value of `metadata["embedding"]`, with the vector rounded to a byte a component."""
        step = np.float32(max(np.abs(self.vector).max() / _PEAK, 1e-30))
        levels = np.rint(self.vector / step).astype(np.int8)
        return {"model": self.model, "code": _HEAD.pack(*self.frame.center, self.frame.radius, step) + levels.tobytes()}

    @classmethod
    def unpack(cls, stored: Mapping[str, bytes]) -> Embedding:
        model, code = stored["model"], stored["code"]
        if len(model) != _HASH_BYTES:
            raise CorruptError(f"the embedding's model hash has {len(model)} bytes, not {_HASH_BYTES}")
        if len(code) - _HEAD.size not in WIDTHS:
            sizes = " or ".join(str(_HEAD.size + width) for width in WIDTHS)
            raise CorruptError(f"the embedding's code has {len(code)} bytes, not {sizes}")
        *center, radius, step = _HEAD.unpack_from(code)
        if not (all(map(math.isfinite, center)) and 0 < radius < math.inf and 0 < step <= 2**16):
            raise CorruptError(f"the embedding has centre {center}, radius {radius} and step {step}")
        vector = np.frombuffer(code, np.int8, offset=_HEAD.size) * np.float32(step)
        return cls(model, Frame(np.array(center), radius), vector)


def stored_embedding(path: FilePath) -> Embedding | None:
    """The embedding at the head of a .pcac file, if it has one. No points are read."""
    stored = read_embedding(path)
    with naming(path):
        return None if stored is None else Embedding.unpack(stored)


def model_hash(path: FilePath) -> bytes:
    """What names a model in an embedding: the start of the SHA-256 of its weights file."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()[:_HASH_BYTES]


def similarity(vectors: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The cosine of the angle between each of (N, width) vectors and each of (M, width) others, as (N, M)."""
    return _directions(vectors) @ _directions(others).T


def _directions(vectors: np.ndarray) -> np.ndarray:
    """The vectors at unit length. A zero vector stays zero."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)
