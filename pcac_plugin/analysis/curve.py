"""Size against quality for one cloud: to choose settings by, and to set beside other codecs."""

from __future__ import annotations

import io
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pcac_plugin.analysis import metrics
from pcac_plugin.api import files as api
from pcac_plugin.model.cloud import Cloud, without
from pcac_plugin.model.errors import PcacError
from pcac_plugin.model.splats import can_be_drawn

if TYPE_CHECKING:
    from pcac_plugin.analysis.splat_views import SplatViews

Curve = Sequence[tuple[float, float]]  # bits a point, and dB

USUAL_Q = (4.0, 8.0, 16.0, 32.0, 64.0, 128.0)
USUAL_SPLAT_Q = (1.0, 2.0, 4.0, 8.0, 16.0)


class CurvePoint(NamedTuple):
    """What one setting costs and gives. Rates are in bits for each point of the input."""

    q: float | None
    resample: float | None
    size_bytes: int  # of the whole file
    bpp: float  # likewise
    geometry_bpp: float  # of the file less its attributes and metadata
    color_bpp: float  # of the colour streams
    psnr: metrics.Psnr | None
    d1_psnr: float
    d2_psnr: float
    splat_q: float | None = None
    render_psnr: float | None = None  # of Gaussian splats
    image: np.ndarray | None = None  # one of their renders


class Tradeoff(NamedTuple):
    """Which rate a curve sets against which quality."""

    rate_label: str
    quality_label: str
    coordinates: Callable[[CurvePoint], tuple[float, float]]

    def curve(self, points: Iterable[CurvePoint]) -> Curve:
        """Without the points that have no loss or no bits, which no plot can hold."""
        return [(rate, quality) for rate, quality in map(self.coordinates, points) if rate and math.isfinite(quality)]


def _luma(point: CurvePoint) -> float:
    return point.psnr.y if point.psnr else math.nan


COLOR = Tradeoff("colour bits per point", "Y PSNR, dB", lambda point: (point.color_bpp, _luma(point)))
GEOMETRY = Tradeoff("geometry bits per point", "D1 PSNR, dB", lambda point: (point.geometry_bpp, point.d1_psnr))
TOTAL = Tradeoff("bits per point", "Y PSNR, dB", lambda point: (point.bpp, _luma(point)))
SPLATS = Tradeoff("bits per splat", "render PSNR, dB", lambda point: (point.bpp, point.render_psnr or math.nan))


def plan_sweep(given: Mapping[str, Sequence[float]], cloud: Cloud) -> tuple[list[dict[str, float]], Tradeoff]:
    """The options of each point, and what to plot, from lists of q, resample, size_bytes and splat_q.

    A single value is held, and longer lists pair up in order.
    """
    usual = {"splat_q": USUAL_SPLAT_Q} if can_be_drawn(cloud) else {"q": USUAL_Q}
    lists = {name: values for name, values in given.items() if values} or usual
    count = max(map(len, lists.values()))
    if any(len(values) not in (1, count) for values in lists.values()):
        raise ValueError("the lists of a sweep pair up in order, so they need one length, or one value")
    settings = [{name: values[at % len(values)] for name, values in lists.items()} for at in range(count)]
    if set(lists) == {"q"}:
        return settings, COLOR
    if can_be_drawn(cloud):
        return settings, SPLATS
    return settings, TOTAL if metrics.has_rgb(cloud) and set(lists) != {"resample"} else GEOMETRY


def curve_point(
    cloud: Cloud, q: float | None = None, *, peak: float | None = None, views: SplatViews | None = None, **options: Any
) -> CurvePoint:
    """Encode the cloud with the options of `encode`, decode it, and measure the result, also in any `views` of it."""
    if not len(cloud) or (q is not None and not metrics.has_rgb(cloud)):
        raise PcacError("the cloud has no RGB colours, so q changes nothing" if q else "the cloud has no points")
    data, threads = api.encode(cloud, q=q, **options), options.get("threads")
    decoded = api.decode(data, attributes=None if views else ["colors"] * metrics.has_rgb(cloud), threads=threads)
    renders = views.of(decoded) if views else ()
    decoded = without(decoded, decoded.attributes.keys() - {"colors"})
    result = metrics.compare(cloud, decoded, color_range=decoded.full_color(), peak=peak, threads=threads)
    info = api.info(io.BytesIO(data))
    attribute_bytes = sum(stream.size_bytes for stream in info.streams if stream.field in info.attributes)
    color_bytes = sum(stream.size_bytes for stream in info.streams if stream.field == "colors")
    sizes = len(data), len(data) - attribute_bytes - info.metadata_bytes, color_bytes
    bpp, geometry_bpp, color_bpp = (8 * size / len(cloud) for size in sizes)
    qualities = result.psnr, result.d1_psnr, result.d2_psnr
    return CurvePoint(
        info.q, info.resample, len(data), bpp, geometry_bpp, color_bpp, *qualities, info.splat_q, *renders
    )
