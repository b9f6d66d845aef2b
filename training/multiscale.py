"""The multiscale profile's networks and tables, trained in rounds on what the closed loop really meets."""

from __future__ import annotations

import functools
import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from pcac_plugin.coders.multiscale import coefficients, filters, quantizer
from pcac_plugin.coders.multiscale.encoder import Encoder
from pcac_plugin.coders.multiscale.model import CHANNELS, Settings, prepare_model
from pcac_plugin.numerics.entropy import range_coder
from pcac_plugin.numerics.networks.inference import UNIT
from pcac_plugin.numerics.networks.models import Model, layers
from pcac_plugin.numerics.networks.samples import NETWORK, WEIGHT, new_samples
from pcac_plugin.numerics.networks.tuning import UNTUNED, Tuning
from pcac_plugin.numerics.voxels import on_grid, typical_spacing
from training.crops import Crop
from training.fitting import Network, fit

_COUNTS = (3, 2, quantizer.TABLES, quantizer.SYMBOLS)
_NAMES = (*CHANNELS, "filter0", "filter1", "filter2")
_RATE, _REMEMBERED_ROUNDS = 3e-3, 3
_START_COUNTS = 0.1  # of the frequencies in the tables that training starts from
_BIT_COST = 0.14  # the squared error, in steps, that one bit is worth in the loss
_SAMPLING_RATE = 0.035  # times q, since a coarser step leaves fewer coefficients of interest


@dataclass(frozen=True)
class Recipe:
    luma: tuple[int, ...]  # hidden widths
    chroma: tuple[int, ...]
    filters: tuple[tuple[int, ...], ...]
    settings: Settings
    rounds: tuple[tuple[int, int], ...]  # crops and steps
    tuning: Tuning = UNTUNED


def _new_networks(recipe: Recipe) -> list[Network]:
    first_guess = [1.0] + [0.0] * 15 + [-1.0]
    networks = [
        Network((coefficients.INPUTS, *hidden, 17), first_guess) for hidden in (recipe.luma, *[recipe.chroma] * 2)
    ]
    return networks + [Network((filters.INPUTS, *hidden, filters.SIGNALS)) for hidden in recipe.filters]


