"""What `info` tells of a file."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from pcac_plugin.container import layout
from pcac_plugin.container.header import Coder, Field
from pcac_plugin.container.index import Contents
from pcac_plugin.model.bounds import Box, union
from pcac_plugin.model.splats import PALETTE_FIELD


class StreamSize(NamedTuple):
    """The bytes that one coder spent on one field, over all chunks."""

    field: str
    coder: str
    size_bytes: int


@dataclass(frozen=True)
class Info:
    """The facts in a file's header and index. The lossy settings are None where they do not apply."""

    count: int
    fields: tuple[Field, ...]  # positions first
    bounds: Box | None  # of the finite points
    color_range: int
    keep_order: bool
    model: bytes
    chunks: int
    size_bytes: int
    metadata_bytes: int
    streams: tuple[StreamSize, ...]
    precision: float | None  # the step that positions were rounded to
    steps: dict[str, float]  # and those of attributes
    resample: float | None = None  # the step of the grid that the points were resampled on
    splat_q: float | None = None
    profile: str | None = None
    q: float | None = None
    r: float | None = None
    alpha: float | None = None
    beta: float | None = None
    psnr: float | None = None  # the target that q was found for, as asked
    bpp: float | None = None
    overview_bytes: int = 0

    @property
    def attributes(self) -> tuple[str, ...]:
        return tuple(field.name for field in self.fields[1:])


def summarize(contents: Contents, size_bytes: int) -> Info:
    header = contents.header
    coders = {coder.value: coder.name.lower() for coder in Coder}
    streams = [
        StreamSize(header.fields[field].name, coders.get(coder, f"coder_{coder}"), size)
        for (field, coder), size in sorted(contents.totals.items())
    ]
    if orders := sum(group.order.size_bytes for group in contents.groups if group.order):
        streams.append(StreamSize("positions", "chunk_order", orders))
    if header.palette:
        streams.append(StreamSize(PALETTE_FIELD, "palette", len(header.palette)))
    described = (layout.METADATA, layout.EMBEDDING)
    settings: dict[str, Any] = (
        header.lossy._asdict() | dict([header.target] if header.target else []) if header.lossy else {}
    )
    if settings.get("profile") == "rounded":
        del settings["r"]
    return Info(
        count=contents.count,
        fields=header.fields,
        bounds=union(chunk.bounds for chunk in contents.chunks),
        color_range=header.color_range,
        keep_order=header.keep_order,
        model=header.model,
        chunks=len(contents.chunks),
        size_bytes=size_bytes,
        metadata_bytes=sum(place.size_bytes for place in contents.optional if place.tag in described),
        overview_bytes=sum(place.size_bytes for place in contents.overview),
        streams=tuple(streams),
        precision=dict(header.steps).get(0),
        steps={header.fields[field].name: step for field, step in header.steps if field},
        resample=header.resample,
        splat_q=header.splat_q,
        **{name: value for name, value in settings.items() if value},
    )
