"""The rounded profile of lossy colour: each channel goes to the nearest multiple of q (spec/planes.md)."""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.lossy_color.inputs import profile_colors
from pcac_plugin.coders.lossy_color.levels import from_rgb


def round_colors(colors: np.ndarray, q: float, color_range: int) -> np.ndarray:
    """Colours of the same type and form. A fourth channel, and values outside the range, stay as they are."""
    rgb, form, outside = profile_colors(colors, color_range)
    rgb /= np.float32(q)
    np.rint(rgb, out=rgb)
    rgb *= np.float32(q)
    rounded = from_rgb(rgb, form, colors.dtype, color_range)
    if outside is not None:
        rounded[outside] = colors[:, :3][outside]
    return rounded if colors.shape[1] == 3 else np.concatenate([rounded, colors[:, 3:]], axis=1, dtype=colors.dtype)
