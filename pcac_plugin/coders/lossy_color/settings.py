"""The settings and the colours that lossy coding takes (spec/lossy-color.md)."""

from __future__ import annotations

import numpy as np

from pcac_plugin.container.header import LossyColor
from pcac_plugin.model.options import Options
from pcac_plugin.runtime import lazy

STEP_RANGE = 2.0**-8, 2.0**12
RADIUS_RANGE = 1e-30, 1e30

_FIRST_STEP = 24.0


def first_settings(options: Options) -> LossyColor:
    """What the user gave, with a stand-in for a q or an r that is still to be found."""
    parameters = (options.alpha, options.beta) if options.profile == "paper" else (0.0, 0.0)
    lossy = LossyColor(options.color_profile, options.color_step or _FIRST_STEP, options.r or 1.0, *parameters)
    check_settings(lossy)
    return lossy


def short_value(value: float, limits: tuple[float, float]) -> float:
    """A found q or r to three digits, which the header holds in two bytes."""
    return min(max(float(f"{value:.3g}"), limits[0]), limits[1])


def check_settings(lossy: LossyColor) -> None:
    """Raise ValueError unless the profile can work with these."""
    for name, value, (low, high) in ('q for "colors"', lossy.q, STEP_RANGE), ("r", lossy.r, RADIUS_RANGE):
        if not low <= value <= high:
            raise ValueError(f"{name} must be from {low:g} to {high:g}, not {value:g}")
    if lossy.profile == "paper":
        lazy.load("pcac_plugin.numerics.graph.laplacian_learning").check_parameters(lossy.alpha, lossy.beta)


def for_residuals(lossy: LossyColor) -> LossyColor:
    """The settings for colours less their prediction. Errors pass on to later frames, so the step is finer."""
    return lossy._replace(q=max(lossy.q * 0.875, STEP_RANGE[0]))


def check_colors(dtype: np.dtype, point_shape: tuple[int, ...]) -> None:
    """Raise ValueError unless such colours can be coded with loss."""
    if dtype.kind not in "biuf" or point_shape not in ((3,), (4,)):
        shape = ", ".join(["N", *map(str, point_shape)])
        raise ValueError(
            f'lossy colour needs "colors" of real numbers in shape (N, 3) or (N, 4), not {dtype} ({shape})'
        )
