"""What lets `q=` work on every cloud (spec/lossy-color.md).

The profiles take finite points and RGB in 0..255. This module gives them that, and keeps the rest exact.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from pcac_plugin.coders.columns.field import decode_array, encode_array
from pcac_plugin.coders.interface import WHOLE_BOX, CodedField, FieldCoder
from pcac_plugin.coders.lossy_color.inputs import PointGroup, group_points, profile_colors
from pcac_plugin.coders.lossy_color.levels import ColorForm, from_rgb
from pcac_plugin.coders.lossy_color.settings import check_colors, check_settings, for_residuals
from pcac_plugin.container.header import Coder, LossyColor, Stream
from pcac_plugin.model.bounds import Box
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.model.options import Options
from pcac_plugin.runtime import lazy

_MULTISCALE, _PAPER = "pcac_plugin.coders.multiscale", "pcac_plugin.coders.paper.coder"
_PROFILE_CODERS = {
    "multiscale": (Coder.MULTISCALE,),
    "paper": (Coder.PAPER_REFERENCES, Coder.PAPER_COEFFICIENTS),
}


class LossyColorCoder(FieldCoder):
    """The field "colors", by the header's profile."""

    def encode(self, field: int, cloud: Cloud, options: Options) -> CodedField:
        lossy, color_range, colors = self.header.lossy, self.header.color_range, cloud.attributes["colors"]
        assert lossy is not None
        rgb, form, outside = profile_colors(colors, color_range)
        if (offsets := self._offsets(cloud.positions)) is not None:
            rgb, lossy = rgb - offsets, for_residuals(lossy)
        groups, outputs = list(group_points(cloud.positions)), []
        parts: list[tuple[Coder, bytes]] = []
        for group in groups:
            settings = lossy._replace(r=group.r or lossy.r)
            whole = None if group.r else cloud.metadata.get(WHOLE_BOX)  # a group with its own r is not in space
            data, output = _encode_group(group.points, rgb[group.rows], settings, self.header.model, options, whole)
            parts += zip(_PROFILE_CODERS[lossy.profile], data, strict=True)
            outputs.append(output)

        def decoded() -> np.ndarray:
            restored = from_rgb(_merge(groups, outputs, offsets), form, colors.dtype, color_range)
            return restored if outside is None else np.where(outside, colors[:, :3], restored)

        parts += _exact_parts(colors, form, outside)
        return CodedField([Stream(field, coder, data) for coder, data in parts], decoded=decoded)

    def decode(self, field: int, streams: Sequence[Stream], positions: np.ndarray | None) -> np.ndarray:
        header, pending = self.header, list(streams)
        lossy, dtype, shape = header.lossy, np.dtype(header.fields[field].dtype), header.fields[field].shape
        assert lossy is not None and positions is not None
        try:
            check_colors(dtype, shape)
            check_settings(lossy)
        except ValueError as error:
            raise CorruptError(f"the header is impossible: {error}") from error
        if (offsets := self._offsets(positions)) is not None:
            lossy = for_residuals(lossy)
        groups, outputs = list(group_points(positions)), []
        for group in groups:
            parts = [_take(pending, coder) for coder in _PROFILE_CODERS[lossy.profile]]
            outputs.append(_decode_group(parts, group.points, lossy._replace(r=group.r or lossy.r), header.model))
        colors = from_rgb(_merge(groups, outputs, offsets), _take_form(pending), dtype, header.color_range)
        if _is_next(pending, Coder.COLOR_EXCEPTIONS):
            outside = decode_array(_take(pending, Coder.COLOR_EXCEPTIONS), (self.count, 3), np.dtype(bool))
            colors[outside] = decode_array(_take(pending, Coder.COLOR_EXCEPTIONS), (int(outside.sum()),), dtype)
        if shape == (4,):
            fourth = decode_array(_take(pending, Coder.COLUMNS), (self.count,), dtype)
            colors = np.concatenate([colors, fourth[:, None]], axis=1, dtype=dtype)
        if pending:
            raise CorruptError(f'"colors" has a stream of coder {pending[0].coder} that does not belong there')
        return colors

    def _offsets(self, positions: np.ndarray) -> np.ndarray | None:
        return None if self.header.motion is None else self.header.motion.color_offsets(positions)


def _exact_parts(colors: np.ndarray, form: ColorForm, outside: np.ndarray | None) -> Iterator[tuple[Coder, bytes]]:
    """What the profiles do not code: the colours' form, values outside their range, and a fourth channel."""
    if form != ColorForm.SCALED:
        yield Coder.COLOR_FORM, bytes([form])
    if outside is not None:
        yield Coder.COLOR_EXCEPTIONS, encode_array(outside)
        yield Coder.COLOR_EXCEPTIONS, encode_array(colors[:, :3][outside])
    if colors.shape[1] == 4:
        yield Coder.COLUMNS, encode_array(colors[:, 3])


def _encode_group(
    points: np.ndarray, rgb: np.ndarray, lossy: LossyColor, model: bytes, options: Options, whole: Box | None
) -> tuple[list[bytes], np.ndarray]:
    if lossy.profile == "paper":
        return lazy.load(_PAPER).encode(points, rgb, lossy)
    rehearse = options.effort_settings.rehearse_colors
    data, output = lazy.load(_MULTISCALE).encode(points, rgb, lossy, model, rehearse, whole)
    return [data], output


def _decode_group(parts: list[bytes], points: np.ndarray, lossy: LossyColor, model: bytes) -> np.ndarray:
    if lossy.profile == "paper":
        return lazy.load(_PAPER).decode(parts, points, lossy)
    return lazy.load(_MULTISCALE).decode(parts[0], points, lossy, model)


def _merge(groups: list[PointGroup], outputs: list[np.ndarray], offsets: np.ndarray | None) -> np.ndarray:
    rgb = outputs[0]
    if len(groups) > 1:
        rgb = np.empty((sum(map(len, outputs)), 3), np.float32)
        for group, output in zip(groups, outputs, strict=True):
            rgb[group.rows] = output
    return rgb if offsets is None else rgb + offsets


def _is_next(pending: list[Stream], coder: Coder) -> bool:
    return bool(pending) and pending[0].coder == coder


def _take(pending: list[Stream], coder: Coder) -> bytes:
    if not _is_next(pending, coder):
        raise CorruptError(f'"colors" lacks a stream of coder {coder.name}')
    return pending.pop(0).data


def _take_form(pending: list[Stream]) -> ColorForm:
    if not _is_next(pending, Coder.COLOR_FORM):
        return ColorForm.SCALED
    data = _take(pending, Coder.COLOR_FORM)
    if len(data) != 1 or data[0] > max(ColorForm):
        raise CorruptError(
            f'the form of "colors" is {bytes(data[:8]).hex()!r}, not one byte from 0 to {max(ColorForm):d}'
        )
    return ColorForm(data[0])
