"""models.md: the learned coders' weights."""

import hashlib
import io
from pathlib import Path

import numpy as np

from reference_decoder.entropy import Array, clamp
from reference_decoder.errors import Unsupported, require

PUBLISHED = Path(__file__).resolve().parents[2] / "pcac_plugin" / "networks" / "weights"

Model = dict[str, Array]


def load(name: bytes, folder: Path) -> Model:
    path = folder / f"{name.hex()}.npz"
    require(len(name) == 8 and path.is_file(), f"model {name[:8].hex()} is not in {folder}", Unsupported)
    data = path.read_bytes()
    require(hashlib.sha256(data).digest()[:8] == name, f"{path} is not the model of that name", Unsupported)
    return {key: values.astype(np.int64) for key, values in np.load(io.BytesIO(data), allow_pickle=False).items()}


class Network:
    def __init__(self, model: Model, name: str) -> None:
        depth = sum(key.startswith(f"{name}.weights") for key in model)
        self.layers = [(model[f"{name}.weights{i}"], model[f"{name}.biases{i}"]) for i in range(depth)]

    def activations(self, x: Array) -> list[Array]:
        """The inputs of each layer, then the outputs of the last."""
        found = [x]
        for number, (weights, biases) in enumerate(self.layers, 1):
            sums = (1024 + found[-1] @ weights).astype(np.int32)
            found.append(clamp((sums >> 11) + biases, -32768 if number == len(self.layers) else 0, 32767))
        return found

    def __call__(self, x: Array) -> Array:
        return self.activations(x)[-1]
