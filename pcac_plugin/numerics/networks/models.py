"""Model files: the weights, tables and settings of one effort, named by their hash (spec/models.md)."""

from __future__ import annotations

import functools
import hashlib
import io
import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from pcac_plugin.model.errors import CorruptError, UnsupportedError

FOLDER = Path(__file__).with_name("weights")
EFFORTS_FILE = FOLDER / "efforts.json"
NAME_BYTES = 8

Model = Mapping[str, np.ndarray]


def name_of(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:NAME_BYTES]


@functools.cache
def model_for(effort: str) -> bytes:
    """The name of the model that this release encodes with at an effort."""
    return bytes.fromhex(json.loads(EFFORTS_FILE.read_text())[effort])


class _Arrays(dict[str, np.ndarray]):
    """A file may name a model that is for other coders."""

    def __missing__(self, key: str) -> np.ndarray:
        raise CorruptError(f"a stream needs {key}, which its model lacks")


@functools.cache
def load(name: bytes) -> Model:
    path = FOLDER / f"{name.hex()}.npz"
    if len(name) != NAME_BYTES or not path.is_file():
        raise UnsupportedError(f"it needs model {name.hex()}, which this release of pcac lacks")
    content = path.read_bytes()
    if name_of(content) != name:
        raise UnsupportedError(f"it needs model {name.hex()}, and {path} is damaged; install pcac again")
    return _Arrays(np.load(io.BytesIO(content), allow_pickle=False))


def layers(model: Model, network: str) -> list[tuple[np.ndarray, np.ndarray]]:
    """A network's weights (inputs, outputs) and biases, first layer first."""
    count = sum(key.startswith(f"{network}.weights") for key in model)
    return [(model[f"{network}.weights{layer}"], model[f"{network}.biases{layer}"]) for layer in range(count)]
