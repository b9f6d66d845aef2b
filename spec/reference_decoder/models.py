"""models.md: the learned coders' weights."""

import hashlib
import io
import math
from pathlib import Path

import numpy as np

from reference_decoder.entropy import Array, F, clamp, ordered_sum
from reference_decoder.errors import Corrupt, Unsupported, require

PUBLISHED = Path(__file__).resolve().parents[2] / "pcac_plugin" / "numerics" / "networks" / "weights"


class Model(dict[str, Array]):
    def __missing__(self, key: str) -> Array:
        raise Corrupt(f"the model lacks {key}")


def load(name: bytes, folder: Path) -> Model:
    path = folder / f"{name.hex()}.npz"
    require(len(name) == 8 and path.is_file(), f"model {name[:8].hex()} is not in {folder}", Unsupported)
    data = path.read_bytes()
    require(hashlib.sha256(data).digest()[:8] == name, f"{path} is not the model of that name", Unsupported)
    arrays = np.load(io.BytesIO(data), allow_pickle=False)
    return Model({key: values.astype(np.int64) for key, values in arrays.items()})


class Network:
    """One stream's copy."""

    def __init__(self, model: Model, name: str) -> None:
        depth = sum(key.startswith(f"{name}.weights") for key in model)
        self.layers = [(model[f"{name}.weights{i}"].copy(), model[f"{name}.biases{i}"]) for i in range(depth)]
        tuned, self.gap, self.rate = map(int, model.get(f"{name}.tuning", (0, 1, 0)))
        self.w = {layer: self.layers[layer][0].astype(F) for layer in reversed(range(depth - tuned, depth))}
        self.squares = {layer: np.zeros_like(w) for layer, w in self.w.items()}
        self.seen = self.steps = 0
        self.samples: list[tuple[list[Array], Array]] = []

    def activations(self, x: Array) -> list[Array]:
        """The inputs of each layer, then the outputs of the last."""
        found = [x]
        for number, (weights, biases) in enumerate(self.layers, 1):
            sums = (1024 + found[-1] @ weights).astype(np.int32)
            found.append(clamp((sums >> 11) + biases, -32768 if number == len(self.layers) else 0, 32767))
        return found

    def add_sample(self, activations: list[Array], gradients: Array) -> None:
        if self.seen % self.gap == 0:
            self.samples.append((activations, gradients))
        self.seen += 1
        if len(self.samples) == 64:
            self._step()
            self.samples.clear()

    def _step(self) -> None:
        self.steps = t = self.steps + 1
        speed, fade = F(self.rate * t / (16 * (t + 8) * math.sqrt(1 + t / 64))), F((t + 127) / (t * 128))
        gradients = np.array([gradient for _, gradient in self.samples])
        for layer, w in self.w.items():
            x, squares = np.array([activations[layer] for activations, _ in self.samples], F), self.squares[layer]
            before = np.where(x > 0, ordered_sum(w.T[:, None] * gradients.T[..., None]) * 2**-11, 0)
            g = ordered_sum(x[..., None] * gradients[:, None])
            squares += (g * g + 16 - squares) * fade
            w[:] = np.minimum(np.fmax(w + g * speed / np.sqrt(squares), -32767), 32767)
            self.layers[layer][0][:] = np.floor(w + 0.5)
            gradients = before
