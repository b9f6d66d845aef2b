"""Colours in the range and type that a format wants."""

from __future__ import annotations

import numpy as np

from pcac_plugin.formats.job import ROUNDING, Job
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import DataLossError

_FLOAT_ERROR = 1e-6  # of the full range: covers float32 and six decimals


def has_rgb(cloud: Cloud) -> bool:
    return "colors" in cloud.attributes and cloud.attributes["colors"].shape[1:] == (3,)


def fits_8_bits(job: Job) -> bool:
    """Whether the colours are 8-bit ones, in whatever form. Batches to come are judged by the first."""
    if not has_rgb(job.first):
        return False
    colors = job.first.attributes["colors"]
    levels, is_exact = _levels(colors, job.full_color, 255)
    if job.is_whole or not is_exact or levels is colors:
        return is_exact
    if job.full_color == 255 and colors.dtype.kind in "iu":
        return job.first.color_range is not None
    return len(np.unique(levels)) > 16  # too many to lie on the 8-bit levels by chance


def with_levels(batch: Cloud, full: int, job: Job) -> Cloud:
    """The batch with colours as whole numbers up to `full`, which is 255 or 65535."""
    if batch.full_color() > job.full_color:
        raise DataLossError(f"later colours pass the first batch's range of {job.full_color}; set color_range")
    levels, is_exact = _levels(batch.attributes["colors"], job.full_color, full)
    if not is_exact:
        job.lose(ROUNDING, f"'colors' without rounding them to {full.bit_length()} bits")
    return Cloud(batch.positions, batch.attributes | {"colors": levels}, batch.metadata, full)


def _levels(colors: np.ndarray, source_full: int, full: int) -> tuple[np.ndarray, bool]:
    dtype = np.min_scalar_type(full)
    if colors.dtype == dtype and source_full == full:
        return colors, True
    if colors.dtype == np.uint8 and source_full == 255:
        return colors * dtype.type(full // 255), True
    with np.errstate(all="ignore"):
        scaled = colors.astype(np.float64) * (full / source_full)
        levels = np.rint(np.fmin(np.fmax(scaled, 0), full))
        return levels.astype(dtype), bool((np.abs(levels - scaled) <= _FLOAT_ERROR * full).all())
