"""Gaussian splats: which clouds are splats, and what their attributes mean."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from pcac_plugin.model.cloud import Cloud, rows

SHAPES: dict[str, list[tuple[int, ...]]] = {
    "f_dc": [(3,)],
    "f_rest": [(0, 3), (3, 3), (8, 3), (15, 3)],  # harmonics of degree 0 to 3; it may be missing
    "opacity": [(1,), ()],
    "scale": [(3,)],
    "rot": [(4,)],
}
PALETTE_FIELD = "f_rest"  # the one whose rows a file may share
SOURCE_FACTS = "splats"  # in the metadata: how the file that the splats came from had packed them
RUN_SPLATS = 256  # of a compressed PLY, which share their ranges
FAINTEST = 1 / 255  # renderers skip a splat with less opacity
BLUR = 0.3  # the variance that renderers add to a splat, in squared pixels
DC_TO_COLOR = 0.28209479177387814  # the constant harmonic

_CORE, _SUBJECT_OVER_CORE = 0.4, 6  # the subject reaches this many times as far as this share of the smaller splats
_BULK = 0.8  # the share of the subject within a scene's radius
_SMALL_PIXELS = 1.5  # viewers come close enough for a small splat's longest deviation to be this
_POINT_LIKE = 1e-9  # of the radius: such splats tell nothing of how they are viewed
_LEAST_RADIUS_PIXELS = 500  # scenes of many splats are given more
_SCENE_SAMPLE = 1 << 15
_LARGEST = float(np.finfo(np.float32).max)
_LEAST_LOG_SCALE, _LARGEST_LOG_SCALE = -80.0, 80.0  # renderers work in float32, and its exp ends just past these


class Splats(NamedTuple):
    """The parts of splats, in the units of a 3DGS PLY. All but the positions are float32."""

    positions: np.ndarray  # float64 (N, 3)
    log_scales: np.ndarray  # (N, 3)
    quaternions: np.ndarray  # (N, 4): unit w, x, y, z
    logits: np.ndarray  # (N,): of the opacity
    harmonics: np.ndarray  # (N, 1, 4, 9 or 16, 3): f_dc, then f_rest

    @classmethod
    def of(cls, cloud: Cloud) -> Splats:
        """Of a cloud that has passed `check_splats`. A zero quaternion is no rotation."""
        parts = {name: values for name, values in cloud.attributes.items() if name in SHAPES}
        with np.errstate(all="ignore"):
            quaternions = parts["rot"].astype(np.float64)
            lengths = np.sqrt(np.einsum("nk,nk->n", quaternions, quaternions))[:, None]
            quaternions = np.where(lengths > 0, quaternions / lengths, (1, 0, 0, 0))
            harmonics = [parts["f_dc"][:, None], *([parts["f_rest"]] if "f_rest" in parts else [])]
            return cls(
                cloud.positions.astype(np.float64, order="C"),
                log_scales(cloud).astype(np.float32, order="C").clip(_LEAST_LOG_SCALE, None),
                quaternions.astype(np.float32),
                parts["opacity"].astype(np.float32).reshape(-1),
                np.concatenate(harmonics, axis=1, dtype=np.float32),
            )

    def alphas(self) -> np.ndarray:
        return 0.5 + 0.5 * np.tanh(self.logits / 2)

    def axes(self) -> np.ndarray:
        """(N, 3, 3): for each scale, the unit vector that it is along."""
        w, x, y, z = self.quaternions.T
        parts = [
            *(1 - 2 * (y * y + z * z), 2 * (x * y + w * z), 2 * (x * z - w * y)),
            *(2 * (x * y - w * z), 1 - 2 * (x * x + z * z), 2 * (y * z + w * x)),
            *(2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)),
        ]
        return np.stack(parts, axis=1).reshape(-1, 3, 3)


def are_splats(names: Collection[str]) -> bool:
    """Whether attributes with these names make Gaussian splats."""
    return all(name in names for name in SHAPES if name != "f_rest")


def has_linear_scales(cloud: Cloud) -> bool:
    return cloud.metadata.get("splat_scale") == "linear"


def log_scales(cloud: Cloud) -> np.ndarray:
    with np.errstate(all="ignore"):
        scales = cloud.attributes["scale"]
        return np.log(np.abs(scales), dtype=np.float64) if has_linear_scales(cloud) else scales


def can_be_drawn(cloud: Cloud) -> bool:
    """Whether the cloud is splats of the usual shapes."""
    return _what_it_lacks(cloud) is None


def check_splats(cloud: Cloud, user: str) -> None:
    """Raise ValueError unless the cloud is splats of the usual shapes, which `user` needs."""
    if lack := _what_it_lacks(cloud):
        raise ValueError(f"{user} needs {lack}")


def _what_it_lacks(cloud: Cloud) -> str | None:
    if not are_splats(cloud.attributes):
        found = ", ".join(cloud.attributes) or "none"
        return f"Gaussian splats, with f_dc, opacity, scale and rot; the attributes are {found}"
    parts = {name: values for name, values in cloud.attributes.items() if name in SHAPES}
    for name, values in ({"positions": cloud.positions} | parts).items():
        if name in parts and values.shape[1:] not in SHAPES[name]:
            shapes = " or ".join(str(shape) for shape in SHAPES[name])
            return f"each splat's {name} to have the shape {shapes}, not {values.shape[1:]}"
        if values.dtype.kind != "f" or values.itemsize > 8:
            return f"{name} to be floats of up to 64 bits, not {values.dtype}"
    return None


def comes_in_runs(metadata: Mapping[str, Any]) -> bool:
    """Whether splats came from a compressed PLY. They stay small only while its runs stay whole."""
    return isinstance(facts := metadata.get(SOURCE_FACTS), dict) and "runs" in facts


def can_be_seen(cloud: Cloud) -> np.ndarray:
    return are_usable(cloud) & (cloud.attributes["opacity"].reshape(-1) >= math.log(FAINTEST / (1 - FAINTEST)))


def are_usable(cloud: Cloud) -> np.ndarray:
    """Which splats have no number that a renderer cannot use."""
    parts = cloud.attributes
    usable = ~np.isnan(parts["opacity"].reshape(-1))
    usable &= (log_scales(cloud) < _LARGEST_LOG_SCALE).all(axis=1)
    for values in (cloud.positions, *(parts[name] for name in ("rot", "f_dc", "f_rest") if name in parts)):
        if not -_LARGEST <= float(values.min(initial=0)) <= float(values.max(initial=0)) <= _LARGEST:
            usable &= (np.abs(values) <= np.float64(_LARGEST)).reshape(len(cloud), -1).all(axis=1)
    return usable


def visible(cloud: Cloud, among: np.ndarray | slice = slice(None)) -> Cloud:
    """The splats that can be seen, with no metadata but the kind of their scales."""
    chosen = rows(cloud, among)
    chosen.metadata = {"splat_scale": cloud.metadata.get("splat_scale")}
    seen = can_be_seen(chosen)
    found = chosen if seen.all() else rows(chosen, np.flatnonzero(seen))
    found.metadata = chosen.metadata
    return found


class Scene(NamedTuple):
    """How a whole scene would be looked at, whatever floats far from it. All its chunks share this."""

    centre: np.ndarray
    bulk: float  # the radius of most of its subject
    radius: float  # of what one picture shows, which is less in a vast scene
    pixel: float  # of that picture, as a share of the radius
    count: int  # type: ignore[assignment]

    @classmethod
    def of(cls, sample: Cloud, count: int) -> Scene:
        """From an even sample of `count` splats, or from all of them."""
        splats = Splats.of(visible(sample, np.arange(0, len(sample), len(sample) // _SCENE_SAMPLE + 1)))
        pixel = 1 / max(_LEAST_RADIUS_PIXELS, math.sqrt(count))
        if not len(splats.positions):
            return cls(np.zeros(3), 1.0, 1.0, pixel, max(count, 1))
        # A vast background may outnumber the subject, but its splats are larger.
        sizes = np.exp(splats.log_scales.max(axis=1).astype(np.float64))
        small, usual = np.quantile(sizes, [0.25, 0.5])
        centre = np.quantile(splats.positions[sizes <= usual], 0.5, axis=0, method="lower")
        distances = np.linalg.norm(splats.positions - centre, axis=1)
        subject = distances[distances <= _SUBJECT_OVER_CORE * np.quantile(distances[sizes <= usual], _CORE)]
        bulk = float(max(np.quantile(subject, _BULK), small))
        close_enough = small / (_SMALL_PIXELS * pixel) if small > _POINT_LIKE * bulk else bulk
        return cls(centre, bulk, float(min(bulk, close_enough)), pixel, count)
