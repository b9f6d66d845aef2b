"""Find the sound parts of a damaged file without its index."""

from __future__ import annotations

import re
from collections.abc import Iterator

from pcac_plugin.container import layout
from pcac_plugin.container.index import Place, check_known
from pcac_plugin.container.source import Source
from pcac_plugin.model.errors import CorruptError, LimitError, UnsupportedError

_ANY_TAG = re.compile(b"|".join(layout.TAGS + layout.FRAME_TAGS))
_OPENING_TAGS = (layout.EMBEDDING, layout.HEADER)
_WINDOW_BYTES = 1 << 14
_PASSES, _SPARE_BYTES = 16, 1 << 26  # false tags could otherwise have a file read once for each of them


def scan_files(source: Source) -> list[tuple[Source, list[Place]]]:
    """The sound parts of each file in the source: there are several where files were joined end to end."""
    files: list[list[Place]] = [[]]
    for place in scan_parts(source):
        if place.tag in layout.FRAME_TAGS:
            raise UnsupportedError(f"frames follow a cloud, at byte {place.offset:,}; cut the two apart")
        if files[-1] and _starts_a_file(place, files[-1][-1]):
            files.append([])
        files[-1].append(place)
    starts = [0, *(places[0].offset - len(layout.SIGNATURE) for places in files[1:])]
    return [
        (source.window(start, end), [place._replace(offset=place.offset - start) for place in places])
        for places, start, end in zip(files, starts, [*starts[1:], source.size_bytes], strict=True)
    ]


def _starts_a_file(place: Place, before: Place) -> bool:
    if place.offset < before.offset + before.size_bytes + len(layout.SIGNATURE):
        return False
    return before.tag == layout.INDEX or (place.tag in _OPENING_TAGS and before.tag != layout.EMBEDDING)


def scan_parts(source: Source, offset: int = len(layout.SIGNATURE)) -> Iterator[Place]:
    """Every part from `offset` whose checksum holds. After one that fails, the search goes on by known tags."""
    signature = source.read(0, len(layout.SIGNATURE))
    if signature == layout.MAGIC + bytes([layout.VERSION + 1]):  # any other version than the next is damage
        source.check_signature()
    budget = source.bytes_read + _PASSES * source.size_bytes + _SPARE_BYTES
    while offset < source.size_bytes:
        if source.bytes_read > budget:
            raise LimitError("the file has too many false part tags to search through")
        try:
            part = source.part(offset, "a part")
        except CorruptError:
            offset = _next_tag(source, offset + 1)
            continue
        check_known(part.tag)
        yield Place(part.tag, offset, part.end - offset)
        offset = part.end


def _next_tag(source: Source, offset: int) -> int:
    for start in range(offset, source.size_bytes, _WINDOW_BYTES):
        if found := _ANY_TAG.search(source.read(start, _WINDOW_BYTES + layout.Tag.sizeof() - 1)):
            return start + found.start()
    return source.size_bytes
