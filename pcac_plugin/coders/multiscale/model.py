"""What the multiscale coder takes from a model (spec/multiscale.md, "Model")."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.multiscale import coefficients, filters
from pcac_plugin.coders.multiscale.quantizer import code_lengths
from pcac_plugin.numerics.networks import tuning
from pcac_plugin.numerics.networks.inference import pack
from pcac_plugin.numerics.networks.models import Model, layers
from pcac_plugin.numerics.networks.tuning import ModelNetwork

CHANNELS = ("y", "u", "v")


class Settings(NamedTuple):
    """The work that a model does. The defaults stand for numbers that it lacks."""

    passes: int
    first_sweeps: int  # after the one that gives the first guess
    sweeps: int  # before each later pass
    far_signals: int  # whether predictions see past a node's own neighbours
    filters: int
    coarse_filters: int = 0  # how many of the last filters the finest level goes without
    steered_passes: int = 0  # bit p is set if the graph is steered anew for pass p
    direction_sweeps: int = 0
    quiet_threshold: int = 0  # in 256ths of a step, at the finest level
    guards_filters: int = 0  # whether filters keep the mean colour, and have strengths at small levels too
    has_seams: int = 0  # whether a stream starts by saying where its chunk was cut


class MultiscaleModel(NamedTuple):
    settings: Settings
    networks: tuple[ModelNetwork, ...]  # for each channel, as are the next two
    tables: np.ndarray
    code_lengths: np.ndarray
    filters: tuple[np.ndarray, ...]


def prepare_model(model: Model) -> MultiscaleModel:
    settings, tables = Settings(*model["multiscale.settings"].tolist()), model["multiscale.tables"].astype(np.int32)
    networks = (tuning.load_network(model, f"multiscale.{channel}", coefficients.INPUTS) for channel in CHANNELS)
    packed = (pack(filters.INPUTS, layers(model, f"multiscale.filter{stage}")) for stage in range(settings.filters))
    return MultiscaleModel(settings, tuple(networks), tables, code_lengths(tables), tuple(packed))
