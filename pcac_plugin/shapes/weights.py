"""The weights files that ship with the package, and the hashes by which embeddings name their models."""

from __future__ import annotations

import functools
import hashlib
import os
from pathlib import Path

from pcac_plugin.shapes.files import FilePath

HASH_BYTES = 8
DEFAULT_MODEL = Path(__file__).with_name("default.safetensors")
FIRST_MODEL = Path(__file__).with_name("release-1.0.safetensors")  # files hold its embeddings, so it ships for ever

_FIRST_MODEL_NAME = "1.0"


def weights_path(model: FilePath | None) -> FilePath:
    """The file of a model: None names the default one, and "1.0" the default of release 1.0."""
    if model is None:
        return DEFAULT_MODEL
    return FIRST_MODEL if os.fspath(model) == _FIRST_MODEL_NAME else model


def model_hash(model: FilePath) -> bytes:
    """What names a model in an embedding: the start of the SHA-256 of its weights file."""
    with open(weights_path(model), "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()[:HASH_BYTES]


@functools.cache
def shipped_models() -> dict[bytes, Path]:
    """The package's weights files, by hash."""
    return {model_hash(path): path for path in (DEFAULT_MODEL, FIRST_MODEL)}
