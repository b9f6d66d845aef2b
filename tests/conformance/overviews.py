"""Vectors with an overview. The cloud of each is sound, whatever is wrong with its overview."""

import io

from conformance import crafting as c, suite
from conformance.crafting import Vector
from reference_decoder import container, errors, overview
from reference_decoder.header import Coder

import pcac_plugin as pcac

COUNT = 40


def part(count, streams, after=b""):
    """`streams` are (field, coder, data), in a file of two fields."""
    described = c.listed([c.uint(2 * coder + field) + c.blob(data) for field, coder, data in streams])
    return c.Part(b"over", c.uint(count) + described + after)


def with_overview(data, *parts):
    """A file of one chunk, with these parts after it."""
    head, chunk, index = container.checked_parts(data)
    [entry] = container.Index.parse(index.payload).entries
    body = c.Part(chunk.tag, chunk.payload, c.uint(entry["count"]) + c.real(*entry.bounds))
    return c.file(c.Part(head.tag, head.payload), body, *parts)


def vectors():
    """A vector's `error` is that of its overview."""
    streams = [c.cube(), (1, Coder.COLUMNS, c.stream(c.columns(*[c.numbers(0, 255)] * 3), c.noise("colors")))]
    colors = [("colors", c.kind("u1", 3))]
    exact = c.one_chunk(COUNT, streams, colors)
    lossy = c.one_chunk(COUNT, [*streams, (1, Coder.EXACT_COLOR, b"")], colors, profile=1, settings=(8, 3))
    yield Vector("overview", "An overview of one part.", with_overview(exact, part(COUNT, streams)))
    purpose = "An overview's colours are exact in a lossy file, without a mark."
    yield Vector("overview-in-a-lossy-file", purpose, with_overview(lossy, part(COUNT, streams)))
    faults = {
        "overview-of-no-points": (part(0, streams), "corrupt"),
        "overview-of-too-many-points": (part(2**19 + 1, streams), "corrupt"),
        "overview-with-bytes-left-over": (part(COUNT, streams, b"\0"), "corrupt"),
        "overview-in-an-unknown-coder": (part(COUNT, [streams[0], (1, 999, b"?")]), "unsupported"),
    }
    for name, (faulty, error) in faults.items():
        purpose = f"An {name.replace('-', ' ')}, beside a sound cloud."
        yield Vector(name, purpose, with_overview(exact, faulty), error)


def described(parts):
    return {"parts": [{"positions": suite.described(at), "attributes": suite.described(rest)} for at, rest in parts]}


def package_outcome(data):
    try:
        with pcac.open(io.BytesIO(data)) as reader:
            return described((cloud.positions, cloud.attributes) for cloud in reader.overview())
    except pcac.PcacError as error:
        return {"error": suite.ERRORS[type(error)]}


def reference_outcome(data):
    try:
        return described(overview.decode(data))
    except errors.Rejected as error:
        return {"error": type(error).__name__.lower()}


def entry_for(vector):
    cloud, found = suite.package_outcome(vector.data), package_outcome(vector.data)
    if "error" in cloud or cloud != suite.reference_outcome(vector.data):
        raise ValueError(f"the cloud is not sound: {cloud}")
    if found != reference_outcome(vector.data) or found.get("error") != vector.error:
        raise ValueError(f"the package gave {found}, the reference {reference_outcome(vector.data)}")
    return {"purpose": vector.purpose, "sha256": suite.sha256(vector.data), "expect": cloud, "overview": found}
