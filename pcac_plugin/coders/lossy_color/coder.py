"""What lets `q=` work on every cloud (spec/lossy-color.md).

The profiles take finite points and RGB in 0..255. This module gives them that, and keeps the rest exact.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.columns.field import decode_array, encode_array
from pcac_plugin.coders.lossy_color.levels import Form, from_rgb, to_rgb
from pcac_plugin.coders.lossy_color.settings import check_colors, check_settings
from pcac_plugin.container.header import Coder, Header, LossyColor, Stream
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.runtime.lazy import importing

POSITION_LIMIT = 2.0**64
LINE_RADIUS = 4.0

_PROFILE_CODERS = {
    "multiscale": (Coder.MULTISCALE,),
    "paper": (Coder.PAPER_REFERENCES, Coder.PAPER_COEFFICIENTS),
}


class Group(NamedTuple):
    """Points that a profile codes together."""

    rows: np.ndarray | slice
    points: np.ndarray  # float64 (n, 3)
    r: float | None  # in place of the header's


class ColorEncoder:
    """One chunk's colours, made ready once to be coded at any step."""

    def __init__(self, positions: np.ndarray, colors: np.ndarray, header: Header) -> None:
        self._field, self.colors, self._header = _color_field(header), colors, header
        self._groups = list(group_points(positions))
        self._rgb, self._form, self._outside = profile_colors(colors, header.color_range)
        self._exact_streams = [Stream(self._field, coder, data) for coder, data in self._exact_parts()]

    def encode(self, lossy: LossyColor) -> tuple[list[Stream], np.ndarray]:
        """The streams, and the profile's output for `restore`."""
        streams, outputs = [], []
        for group in self._groups:
            settings = lossy._replace(r=group.r or lossy.r)
            parts, output = _encode_group(group.points, self._rgb[group.rows], settings, self._header.model)
            coders = _PROFILE_CODERS[lossy.profile]
            streams += [Stream(self._field, coder, data) for coder, data in zip(coders, parts, strict=True)]
            outputs.append(output)
        return streams + self._exact_streams, _merge(self._groups, outputs)

    def restore(self, rgb: np.ndarray) -> np.ndarray:
        """The first three channels as a reader will get them."""
        decoded = from_rgb(rgb, self._form, self.colors.dtype, self._header.color_range)
        if self._outside is not None:
            decoded[self._outside] = self.colors[:, :3][self._outside]
        return decoded

    def _exact_parts(self) -> Iterator[tuple[Coder, bytes]]:
        if self._form != Form.SCALED:
            yield Coder.COLOR_FORM, bytes([self._form])
        if self._outside is not None:
            yield Coder.COLOR_EXCEPTIONS, encode_array(self._outside)
            yield Coder.COLOR_EXCEPTIONS, encode_array(self.colors[:, :3][self._outside])
        if self.colors.shape[1] == 4:
            yield Coder.COLUMNS, encode_array(self.colors[:, 3])


def encode_colors(positions: np.ndarray, colors: np.ndarray, header: Header) -> list[Stream]:
    """The streams of one chunk's colours. Positions are as decoded, in decoded order."""
    assert header.lossy is not None
    return ColorEncoder(positions, colors, header).encode(header.lossy)[0]


def decode_colors(streams: Sequence[Stream], positions: np.ndarray, header: Header) -> np.ndarray:
    """The colours that the streams of the field "colors" hold."""
    field, lossy, count = header.fields[_color_field(header)], header.lossy, len(positions)
    dtype, pending = np.dtype(field.dtype), list(streams)
    assert lossy is not None
    try:
        check_colors(dtype, field.shape)
        check_settings(lossy)
    except ValueError as error:
        raise CorruptError(f"the header is impossible: {error}") from error
    groups, outputs = list(group_points(positions)), []
    for group in groups:
        parts = [_take(pending, coder) for coder in _PROFILE_CODERS[lossy.profile]]
        outputs.append(_decode_group(parts, group.points, lossy._replace(r=group.r or lossy.r), header.model))
    colors = from_rgb(_merge(groups, outputs), _take_form(pending), dtype, header.color_range)
    if _is_next(pending, Coder.COLOR_EXCEPTIONS):
        outside = decode_array(_take(pending, Coder.COLOR_EXCEPTIONS), (count, 3), np.dtype(bool))
        colors[outside] = decode_array(_take(pending, Coder.COLOR_EXCEPTIONS), (int(outside.sum()),), dtype)
    if field.shape == (4,):
        fourth = decode_array(_take(pending, Coder.COLUMNS), (count,), dtype)
        colors = np.concatenate([colors, fourth[:, None]], axis=1, dtype=dtype)
    if pending:
        raise CorruptError(f'"colors" has a stream of coder {pending[0].coder} that does not belong there')
    return colors


