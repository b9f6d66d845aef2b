"""Vectors of files of frames, which have a manifest of their own, and what the two decoders make of such a file."""

import io
import struct

import numpy as np
from conformance import crafting as c, suite
from conformance.crafting import Vector
from frames.videos import gliding, recorded, sensor_at_rest
from reference_decoder import errors, frames as reference
from reference_decoder.header import Coder

import pcac_plugin as pcac

OPENING = c.Part(b"FRMS", b"")


def package_outcome(data):
    try:
        with pcac.open_frames(io.BytesIO(data), threads=1) as frames:
            return {"frames": [*map(described, frames.times, frames.names, frames)]}
    except pcac.PcacError as error:
        return {"error": suite.ERRORS[type(error)]}


def reference_outcome(data):
    try:
        frames = list(reference.decode(data))
    except errors.Rejected as error:
        return {"error": type(error).__name__.lower()}
    times = (np.datetime64(time, "ns") if clock == 2 else time for clock, time, _, _ in frames)
    return {"frames": [described(time, frame.name, frame.cloud) for time, frame in zip(times, frames, strict=True)]}


def described(time, name, cloud):
    clock = 0 if time is None else 2 if isinstance(time, np.datetime64) else 1
    ticks = str(np.array(time).astype(np.int64)) if clock else None
    return {"clock": clock, "time": ticks, "name": name or "", **suite.outcome_of(cloud)}


def frame(number, count, *body, links=0, clock=0, time=b"", name=b"", header=None, extra=b""):
    label = c.uint(number) + bytes([links]) + c.uint(count) + bytes([clock]) + time + c.blob(name)
    entries = c.listed([part.tag + c.uint(len(part.payload)) + part.entry for part in body])
    head = c.blob((header or c.header(0)).payload[8:])
    return c.Part(b"FRAM", label + head + entries + b"".join(part.payload for part in body) + extra)


def scattered(number, count=20, **label):
    return frame(number, count, c.chunk(count, [c.cube(number + 2)], bounds=c.real(0, 0, 0, 255, 255, 255)), **label)


def closed(*frames, counts):
    numbers = c.uint(
        *(number for part, count in zip(frames, counts, strict=True) for number in (len(bytes(part)), count))
    )
    start = c.blob(numbers) + c.blob(b"")
    size = len(bytes(c.Part(b"FIDX", start + bytes(4))))
    return c.parts(OPENING, *frames, c.Part(b"FIDX", start + struct.pack("<I", size)))


def recording(folder):
    """Frames that differ in every way, as the package writes them."""
    random, path = np.random.default_rng(0), folder / "recording.pcac"
    with pcac.open_frames(path, "w", overwrite=True, effort="fast") as frames:
        frames.append(pcac.Cloud(random.random((30, 3), "f4"), {"ring": np.arange(30)}, {"unit": "m"}), time=-5)
        frames.append(np.zeros((0, 3)), name="empty \N{SNOWMAN}")
        embedding = {"embedding": {"model": b"m", "code": b"c"}}
        frames.append(pcac.Cloud(random.integers(0, 9, (7, 3)), {}, embedding), time=np.datetime64("2026-05-04"))
    return path.read_bytes()


def predicted(*streams, count=20, number=1, links=1, before=2):
    """A frame of scattered points, and then one with these streams beside its own."""
    own = c.chunk(count, [c.cube(7), *streams], bounds=c.real(0, 0, 0, 255, 255, 255))
    return c.parts(OPENING, scattered(0, links=before), frame(number, count, own, links=links))