def train(recipe: Recipe, start: Model, crops: Iterator[Crop], random: np.random.Generator) -> dict[str, np.ndarray]:
    """Each network changes what the others see, so rounds are short and the rate falls over all of them."""
    networks, counts = _new_networks(recipe), np.zeros(_COUNTS)
    for name, network in zip(_NAMES, networks, strict=False):
        network.start_from(layers(start, f"multiscale.{name}"))
    if "multiscale.tables" in start:
        counts += np.diff(start["multiscale.tables"]) * _START_COUNTS
    recent: list[deque[tuple[Tensor, Tensor]]] = [deque(maxlen=_REMEMBERED_ROUNDS) for _ in networks]
    done, planned = 0, sum(steps for _, steps in recipe.rounds)
    for crop_count, steps in recipe.rounds:
        inputs, values, seen = _collect(_model(recipe, networks, counts), islice(crops, crop_count), random)
        counts = counts * 0.3 + seen
        rates = _RATE * (1 - done / planned), _RATE * (1 - (done := done + steps) / planned)
        for kind, network in enumerate(networks if steps else ()):
            chosen = values[:, NETWORK] == kind
            weighted = values[chosen][:, WEIGHT:]
            weighted[:, 0] /= weighted[:, 0].mean()
            recent[kind].append((inputs[chosen][:, : network.mean.numel()], weighted))
            columns = [torch.cat(column) for column in zip(*recent[kind], strict=True)]
            network.whiten(columns[0])
            loss = functools.partial(_prediction_loss if kind < 3 else _filter_loss, network)
            reached = fit(network, loss, columns, steps // 2 if kind else steps, rates)
            print(f"  {_NAMES[kind]}: {len(columns[0]):,} samples, loss {reached:.4f}", flush=True)
    tunings = {f"multiscale.{channel}.tuning": np.array(recipe.tuning) for channel in CHANNELS}
    return _model(recipe, networks, counts) | tunings


def _model(recipe: Recipe, networks: list[Network], counts: np.ndarray) -> dict[str, np.ndarray]:
    model = {"multiscale.tables": _tables(counts), "multiscale.settings": np.array(recipe.settings)}
    for name, network in zip(_NAMES, networks, strict=False):
        model |= network.export(f"multiscale.{name}")
    return model


def _tables(counts: np.ndarray) -> np.ndarray:
    """Cumulative frequencies: the counts over a logistic prior."""
    table, symbol = np.arange(quantizer.TABLES)[:, None], np.arange(1, quantizer.SYMBOLS)
    scale = 2.0 ** (table / quantizer.TABLES_PER_OCTAVE + quantizer.LOWEST_OCTAVE)
    shifts = np.vectorize(quantizer.shift_of)(table)
    tail = 2 / (1 + np.exp(np.minimum((2 * (symbol << shifts) - 1) * quantizer.SPACING / scale, 50)))
    mixed = counts + 200 * (-np.diff(tail, prepend=1, append=0) + 1e-3 / np.arange(1, quantizer.SYMBOLS + 1) ** 3)
    frequencies = 1 + np.floor(mixed / mixed.sum(-1, keepdims=True) * (range_coder.ONE - quantizer.SYMBOLS))
    frequencies[..., 0] += range_coder.ONE - frequencies.sum(-1)
    return np.pad(frequencies.cumsum(-1), ((0, 0),) * 3 + ((1, 0),)).astype(np.int32)


def _collect(
    model: dict[str, np.ndarray], crops: Iterator[Crop], random: np.random.Generator
) -> tuple[Tensor, Tensor, np.ndarray]:
    """Code each crop at two steps. A sample counts for its share of its run's bits, as it does in a BD-rate."""
    sound, samples = prepare_model(model), new_samples(12_000_000, coefficients.INPUTS, 36, tables=_COUNTS)
    for voxels, colors in crops:
        used = sound if random.random() < 0.85 else prepare_model(_misjudging(model, random))
        placed = on_grid(voxels, typical_spacing(voxels))
        for low, high in ((1, 6) if random.random() < 0.15 else (6, 22), (22, 128)):
            q, first = low * (high / low) ** random.random(), int(samples.taken[0])
            rate = _SAMPLING_RATE * q
            counts = samples.symbol_counts if used is sound else samples.symbol_counts.copy()
            counted = samples._replace(rate=rate, symbol_counts=counts)
            encoder = Encoder(placed, colors, q, used)
            bits = 8 * len(encoder.attempt(encoder.true_means, samples=counted).data) / len(voxels)
            samples.values[first : int(samples.taken[0]), WEIGHT] /= rate * (bits + 0.05) ** 0.8
    count = int(samples.taken[0])
    return torch.from_numpy(samples.inputs[:count]), torch.from_numpy(samples.values[:count]), samples.symbol_counts


def _misjudging(model: dict[str, np.ndarray], random: np.random.Generator) -> dict[str, np.ndarray]:
    """The model with its scales thrown off. The networks see their own scales, and must learn to recover."""
    changed = dict(model)
    for channel in CHANNELS:
        name = max(name for name in model if name.startswith(f"multiscale.{channel}.biases"))
        changed[name] = model[name].copy()
        changed[name][16] += int(random.normal(-0.3, 1) * UNIT)
    return changed


def _prediction_loss(network: Network, inputs: Tensor, values: Tensor) -> Tensor:
    """A soft minimum of rate plus distortion over zero and the two nearest magnitudes."""
    weight, signals, target = values[:, 0], values[:, 1:17], values[:, 17]
    output = network(inputs)
    error = (target - (output[:, :16] * signals).sum(1)).abs()
    below = error.detach().floor().clamp(min=1)
    magnitude = torch.stack([0 * below, below, below + 1])
    octaves = output[:, 16]
    inverse = torch.exp2(-(octaves + (octaves.clamp(-6, 9) - octaves).detach()))  # too low a scale must still rise
    chance = logsigmoid((0.5 - magnitude) * inverse) + logsigmoid((0.5 + magnitude) * inverse)
    cost = torch.logsumexp(chance - (error - magnitude) ** 2 * (math.log(2) / _BIT_COST), 0)
    cost = -cost - torch.log(-torch.expm1(-inverse))
    cost = torch.where(cost < 20, cost, 20 + 5 * torch.log((cost.clamp(min=20) - 15) / 5))  # as an escape code grows
    return ((cost + 0.001 * (-6 - octaves).relu()) * weight).mean()


def _filter_loss(network: Network, inputs: Tensor, values: Tensor) -> Tensor:
    """The squared error that is left, as a share of what there was."""
    weight, signals, target = (
        values[:, :1],
        values[:, 1 : 1 + filters.SIGNALS],
        values[:, 1 + filters.SIGNALS :],
    )
    error = target - (network(inputs) * signals).view(len(inputs), -1, 4).sum(1)
    return ((error**2 - target**2)[:, :3] * weight).mean() * 30
