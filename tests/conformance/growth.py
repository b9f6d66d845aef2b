"""Vectors for the ways in which the format grows, and for the header values and small parts that it has gained."""

from conformance import crafting as c
from conformance.crafting import Vector
from reference_decoder.header import Coder

from pcac_plugin.numerics.networks.models import model_for

UNKNOWN_CODER = 999
COUNT = 100
COLORS = [("colors", c.kind("u1", 3))]
MARK = Coder.EXACT_COLOR, b""


def families():
    vectors = [*partial_reads(), *unknown_header_values(), *color_ranges(), *exact_colors(), padding()]
    return {"edge": [v for v in vectors if not v.error], "invalid": [v for v in vectors if v.error]}


def column(field, tree, needs=()):
    return field, Coder.COLUMNS, c.stream(c.columns(tree, needs=needs), c.noise(field, 10 * COUNT))


def chain(first):
    """Attributes a to d, where c is predicted from b, b from a, and d from none."""
    borrowing = [column(field, c.numbers(siblings=(0,), gain=4), needs=(1,)) for field in (2, 3)]
    streams = [c.cube(), first, *borrowing, column(4, c.numbers())]
    return c.one_chunk(COUNT, streams, [(name, c.kind("i4")) for name in "abcd"])


def partial_reads():
    alone = [([name], None) for name in "abcd"]
    purpose = "Attributes that are read without those that they are predicted from."
    yield Vector("some-attributes", purpose, chain(column(1, c.numbers())), reads=(([], None), *alone))
    reads = (([], None), (["d"], None), *(([name], "unsupported") for name in "abc"))
    purpose = "Attributes that are predicted, directly and through another, from one in an unknown coder."
    yield Vector("needs-an-unknown-coder", purpose, chain((1, UNKNOWN_CODER, b"?")), "unsupported", reads)


def unknown_header_values():
    for count in (0, 1, 3):
        data = c.file(c.header(2, COLORS, profile=200, settings=(1,) * count), c.chunk(2))
        purpose = f"An unknown profile with {count} settings."
        yield Vector(f"unknown-profile-with-{count}-settings", purpose, data, "unsupported")
    data = c.file(c.header(2, COLORS, profile=1, settings=(1, 1), target=b"\xc8"), c.chunk(2))
    yield Vector("unknown-target-without-a-value", "An unknown target with no value after it.", data, "unsupported")
    for code in (8, 15):
        data = c.file(c.header(2, flags=bytes([code, 1])), c.chunk(2))
        yield Vector(f"color-range-{code}", "A colour range just beside the known ones.", data, "unsupported")


def color_ranges():
    coded = Coder.MULTISCALE, c.noise("levels")
    for bits, form in zip(range(9, 15), (0, 1, 5, 1, 2, 4), strict=True):
        streams = [coded, (Coder.COLOR_FORM, bytes([form]))]
        data = c.lossy(streams, "u2", settings=(0.25, 3), flags=bytes([bits, 1]), model=model_for("fast"))
        yield Vector(f"colors-of-{bits}-bits", f"Lossy colours of {bits} bits, in form {form}.", data)


def exact_colors():
    colors = Coder.COLUMNS, c.stream(c.columns(*[c.numbers(0, 255)] * 3), c.noise("colors"))
    yield Vector("exact-colors-in-a-lossy-file", "The mark of exact colours.", c.lossy([colors, MARK]))
    yield Vector("exact-colors-marked-first", "The mark before the colours' stream.", c.lossy([MARK, colors]))
    streams = [c.cube(), (1, *colors), (1, *MARK), column(2, c.numbers(siblings=(0,), gain=4), needs=(1,))]
    data = c.one_chunk(COUNT, streams, [*COLORS, ("a", c.kind("i4"))], profile=1, settings=(8, 3))
    purpose = "An attribute that is predicted from the exact colours of a lossy file."
    yield Vector("needs-exact-colors", purpose, data, reads=((["a"], None),))
    faults = {
        "exact-colors-marked-twice": c.lossy([MARK, MARK]),
        "exact-colors-mark-with-bytes": c.lossy([(Coder.EXACT_COLOR, b"\0")]),
        "exact-colors-mark-with-lossy-streams": c.lossy([*c.EMPTY_PAPER, MARK]),
        "exact-colors-mark-in-an-exact-file": c.one_chunk(2, [(1, *MARK)], COLORS),
    }
    for name, data in faults.items():
        yield Vector(name, f"{name.replace('-', ' ').replace('colors', 'colours').capitalize()}.", data, "corrupt")


def padding():
    part = c.Part(b"padd", bytes(9))
    data = c.file(c.header(2), c.chunk(2), part, before=[part])
    return Vector("padding", "Padding before the header and in the body.", data)