def prediction_vectors():
    video = list(gliding(2, side=30))
    yield Vector("motion", "A forecast for the octree, and offsets for colours.", recorded(video, key_interval=2, q=16))
    data = recorded(list(gliding(2, side=44)), key_interval=2, resample=2, q=24)
    yield Vector("motion-of-resampled-frames", "A forecast for the cells of an upsampled surface.", data)
    for effort in ("instant", "default"):
        data = recorded(sensor_at_rest(3, 12, 5), key_interval=3, effort=effort)
        yield Vector(f"differences-{effort}", "Floats with and without a grid, holes and integers.", data)
    difference, motion = (0, Coder.DIFFERENCE, b"\0\0"), (0, Coder.MOTION, b"\3" + c.real(1, 0, 0, 0) + b"\1\1\1\6\2")
    yield Vector("differences-that-wrap", "Sums past the end of their type.", predicted(difference))
    yield Vector("motion-that-nothing-uses", "Neither an octree nor lossy colours.", predicted(motion, count=512))
    faults = {
        "predicted-first-frame": c.parts(OPENING, scattered(0, links=1)),
        "predicted-from-a-frame-that-forbids-it": predicted(difference, before=0),
        "predicted-across-a-gap": predicted(difference, number=2),
        "differences-in-a-frame-that-stands-alone": predicted(difference, links=0),
        "differences-past-the-previous-rows": predicted((0, Coder.DIFFERENCE, b"\1\0")),
        "differences-of-integers-on-a-grid": predicted((0, Coder.DIFFERENCE, b"\0\1" + c.real(1, 1))),
        "differences-and-motion-on-one-field": predicted(difference, motion, count=512),
        "motion-in-a-small-chunk": predicted(motion),
        "motion-in-too-large-a-box": predicted(
            (0, Coder.MOTION, motion[2][:-5] + c.uint(*[2000] * 3, 6, 2)), count=512
        ),
    }
    for name, data in faults.items():
        yield Vector(name, f"{name.replace('-', ' ').capitalize()}.", data, "corrupt")


def vectors(folder):
    yield from prediction_vectors()
    two = scattered(0), scattered(1, 9)
    whole = closed(*two, counts=[20, 9])
    unclosed = c.parts(OPENING, *two)
    yield Vector("recording", "Frames with other fields, metadata, times and names.", recording(folder))
    yield Vector("plain", "Two frames and an index without labels.", whole)
    yield Vector("none", "No frames, and an index.", closed(counts=[]))
    yield Vector("just-begun", "No frames and no index.", c.parts(OPENING))
    yield Vector("no-index", "A file that was not closed.", unclosed)
    yield Vector("torn-frame", "The last frame is cut short.", unclosed[:-3])
    yield Vector("zeroed-end", "The last frame has its size but not its bytes.", unclosed[:-30] + bytes(90))
    yield Vector("torn-index", "The index is cut short.", whole[:-5])
    faults = {
        "damaged-frame": (whole[:60] + b"?" + whole[61:], "corrupt"),
        "damaged-frame-without-an-index": (unclosed[:60] + b"?" + unclosed[61:], "corrupt"),
        "wrong-count": (c.parts(OPENING, frame(0, 3, c.chunk(2))), "corrupt"),
        "payloads-left-over": (c.parts(OPENING, frame(0, 0, extra=b"\0")), "corrupt"),
        "header-among-the-parts": (c.parts(OPENING, frame(0, 0, c.header(0))), "corrupt"),
        "name-that-is-not-text": (c.parts(OPENING, frame(0, 0, name=b"\xff")), "corrupt"),
        "unknown-kind-of-frame": (c.parts(OPENING, frame(0, 0, links=4)), "unsupported"),
        "unknown-clock": (c.parts(OPENING, frame(0, 0, clock=200)), "unsupported"),
        "unknown-required-part": (c.parts(OPENING, frame(0, 0, c.Part(b"NEWS", b""))), "unsupported"),
        "opening-with-a-payload": (c.parts(c.Part(b"FRMS", b"\0"), *two), "unsupported"),
    }
    for name, (data, error) in faults.items():
        yield Vector(name, f"{name.replace('-', ' ').capitalize()}.", data, error)


def entry_for(vector):
    package, expected = package_outcome(vector.data), reference_outcome(vector.data)
    if package != expected or package.get("error") != vector.error:
        raise ValueError(f"expected {vector.error or 'frames'}; the package gave {package}, the reference {expected}")
    return {"purpose": vector.purpose, "sha256": suite.sha256(vector.data), "expect": expected}
