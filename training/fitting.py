"""Fitting a small network in floating point, and rounding it to the codec's integers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from pcac_plugin.numerics.networks.inference import PANEL, UNIT, WEIGHT_BITS
from pcac_plugin.shapes.muon import Muon


class Network(nn.Module):
    """ReLU layers on whitened inputs. The whitening folds into the first layer."""

    def __init__(self, widths: Sequence[int], output_bias: Sequence[float] = ()) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))
        self.register_buffer("mean", torch.zeros(widths[0]))
        self.register_buffer("whitening", torch.eye(widths[0]))
        with torch.no_grad():
            self.layers[-1].weight *= 0.02
            self.layers[-1].bias.zero_()[: len(output_bias)] = torch.tensor(output_bias)

    def start_from(self, layers: Sequence[tuple[np.ndarray, np.ndarray]]) -> None:
        """Compute what a model's network does, if it has as many layers. Further units start with no effect."""
        if len(layers) == len(self.layers):
            for layer, (weights, biases) in zip(self.layers, layers, strict=True):
                copy_layer(layer, weights, biases)

    def whiten(self, inputs: Tensor) -> None:
        """Adapt to the spread of the int16 inputs, keeping the function that has been learned so far."""
        weight, bias = self._first()
        sample = inputs[:: max(1, len(inputs) // 100_000)].float() / UNIT
        values, vectors = torch.linalg.eigh(torch.cov(sample.T))
        self.mean, self.whitening = sample.mean(0), vectors / (values + 0.01).sqrt() @ vectors.T
        self.layers[0].weight.data = weight @ torch.linalg.inv(self.whitening)
        self.layers[0].bias.data = bias + weight @ self.mean

    def _first(self) -> tuple[Tensor, Tensor]:
        weight = self.layers[0].weight @ self.whitening
        return weight, self.layers[0].bias - weight @ self.mean

    def forward(self, inputs: Tensor) -> Tensor:
        weight, bias = self._first()
        hidden = torch.addmm(bias, inputs.float(), weight.T / UNIT)
        for layer in self.layers[1:]:
            hidden = layer(hidden.relu_())
        return hidden

    def export(self, name: str) -> dict[str, np.ndarray]:
        return export_layers(name, [self._first(), *((layer.weight, layer.bias) for layer in self.layers[1:])])


@torch.no_grad()
def copy_layer(layer: nn.Linear, weights: np.ndarray, biases: np.ndarray) -> None:
    """Put a model's layer in the first inputs and outputs of one that may be larger."""
    outputs = min(len(biases), layer.out_features)
    layer.weight[:outputs] = 0
    layer.weight[:outputs, : len(weights)] = torch.tensor(weights.T[:outputs] / (1 << WEIGHT_BITS))
    layer.bias[:outputs] = torch.tensor(biases[:outputs] / UNIT)


def export_layers(name: str, layers: Sequence[tuple[Tensor, Tensor]]) -> dict[str, np.ndarray]:
    arrays = {}
    for index, (weight, bias) in enumerate(layers):
        spare = -len(bias) % PANEL
        arrays[f"{name}.weights{index}"] = np.pad(rounded(weight.T, 1 << WEIGHT_BITS), ((0, 0), (0, spare)))
        arrays[f"{name}.biases{index}"] = np.pad(rounded(bias, UNIT), (0, spare))
    return arrays


def rounded(values: Tensor, unit: float) -> np.ndarray:
    return np.ascontiguousarray((values.detach() * unit).round().clamp(-32767, 32767).short().numpy())


def fit(
    module: nn.Module,
    loss: Callable[..., Tensor],
    columns: Sequence[Tensor],
    steps: int,
    rates: tuple[float, float],
    batch: int = 1024,
    rough: bool = False,
) -> float:
    """Minimise `loss(*rows of the columns)`, going from one rate to the other. Returns the final loss.

    If `rough` products will do, they are in bfloat16 on a processor that has it, which is three times as fast.
    """
    rough = rough and torch.cpu.get_capabilities().get("avx512_bf16", False)
    parameters = list(module.parameters())
    optimizer = Muon(parameters, rates[0], weight_decay=0.02, fused=True)
    optimizer.least_side = 2  # every layer gains from it, however narrow
    losses = []
    for step in range(steps):
        rows = torch.randint(len(columns[0]), (batch,))
        with torch.autocast("cpu", enabled=rough):
            value = loss(*(column.index_select(0, rows) for column in columns))
        value.backward()
        nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        optimizer.param_groups[0]["lr"] = min((step + 1) / 30 * rates[0], np.interp(step, (0, steps), rates))
        with torch.autocast("cpu", enabled=rough):
            optimizer.step()
        optimizer.zero_grad()
        losses.append(value.item())
    return float(np.mean(losses[-max(1, steps // 10) :]))
