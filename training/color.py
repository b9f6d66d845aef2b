"""The networks of exact colour. They see their own earlier errors, so they are trained in rounds."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from pcac_plugin.coders import learned_color
from pcac_plugin.numerics.entropy import range_coder
from pcac_plugin.numerics.networks.models import Model, layers
from pcac_plugin.numerics.networks.samples import LOSS_TERMS, NETWORK, new_samples
from pcac_plugin.numerics.networks.tuning import UNTUNED, Tuning
from pcac_plugin.numerics.voxels import typical_spacing
from training.crops import Crop
from training.fitting import Network, fit

_LN2 = float(np.log(2))
_MOST_SAMPLES, _SAMPLING_RATE = 12_000_000, 0.17  # so that the largest round, of 1,000 crops, fits


@dataclass(frozen=True)
class Recipe:
    widths: tuple[tuple[int, ...], ...]  # hidden, for each channel
    rounds: tuple[tuple[int, int], ...]  # crops and steps
    tuning: Tuning = UNTUNED
    rate: float = 3e-3


def train(recipe: Recipe, start: Model, crops: Iterator[Crop], _: np.random.Generator) -> dict[str, np.ndarray]:
    first_output = [0.0] * 14 + [0.0, 0.0] + [0.0] * 14 + [2.0]
    networks = [Network((learned_color.INPUTS, *hidden, 31), first_output) for hidden in recipe.widths]
    for channel, network in zip(learned_color.CHANNELS, networks, strict=True):
        network.start_from(layers(start, f"color.{channel}"))
    done, planned = 0, sum(steps for _, steps in recipe.rounds)
    for crop_count, steps in recipe.rounds:
        rates = recipe.rate * (1 - done / planned), recipe.rate * (1 - (done := done + steps) / planned)
        _train_round(networks, islice(crops, crop_count), steps, rates)
    return _model(networks, recipe.tuning)


def _train_round(networks: list[Network], crops: Iterator[Crop], steps: int, rates: tuple[float, float]) -> None:
    samples = new_samples(_MOST_SAMPLES, learned_color.INPUTS, 20, _SAMPLING_RATE)
    packed = learned_color.prepare_model(_model(networks, UNTUNED))
    for voxels, colors in crops:
        writer = range_coder.writer(7 * len(colors))
        learned_color.code(writer, voxels, typical_spacing(voxels), colors, packed, samples)
    inputs, values = (torch.from_numpy(array[: samples.taken[0]]) for array in samples[:2])
    for kind, network in enumerate(networks):
        columns = inputs[values[:, NETWORK] == kind], values[values[:, NETWORK] == kind][:, LOSS_TERMS:]
        network.whiten(columns[0])
        reached = fit(network, functools.partial(_loss, network), columns, steps, rates)
        print(f"  {learned_color.CHANNELS[kind]}: {len(columns[0]):,} samples, {reached:.4f} bits", flush=True)


def _model(networks: list[Network], tuning: Tuning) -> dict[str, np.ndarray]:
    model = {}
    for channel, network in zip(learned_color.CHANNELS, networks, strict=True):
        model |= network.export(f"color.{channel}") | {f"color.{channel}.tuning": np.array(tuning)}
    return model


def _loss(network: Network, inputs: Tensor, values: Tensor) -> Tensor:
    """Bits for each value."""
    signals, base, value = values[:, :14], values[:, 16], values[:, 17]
    output = network(inputs)
    error = value - base - torch.stack([(output[:, at : at + 14] * signals).sum(1) for at in (0, 16)])
    inverse_scale = torch.exp2(-output[:, 14::16].T.clamp(-5, 7)) * _LN2
    upper, lower = (
        (error + 0.5 + 999 * (value == 255)) * inverse_scale,
        (error - 0.5 - 999 * (value == 0)) * inverse_scale,
    )
    chance = (
        logsigmoid(upper)
        + logsigmoid(-lower)
        + torch.log(-torch.expm1(-inverse_scale * (1 + 999 * (value % 255 == 0))))
    )
    shares = logsigmoid(torch.stack([output[:, 15], -output[:, 15]]) * _LN2)
    return -torch.logsumexp(chance + shares, 0).mean() / _LN2
