"""The colours in which points are drawn: their own, or those of an attribute, with the key to them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize, to_rgb

from pcac_plugin.analysis.metrics import has_rgb
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.colors import white_level
from pcac_plugin.model.splats import DC_TO_COLOR

# The classes of LAS 1.4, in the colours that survey software commonly gives them.
LAS_CLASSES = {
    0: ("never classified", "#bababa"),
    1: ("unclassified", "#aaaaaa"),
    2: ("ground", "#aa5500"),
    3: ("low vegetation", "#00aaaa"),
    4: ("medium vegetation", "#55ff55"),
    5: ("high vegetation", "#00aa00"),
    6: ("building", "#ff5555"),
    7: ("low noise", "#aa0000"),
    8: ("key point", "#555555"),
    9: ("water", "#3c8cff"),
    10: ("rail", "#aa00aa"),
    11: ("road", "#303030"),
    12: ("overlap", "#d8c8a0"),
    13: ("wire guard", "#ffff55"),
    14: ("wire conductor", "#ffd400"),
    15: ("transmission tower", "#ff55ff"),
    16: ("wire connector", "#ffaa00"),
    17: ("bridge deck", "#5555ff"),
    18: ("high noise", "#646464"),
}
_RAMP = ListedColormap(colormaps["viridis"](np.linspace(0.15, 0.95, 256))).with_extremes(bad="#bababa")
_DISTINCT = np.array([*colormaps["tab20"].colors[::2], *colormaps["tab20"].colors[1::2]])  # type: ignore[attr-defined]
_LABEL_WORDS = ("class", "label", "instance", "segment", "cluster")  # in a name, they mark integers as labels

Rgb = tuple[float, float, float]


class Coloring(NamedTuple):
    """A colour for each point, and what the colours stand for: the cloud's own need no key."""

    rgb: np.ndarray  # (N, 3), from 0 to 1
    title: str = ""
    ramp: ScalarMappable | None = None  # for numbers
    swatches: tuple[tuple[str, Rgb], ...] = ()  # for labels
    is_real: bool = False  # whether these are the colours of the thing itself


def color_points(cloud: Cloud, color_by: str | None = None, up: str = "z", like: Coloring | None = None) -> Coloring:
    """By an attribute or by "x", "y" or "z". By default: the cloud's own colours, else intensity, else height.

    like: the colours of another frame, whose ramp to keep.
    """
    name = _default_name(cloud, up) if color_by is None else _find_name(cloud, color_by)
    values = cloud.attributes[name].real if name in cloud.attributes else cloud.positions[:, "xyz".index(name)]
    if name == "colors" and has_rgb(cloud):
        return Coloring(
            np.divide(values[:, :3], white_level(values, cloud.full_color()), dtype=np.float32), is_real=True
        )
    if name == "f_dc" and values.shape[1:] == (3,):
        return Coloring(0.5 + DC_TO_COLOR * values, is_real=True)
    if name == "normals" and values.shape[1:] == (3,):
        axes = tuple((axis, tuple(0.5 + 0.5 * np.eye(3)[at])) for at, axis in enumerate(("+x", "+y", "+z")))
        return Coloring(0.5 + 0.5 * values, name, swatches=axes)
    if values[:1].size > 1:
        return _by_number(np.linalg.norm(values.reshape(len(values), -1), axis=1), f"length of {name}", like)
    values, keeps_ramp = values.ravel(), like is not None and like.ramp is not None
    if name in cloud.attributes and not keeps_ramp and _are_labels(values, name):
        return _by_label(values, name)
    return _by_number(values, name, like)


def _default_name(cloud: Cloud, up: str) -> str:
    if has_rgb(cloud):
        return "colors"
    if "f_dc" in cloud.attributes and cloud.attributes["f_dc"].shape[1:] == (3,):
        return "f_dc"
    intensity = cloud.attributes.get("intensity", np.empty(0)).ravel()
    return "intensity" if len(intensity) == len(cloud) and (intensity != intensity[:1]).any() else up[-1]


def _find_name(cloud: Cloud, wanted: str) -> str:
    """Letter case does not matter, unless it tells two attributes apart."""
    known = [*(name for name, values in cloud.attributes.items() if values.size or not len(cloud)), *"xyz"]
    found = wanted if wanted in known else next((name for name in known if name.lower() == wanted.lower()), None)
    if found is None:
        raise ValueError(f"there is no {wanted!r} to colour by; the cloud has {', '.join(known)}")
    return found


def _are_labels(values: np.ndarray, name: str) -> bool:
    """Whole numbers are labels if their name says so, or if there are only a few."""
    if values.dtype.kind == "f" and not (np.isfinite(values).all() and (values == np.rint(values)).all()):
        return False
    if any(word in name.lower() for word in _LABEL_WORDS):
        return True
    return name != "intensity" and len(np.unique(values[:10_000])) <= 10 and len(np.unique(values)) <= 10


def _by_label(values: np.ndarray, name: str) -> Coloring:
    """The key lists the commonest labels."""
    labels, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    numbers, standard = list(map(int, labels)), LAS_CLASSES if name.lower().endswith("classification") else {}
    own_colors = [number % len(_DISTINCT) for number in numbers]  # which a label has in every frame and tile
    are_distinct = len(set(own_colors)) == len(numbers)
    palette = _DISTINCT[own_colors if are_distinct else np.arange(len(labels)) % len(_DISTINCT)]
    for at, number in enumerate(numbers):
        palette[at] = to_rgb(standard[number][1]) if number in standard else palette[at]
    listed = np.sort(np.argsort(-counts, kind="stable")[: len(_DISTINCT)])
    captions = (f"{numbers[at]} {standard.get(numbers[at], ('',))[0]}".strip() for at in listed)
    title = name if len(listed) == len(labels) else f"{name}, {len(listed)} of {len(labels):,}"
    return Coloring(palette[places], title, swatches=tuple(zip(captions, map(tuple, palette[listed]), strict=True)))


def _by_number(values: np.ndarray, name: str, like: Coloring | None) -> Coloring:
    values = values.astype(np.float64)
    ramp = like.ramp if like is not None and like.ramp is not None and like.title == name else _ramp_for(values)
    return Coloring(ramp.to_rgba(values.clip(*ramp.get_clim()), bytes=True)[:, :3] / np.float32(255), name, ramp)


def _ramp_for(values: np.ndarray) -> ScalarMappable:
    """The colours spread over the bulk of the values."""
    finite = values[np.isfinite(values)]
    low, high = np.percentile(finite, (2, 98)) if len(finite) else (0, 0)
    if low == high and len(finite):
        low, high = finite.min(), finite.max()
    return ScalarMappable(Normalize(low, high if high > low else low + max(1, abs(low))), _RAMP)
