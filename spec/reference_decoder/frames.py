"""frames.md: many clouds in one file. This reads them in order, so it needs no index."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import construct as cs

from reference_decoder import container, models
from reference_decoder.container import Blob, CheckedPart, Entry, Uint
from reference_decoder.errors import Unsupported, require

FrameLabel = cs.Struct(
    number=Uint,
    links=container.code("kind of frame", range(4)),
    count=Uint,
    clock=container.code("clock", (0, 1, 2)),
    time=cs.If(cs.this.clock > 0, cs.Int64sl),
    name=Blob,
)
Frame = cs.Struct(label=FrameLabel, header=Blob, entries=cs.PrefixedArray(Uint, Entry), payloads=cs.GreedyBytes)


class DecodedFrame(NamedTuple):
    clock: int
    time: int | None
    name: str
    cloud: container.Cloud


def holds_frames(data: bytes) -> bool:
    return data[5:9] == b"FRMS"


def decode(data: bytes, model_folder: Path = models.PUBLISHED) -> Iterator[DecodedFrame]:
    container.check_signature(data)
    parts = cs.GreedyRange(container.Part).parse(data[5:])  # which stops at a part that is cut short
    sound = [zlib.crc32(part.covered.data) == part.checksum for part in parts]
    require(sound[:1] == [True], "the first part is damaged")
    require(not parts[0].covered.value.payload, "FRMS has a payload", Unsupported)
    while not sound[-1]:
        sound.pop()
    require(all(sound), "a frame is damaged")
    reference = None  # the number and the cloud of the frame before, if it may be used
    for part in parts[1 : len(sound)]:
        if part.covered.value.tag == b"FRAM":
            payload = part.covered.value.payload
            label, previous = container.parse(Frame, payload, "a frame").label, None
            if label.links & 1:
                require(reference is not None and reference[0] + 1 == label.number, "the frame before cannot be used")
                previous = reference[1]
            require(not label.links & 2 or label.count <= 2**24, "a frame is too large to predict from")
            frame = _decode_frame(payload, previous, model_folder)
            reference = (label.number, frame.cloud) if label.links & 2 else None
            yield frame


def _decode_frame(payload: bytes, previous: container.Cloud | None, model_folder: Path) -> DecodedFrame:
    frame = container.parse(Frame, payload, "a frame")
    require(sum(entry.part_bytes for entry in frame.entries) == len(frame.payloads), "a frame's sizes do not add up")
    body, start = [], 0
    for entry in frame.entries:
        container.check_known(entry.tag)
        require(entry.tag not in (b"HEAD", b"INDX"), "a required part is out of place")
        body.append(CheckedPart(entry.tag, frame.payloads[start : start + entry.part_bytes], entry.part_bytes))
        start += entry.part_bytes
    header = cs.Int64ul.build(frame.label.count) + frame.header
    max_bytes = container.default_max_bytes(2 * len(payload) + 1000)
    cloud = container.decode_parts(header, body, frame.entries, body, model_folder, max_bytes, previous=previous)
    return DecodedFrame(frame.label.clock, frame.label.time, container.as_text(frame.label.name), cloud)