def group_points(positions: np.ndarray) -> Iterator[Group]:
    """The points that have a usable position, then the others, set out on a line by their row numbers."""
    points, placed = placed_points(positions)
    if len(points):
        yield Group(slice(None) if placed is None else placed, points, None)
    if placed is not None:
        rows = np.flatnonzero(~placed)
        line = np.zeros((len(rows), 3))
        line[:, 0] = rows
        yield Group(rows, line, LINE_RADIUS)


def placed_points(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The usable positions as float64, and a mask of their rows unless all are usable."""
    with np.errstate(invalid="ignore", over="ignore"):
        points = positions.astype(np.float64, order="C")
        if positions.dtype.kind != "f" or _lies_within(points, -POSITION_LIMIT, POSITION_LIMIT):
            return points, None
        usable = np.abs(points) <= POSITION_LIMIT
    placed = usable[:, 0] & usable[:, 1] & usable[:, 2]
    return points[placed], placed


def profile_colors(colors: np.ndarray, color_range: int) -> tuple[np.ndarray, Form, np.ndarray | None]:
    """RGB in 0..255, its form and, if there are any, a mask of the values that are not in 0..color_range."""
    colors = colors[:, :3]
    with np.errstate(invalid="ignore"):
        if _lies_within(colors, 0, color_range):
            return *to_rgb(colors, color_range), None
        outside = ~((colors >= 0) & (colors <= np.float64(color_range)))
    rgb, form = to_rgb(np.where(outside, colors.dtype.type(0), colors), color_range)
    inside_mean = rgb.sum(axis=0, dtype=np.float64) / np.maximum(len(rgb) - outside.sum(axis=0), 1)
    with np.errstate(invalid="ignore"):  # stand-ins that disturb their neighbours little
        stand_in = np.where(np.isfinite(colors), 255 * (colors > 0), inside_mean)
    rgb[outside] = stand_in[outside]
    return rgb, form, outside


def _encode_group(
    points: np.ndarray, rgb: np.ndarray, lossy: LossyColor, model: bytes
) -> tuple[list[bytes], np.ndarray]:
    if lossy.profile == "paper":
        with importing:
            from pcac_plugin.coders.paper import coder

        return coder.encode(points, rgb, lossy)
    with importing:
        from pcac_plugin.coders import multiscale

    data, output = multiscale.encode(points, rgb, lossy, model)
    return [data], output


def _decode_group(parts: list[bytes], points: np.ndarray, lossy: LossyColor, model: bytes) -> np.ndarray:
    if lossy.profile == "paper":
        with importing:
            from pcac_plugin.coders.paper import coder

        return coder.decode(parts, points, lossy)
    with importing:
        from pcac_plugin.coders import multiscale

    return multiscale.decode(parts[0], points, lossy, model)


def _merge(groups: list[Group], outputs: list[np.ndarray]) -> np.ndarray:
    if len(groups) == 1:
        return outputs[0]
    rgb = np.empty((sum(map(len, outputs)), 3), np.float32)
    for group, output in zip(groups, outputs, strict=True):
        rgb[group.rows] = output
    return rgb


def _lies_within(values: np.ndarray, low: float, high: float) -> bool:
    return values.size == 0 or (low <= values.min().item() and values.max().item() <= high)


def _color_field(header: Header) -> int:
    return next(index for index, field in enumerate(header.fields) if index and field.name == "colors")


def _is_next(pending: list[Stream], coder: Coder) -> bool:
    return bool(pending) and pending[0].coder == coder


def _take(pending: list[Stream], coder: Coder) -> bytes:
    if not _is_next(pending, coder):
        raise CorruptError(f'"colors" lacks a stream of coder {coder.name}')
    return pending.pop(0).data


def _take_form(pending: list[Stream]) -> Form:
    if not _is_next(pending, Coder.COLOR_FORM):
        return Form.SCALED
    data = _take(pending, Coder.COLOR_FORM)
    if len(data) != 1 or data[0] > max(Form):
        raise CorruptError(f'the form of "colors" is {bytes(data[:8]).hex()!r}, not one byte from 0 to {max(Form):d}')
    return Form(data[0])
