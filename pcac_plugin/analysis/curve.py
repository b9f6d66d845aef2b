"""Size against quality for one cloud, to choose q by."""

from __future__ import annotations

import io
from typing import Any, NamedTuple

from pcac_plugin.analysis import metrics
from pcac_plugin.api import files as api
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import PcacError


class CurvePoint(NamedTuple):
    """What one q costs and gives."""

    q: float
    size_bytes: int  # of the whole file
    color_bpp: float  # of the colour streams
    psnr: metrics.Psnr


def curve_point(cloud: Cloud, q: float, **options: Any) -> CurvePoint:
    """Encode the cloud at `q` with any other options of `encode`, decode it, and measure the result."""
    if not len(cloud) or not metrics.has_rgb(cloud):
        raise PcacError("the cloud has no RGB colours, so q changes nothing")
    data, threads = api.encode(cloud, q=q, **options), options.get("threads")
    decoded = api.decode(data, attributes=["colors"], threads=threads)
    psnr = metrics.compare(cloud, decoded, color_range=decoded.full_color(), threads=threads).psnr
    assert psnr is not None
    color_bytes = sum(stream.size_bytes for stream in api.info(io.BytesIO(data)).streams if stream.field == "colors")
    return CurvePoint(q, len(data), 8 * color_bytes / len(cloud), psnr)
