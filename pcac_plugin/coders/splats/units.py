"""From the stream's terms to a cloud's attributes, in exact arithmetic (spec/splats.md, "The attributes")."""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.splats.rotations import quaternions_of
from pcac_plugin.coders.splats.settings import Settings, power_of_two
from pcac_plugin.coders.splats.stream import Colors, Geometry
from pcac_plugin.numerics.exponential import exact_exp
from pcac_plugin.numerics.jit import kernel

# Sizes far below a pixel, and opacities close to 1, all look alike. Squeezing fits each of those tails in this much.
SIZE_ROOM, OPACITY_ROOM = 1.25, 2.0


def squeeze(values: np.ndarray, room: float, beyond: float) -> np.ndarray:
    """Leaves negative values, and brings the rest below three quarters of `room`, or `beyond` past that."""
    values = np.minimum(values, 3 * room + 4 * beyond)
    return values / (1 + np.clip(values, 0, 3 * room) / room)


def expand(values: np.ndarray, room: float) -> np.ndarray:
    """The inverse of `squeeze`."""
    return values / np.maximum(1 - np.maximum(values, 0) / room, 0.25)


def shape_attributes(geometry: Geometry, settings: Settings) -> dict[str, np.ndarray]:
    scales = settings.knee - expand(-geometry.shapes[:, :3], SIZE_ROOM)
    return {
        "opacity": expand(geometry.shapes[:, 3], OPACITY_ROOM),
        "scale": exact_exp(scales) if settings.is_linear else scales,
        "rot": quaternions_of(geometry.axes),
    }


def color_attributes(colors: Colors, settings: Settings) -> dict[str, np.ndarray]:
    found = {}
    for name, amounts, basis in ("f_dc", colors.base, colors.base_basis), ("f_rest", colors.harmonics, colors.basis):
        found[name] = np.zeros((len(amounts), basis.shape[1]), np.float32)
        rows = (basis * power_of_two([settings.basis_unit])).astype(np.float32)
        _combine(amounts.copy(), rows, found[name])
    return found


@kernel
def _combine(amounts: np.ndarray, basis: np.ndarray, values: np.ndarray) -> None:
    """A matrix product with its sums in order, which a library does not promise."""
    for i in range(len(amounts)):
        for component in range(len(basis)):
            amount = amounts[i, component]
            if amount != 0:
                for column in range(basis.shape[1]):
                    values[i, column] += amount * basis[component, column]
