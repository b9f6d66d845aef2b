"""The numbers at the start of a stream of splats, and the steps that follow from them (spec/splats.md)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.model.errors import CorruptError
from pcac_plugin.numerics import simd
from pcac_plugin.numerics.entropy.plain import code_number
from pcac_plugin.numerics.entropy.range_coder import RangeCoder

MOST_LEVEL = 16
UNIT = 256  # settings are multiples of 1 / UNIT

_SETTING_BITS = 18


class Settings(NamedTuple):
    """What holds for a chunk. Steps are those of level 0, as their log2."""

    is_linear: float = 0  # 1 if scales are to be given as they are, and not as logarithms
    has_repeats: float = 0
    root_power: float = 0  # every coordinate is within 2^this of zero
    halvings: float = 0  # of each axis, at most
    components: float = 0  # of the harmonics past the first
    basis_unit: float = 0  # log2 of what 1 in a basis stands for
    knee: float = 0  # the log scale below which sizes are squeezed
    color_stride: float = 0  # the doublings of a step from one level to the next
    shape_stride: float = 0
    base_step: float = 0
    harmonics_step: float = 0
    long_step: float = 0
    middle_step: float = 0
    thin_step: float = 0
    opacity_step: float = 0
    turn_step: float = 0
    turn_slope: float = 0  # how fast a turn's step falls as the two sizes that it mixes part
    place_step: float = 0
    place_by_level: float = 0  # what the shape's level and each size add to log2 of a position's step
    place_by_long: float = 0
    place_by_middle: float = 0
    place_by_thin: float = 0


def code_settings(coder: RangeCoder, settings: Settings, width: int) -> Settings:
    """The settings as they decode. `width` is the number of a splat's values in f_rest."""
    middle = 1 << _SETTING_BITS - 1
    codes = [code_number(coder, _SETTING_BITS, round(value * UNIT) + middle) for value in settings]
    settings = Settings(*((code - middle) / UNIT for code in codes))
    whole = {"is_linear": (0, 1), "has_repeats": (0, 1), "root_power": (-128, 128), "halvings": (0, 300)}
    for name, (least, most) in (whole | {"components": (0, width)}).items():
        if (value := getattr(settings, name)) not in range(least, most + 1):
            raise CorruptError(f"the splats' {name} is {value:g}, not a whole number from {least} to {most}")
    return settings


def power_of_two(powers: np.ndarray | list[float], reach: int = 24) -> np.ndarray:
    """Exact at whole powers and linear between them, as float64."""
    return np.asarray(simd.rough_exp2(np.clip(powers, -reach, reach).astype(np.float32)), np.float64)
