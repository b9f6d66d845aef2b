"""Move a cloud's attributes to new points."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.colors import to_levels, white_level
from pcac_plugin.numerics.nearest import Matches

# The error from the originals is the larger of the two ways, since the other compares with means that are smoother.
_BACKWARD_WEIGHT = 0.125


class Palette(NamedTuple):
    """The values that the colours of a whole cloud take."""

    white: int
    eight_bit: bool  # they are 256 levels up to white, which new colours keep to, so that they cost no more

    @classmethod
    def of(cls, cloud: Cloud) -> Palette | None:
        """None unless the cloud has colours that can be mixed."""
        colors = cloud.attributes.get("colors")
        if colors is None or colors.dtype.kind not in "iuf" or colors.shape[1:] not in ((3,), (4,)):
            return None
        white = white_level(colors, cloud.full_color())
        return cls(white, to_levels(colors, white, 255)[1])


def transfer(cloud: Cloud, forward: Matches, backward: Matches, palette: Palette | None) -> dict[str, np.ndarray]:
    """The attributes of the new points. `forward` matches the cloud's points with them, and `backward` the reverse.

    Colours and normals are averaged. All else comes from one nearest point, so no value or combination is made up.
    """
    if not cloud.attributes:
        return {}
    nearest = backward.firsts()
    chosen = {name: values.take(nearest, axis=0) for name, values in cloud.attributes.items()}
    news = np.concatenate([forward.targets, backward.sources])
    originals = np.concatenate([forward.sources, backward.targets])
    backward_weight = _BACKWARD_WEIGHT * len(cloud) / len(nearest)
    weights = np.concatenate([forward.weights(), backward.weights() * backward_weight])

    def sums(name: str, weights: np.ndarray) -> np.ndarray:
        columns = np.ascontiguousarray(cloud.attributes[name].T)
        return np.stack(
            [np.bincount(news, (column.take(originals) * weights).astype(float)) for column in columns], axis=1
        )

    with np.errstate(all="ignore"):
        if palette is not None:
            means = sums("colors", weights) / np.bincount(news, weights)[:, None]
            _replace_finite(chosen["colors"], _on_palette(means, palette, chosen["colors"].dtype))
        normals = cloud.attributes.get("normals")
        if normals is not None and normals.dtype.kind == "f" and normals.shape[1:] == (3,):
            # The two sides of a thin sheet must not cancel.
            agree = np.einsum("nc,nc->n", normals[originals], chosen["normals"][news]) >= 0
            directions = sums("normals", np.where(agree, weights, -weights))
            _replace_finite(chosen["normals"], directions / np.linalg.norm(directions, axis=1, keepdims=True))
    return chosen


def _on_palette(colors: np.ndarray, palette: Palette, dtype: np.dtype) -> np.ndarray:
    if palette.eight_bit and palette.white != 255:
        colors = np.rint(colors * (255 / palette.white)) * palette.white / 255
    return colors if dtype.kind == "f" and not (palette.eight_bit and palette.white == 255) else np.rint(colors)


def _replace_finite(chosen: np.ndarray, averaged: np.ndarray) -> None:
    """One value that is not a number must not spoil its neighbours."""
    np.copyto(chosen, averaged, "unsafe", np.isfinite(averaged.sum(axis=1, keepdims=True)))
