"""The table of coders (spec/chunk.md). A new coder is a folder with a `FieldCoder`, a row here and a spec page."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from pcac_plugin.coders.interface import SCENE, UPSAMPLED, FieldCoder
from pcac_plugin.container.header import Coder, Header, Stream
from pcac_plugin.model.errors import CorruptError, UnsupportedError
from pcac_plugin.runtime import lazy


class Row(NamedTuple):
    """A coder, which is imported when a chunk first needs it."""

    module: str
    class_name: str
    streams: frozenset[int]  # the numbers that its streams may have
    profiles: tuple[str, ...] = ()  # those of lossy colour that it codes
    exact: bool = True  # it codes exact fields

    def start(self, header: Header, count: int) -> FieldCoder:
        """The coder for one chunk of `count` points."""
        return getattr(lazy.load(f"pcac_plugin.coders.{self.module}"), self.class_name)(header, count)


_LOSSY_COLOR_STREAMS = frozenset(
    {
        *(Coder.MULTISCALE, Coder.PAPER_REFERENCES, Coder.PAPER_COEFFICIENTS),
        *(Coder.COLOR_FORM, Coder.COLOR_EXCEPTIONS, Coder.COLUMNS),
    }
)
CODERS = {
    "columns": Row(
        "exact.coder", "ColumnCoder", frozenset({Coder.COLUMNS, Coder.PACED_COLUMNS, Coder.OCTREE, Coder.LEARNED_COLOR})
    ),
    "lossy_color": Row(
        "lossy_color.coder", "LossyColorCoder", _LOSSY_COLOR_STREAMS, ("multiscale", "paper"), exact=False
    ),
    "planes": Row("planes.coder", "PlanesCoder", frozenset({Coder.PLANES}), ("rounded",)),
    "upsampling": Row("upsampling.coder", "UpsamplingCoder", frozenset({Coder.UPSAMPLING})),
    "camera": Row("camera.coder", "CameraCoder", frozenset({Coder.CAMERA, Coder.INTENSITY})),
    "splats": Row("splats.coder", "SplatCoder", frozenset({Coder.SPLATS})),
    "packed": Row("packed.coder", "PackedCoder", frozenset({Coder.PACKED})),
}

_KNOWN_NUMBERS = frozenset(Coder)


def row_for_profile(profile: str) -> Row:
    return next(row for row in CODERS.values() if profile in row.profiles)


def row_for_positions(hints: Collection[str]) -> Row | None:
    """The lossy coder of positions that the keys of a chunk's metadata ask for."""
    return CODERS["upsampling"] if UPSAMPLED in hints else CODERS["splats"] if SCENE in hints else None


def row_for_streams(header: Header, field: int, streams: Sequence[Stream]) -> Row:
    """The coder that wrote a field's streams."""
    name, numbers = header.fields[field].name, {stream.coder for stream in streams}
    if unknown := numbers - _KNOWN_NUMBERS:
        raise UnsupportedError(f"{name!r} needs coder {min(unknown)}, which this release does not know")
    if header.lossy is not None and field == header.lossy_field:
        return row_for_profile(header.lossy.profile)
    if Coder.PACKED in numbers:  # beside the streams of its codes
        return CODERS["packed"]
    for row in CODERS.values():
        if row.exact and numbers <= row.streams:
            return row
    raise CorruptError(f"field {field} cannot have streams of coders {sorted(map(int, numbers))}")


def plain_row_for_streams(header: Header, field: int, streams: Sequence[Stream]) -> Row:
    """The same, where only a coder of any array may have written them, as within a camera's chunk."""
    if (row := row_for_streams(header, field, streams)) not in (CODERS["columns"], CODERS["planes"]):
        raise CorruptError(f"an array cannot have streams of coders {sorted({int(each.coder) for each in streams})}")
    return row
