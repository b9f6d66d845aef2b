"""Colours in the range and type that a format wants."""

from __future__ import annotations

import numpy as np

from pcac_plugin.formats.job import ROUNDING, WriteJob
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.colors import to_levels


def has_rgb(cloud: Cloud) -> bool:
    return "colors" in cloud.attributes and cloud.attributes["colors"].shape[1:] == (3,)


def fits_8_bits(job: WriteJob) -> bool:
    """Whether the colours are 8-bit ones in whatever form, such as k / 255, k * 256 or k * 257."""
    if not has_rgb(job.first):
        return False
    if job.first.attributes["colors"].dtype == np.uint8 and job.full_color == 255:
        return True
    return all(to_levels(batch.attributes["colors"], job.white, 255)[1] for batch in job.preview())


def with_levels(batch: Cloud, top: int, job: WriteJob) -> Cloud:
    """The batch with colours as whole numbers up to `top`, which is 255 or 65535."""
    colors = batch.attributes["colors"]
    white = top if job.full_color == top else job.white
    levels, is_exact = to_levels(colors, white, top)
    keeps_levels_apart = colors.dtype.kind in "iu" and white < top and bool(((colors >= 0) & (colors <= white)).all())
    if not (is_exact or keeps_levels_apart):
        job.lose(ROUNDING, f"'colors' without rounding them to {top.bit_length()} bits")
    return Cloud(batch.positions, batch.attributes | {"colors": levels}, batch.metadata, top)


def with_fractions(batch: Cloud, job: WriteJob) -> Cloud:
    """The batch with colours from 0 to 1."""
    fractions = batch.attributes["colors"] / np.float64(job.white)
    return Cloud(batch.positions, batch.attributes | {"colors": fractions}, batch.metadata, 1)
