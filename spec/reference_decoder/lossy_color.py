"""lossy-color.md: from a profile's streams to the attribute `colors`."""

import numpy as np

from reference_decoder import fields, multiscale, paper
from reference_decoder.entropy import Array, F
from reference_decoder.errors import require
from reference_decoder.header import Coder, Settings

PROFILE_CODERS = {1: [Coder.MULTISCALE], 2: [Coder.PAPER_REFERENCES, Coder.PAPER_COEFFICIENTS]}


def _check(shape: tuple[int, ...], dtype: np.dtype, header: Settings) -> None:
    require(dtype.kind in "biuf" and shape in ((3,), (4,)), "lossy colours have the wrong type")
    require(2**-8 <= header.q <= 2**12 and 1e-30 <= header.r <= 1e30, "q or r is out of range")
    if header.profile == 2:
        require(all(2**-20 <= x <= 2**20 for x in (header.alpha, header.beta)), "alpha or beta is out of range")


def decode(
    streams: list[tuple[int, bytes]], positions: Array, shape: tuple[int, ...], dtype: np.dtype, header: Settings
) -> Array:
    _check(shape, dtype, header)

    def comes(coder: Coder) -> bool:
        return bool(streams) and streams[0][0] == coder

    def take(coder: Coder) -> bytes:
        require(comes(coder), f"lossy colours lack a {coder.name} stream")
        return streams.pop(0)[1]

    n = len(positions)
    with np.errstate(all="ignore"):
        points = positions.astype(float)
    placed = (abs(points) <= 2.0**64).all(axis=1)
    output = np.empty((n, 3), F)
    if (offsets := header.motion and header.motion.offsets(positions)) is not None:
        header = header._replace(q=max(header.q * 0.875, 2**-8))
    for rows, places, r in ((placed, points, header.r), (~placed, np.arange(n)[:, None] * [1.0, 0, 0], 4.0)):
        if rows.any():
            output[rows] = _run_profile([*map(take, PROFILE_CODERS[header.profile])], places[rows], r, header)
    if offsets is not None:
        output += offsets

    form = take(Coder.COLOR_FORM) if comes(Coder.COLOR_FORM) else b"\0"
    require(len(form) == 1 and form[0] <= 5, "the colour form is illegal")
    colors = np.empty((n, *shape), dtype)
    colors[:, :3] = _as_type(_in_form(output, form[0], header.color_range), dtype)
    if comes(Coder.COLOR_EXCEPTIONS):
        mask = fields.decode_on_its_own(take(Coder.COLOR_EXCEPTIONS), (n, 3), np.dtype(bool)).view(np.uint8) != 0
        colors[:, :3][mask] = fields.decode_on_its_own(take(Coder.COLOR_EXCEPTIONS), (np.count_nonzero(mask),), dtype)
    if shape == (4,):
        colors[:, 3] = fields.decode_on_its_own(take(Coder.COLUMNS), (n,), dtype)
    require(not streams, "lossy colours have a stream left over")
    return colors


def _run_profile(streams: list[bytes], points: Array, r: float, header: Settings) -> Array:
    if header.profile == 1:
        return multiscale.decode(*streams, points, header.q, r, header.model())
    return paper.decode(streams, points, header.q, r, header.alpha, header.beta)


def _in_form(output: Array, form: int, full: int) -> Array:
    v = np.fmin(np.fmax(output, 0), 255).astype(float) + 0
    k = np.rint(v)
    return (
        k * full / 255,
        k * (1 / 256 if full == 1 else (full + 1) / 256),
        k * (full / 255),
        k.astype(F) * full / 255,
        k.astype(F) * (full / 255),
        v * full / 255,
    )[form].astype(float)


def _as_type(values: Array, dtype: np.dtype) -> Array:
    if dtype.kind == "f":
        return np.minimum(values, 65504 if dtype.itemsize == 2 else 65535).astype(dtype)
    return np.minimum(np.rint(values), 1 if dtype.kind == "b" else np.iinfo(dtype).max).astype(dtype)
