"""Vectors for spec/planes.md."""

import struct

import numpy as np
from conformance import crafting as c, ordinary
from conformance.crafting import Vector, noise, uint
from painted import painted_surface
from reference_decoder.header import Coder
from reference_decoder.planes import zstd

import pcac_plugin as pcac

COUNT = 60
LOWEST, HIGHEST = -(2**63), 2**63 - 1


def families():
    edge = [*sequences(), *columns(), *floats(), *mixed_coders()]
    return {"ordinary": encoded(), "edge": edge, "invalid": [*bad_items(), *bad_columns(), *bad_fields()]}


def signed(*values):
    return uint(*(2 * v if v >= 0 else -2 * v - 1 for v in values))


def stored(data):
    return b"\0" + bytes(data)


def constant(value=0):
    return uint(0) + signed(value)


def words(values, log_size=3):
    data = b"".join((value - min(values)).to_bytes(2**log_size, "little") for value in values)
    return uint(1) + signed(min(values)) + uint(log_size) + stored(data)


def sparse(usual, count, skips, others):
    return uint(2) + signed(usual) + uint(count) + skips + others


def window(tokens, start=0, low=(), escapes=b""):
    return uint(3) + signed(start) + uint(len(low)) + tokens + escapes + b"".join(map(stored, low))


def table(size, entries, tokens, escapes=b""):
    return uint(4, size) + entries + tokens + escapes


def tokens(seed, top=16, count=COUNT):
    return stored(byte % top for byte in noise(seed, count))


def column(residuals, width=1, origin=0, factor=1, dictionary=b"\0", lags=(), reference=None):
    prediction = reference or uint(0, len(lags), *lags)
    return uint(width) + signed(origin, factor) + dictionary + prediction + residuals


def small(seed, top=16, count=COUNT, **keywords):
    return column(window(tokens(seed, top, count)), **keywords)


def grid(flags=0, digits=0, *reals):
    return uint(1, flags, digits) + struct.pack(f"<{len(reals)}d", *reals)


POSITIONS = 0, Coder.PLANES, small("x") + small("y") + small("z")


def attribute(data, dtype="i8", *shape):
    return c.one_chunk(COUNT, [POSITIONS, (1, Coder.PLANES, data)], [("a", c.kind(dtype, *shape))])


def named(cases, error=None):
    return [Vector(f"planes-{name}", purpose, data, error) for name, (purpose, data) in cases.items()]


def encoded():
    rng = np.random.default_rng(0)
    clock = rng.choice([100_003, 2_000_017, 777_777_777], 2500).cumsum()
    depths = np.sort(rng.random(90))[np.abs(rng.integers(-2, 3, 2500).cumsum()) % 90]
    steady = pcac.Cloud(np.zeros((2500, 3), np.uint8), {"clock": clock, "depth": depths})
    printed = pcac.Cloud(np.char.mod("%.4g", rng.normal(size=(200, 3)) * 30).astype(float))
    clouds = {
        "voxels": ("Voxels with exact colour", painted_surface(15), {}),
        "laser-scan": ("Floats with unit normals", ordinary.laser_scan(), {}),
        "survey": ("The fields of a LAS file", ordinary.survey(), {}),
        "depth-image": ("An organised cloud with holes", ordinary.depth_image(), {}),
        "splats": ("Gaussian splats", ordinary.splats(), {}),
        "printed-decimals": ("Numbers of four significant digits", printed, {}),
        "few-values": ("A table of steps and a dictionary", steady, {}),
        "rounded-colors": ("The rounded profile", painted_surface(15), {"q": 12.5}),
    }
    for name, (purpose, cloud, options) in clouds.items():
        data = ordinary.encoded(cloud, effort="instant", **options)
        yield Vector(f"{name}-instant", f"{purpose}, at effort instant.", data)


def nested(depth, last):
    """Windows whose every token is an escape."""
    return window(stored(b"\xff" * COUNT), 1, escapes=nested(depth - 1, last)) if depth else last


def sequences():
    extremes = words([LOWEST, HIGHEST, -1] * 20)
    escaping = stored([255, 3, 254] * 20)
    ends = sparse(7, 30, words([0] * 29 + [30], 0), window(tokens("others", count=30)))
    wide = window(escaping, HIGHEST, [noise(byte, COUNT) for byte in range(7)], words(range(-10, 10), 1))
    entries = signed(HIGHEST) + constant(2**62)
    frame = zstd.compress(noise("frame", 6) * 10, options={zstd.CompressionParameter.checksum_flag: 1})
    cases = {
        "words": ("Words of eight bytes, at the ends of their range.", column(extremes, 2)),
        "sparse": ("As many other values as may be, in the first and last places.", column(ends)),
        "window": ("Seven low bytes, escapes and wrapping.", column(wide, 2)),
        "table": ("Tokens past a table's end, and escapes.", column(table(4, entries, escaping, constant(-5)), 2)),
        "deepest": ("Sequences at the greatest depth.", column(nested(4, words(range(COUNT), 0)))),
        "frame": ("A frame with a checksum, then bytes left over.", column(window(c.blob(frame))) + b"more"),
        "long-number": ("A zero in ten bytes.", b"\x80" * 9 + b"\0" + signed(LOWEST)),
    }
    return named({name: (purpose, attribute(data)) for name, (purpose, data) in cases.items()})


def columns():
    dictionary = uint(5) + signed(2**40) + constant(-3)
    indexed = column(window(tokens("cells", 9), -2), 2, 5, -7, dictionary)
    large = column(words([LOWEST // 61 * at for at in range(COUNT)]), 2, lags=(7,))
    gains = uint(1, 7) + signed(-90) + constant(31)
    huge_gain = uint(2, COUNT) + signed(2**45 + 1)
    references = large + small("second", reference=gains) + small("third", width=2, reference=huge_gain)
    wrapping = small("lags", 255, origin=2**31 - 1, factor=2**27, lags=(1, 7))
    return named(
        {
            "lags": ("Two lags, and a lattice that wraps around in 32 bits.", attribute(wrapping)),
            "longest-lag": ("A lag as long as the column.", attribute(small("lag", lags=(COUNT, COUNT - 1)), ">u2")),
            "dictionary": ("Cells past both ends of a dictionary.", attribute(indexed)),
            "references": ("References of another width, with gains that wrap.", attribute(references, "i8", 3)),
            "many-short-columns": ("A table filled by column.", attribute(small("long", count=5 * COUNT), "u1", 5)),
            "no-values": ("A stream that is not read.", attribute(b"\xff", "f4", 0)),
        }
    )


def floats():
    mask = [at % 3 for at in range(COUNT)]
    holes = uint(1) + column(words(mask, 0)) + small("holes", count=20, origin=0x7FF0000000000000, width=2)
    corrected = holes + grid(29, 0, 0.3, 7, -1.5) + uint(1) + small("corrections", count=40) + small("k", count=40)
    all_holes = uint(1) + uint(0, 0) + small("holes") + uint(0, 1)
    ranks = [0, 1, -99, 100, 999, -1000, 1001, 1899, 1900, 17_199, 17_200, 10**6, -(2**31), 2**31 - 1, -5] * 4
    digits = uint(0) + grid(8, 3, 1000) + uint(0, 0, 0) + column(words(ranks, 2)) + column(words([LOWEST, 5] * 30), 2)
    cases = {
        "holes-and-corrections": ("Holes, corrections and a grid with every part.", attribute(corrected, "f8")),
        "only-holes": ("No row is present.", attribute(all_holes, "f2")),
        "significant-digits": ("The ends of decades, and past the last.", attribute(digits, "f8", 2)),
    }
    lasts = {
        "ordinals": grid(2),
        "widened": grid(3),
        "decimals": grid(24, 0, 1e4, 0.25),
        "digits": grid(24, 4, 1e9, 0.5),
        "out-of-reach": grid(12, 0, 1e-300, 1e300),
    }
    for name, last in lasts.items():
        head = uint(0) + grid(8, 0, 200) + uint(0) + last + uint(0, 0, 0, 1) + small("signs", 3)
        data = attribute(head + small("x", 255) + small("y", 99) + small("z", 5), "f8", 3)
        cases[f"unit-vectors-{name}"] = f"Unit vectors, some too long, whose last column is {name}.", data
    return named(cases)


def mixed_coders():
    own = 1, Coder.PLANES, small("a")
    predicted = 2, Coder.COLUMNS, c.stream(c.columns(c.numbers(), needs=(1,)), noise("b", 10 * COUNT))
    data = c.one_chunk(COUNT, [POSITIONS, own, predicted], [(name, c.kind("i4")) for name in "ab"])
    purpose = "A field of columns that depends on fields of planes, which share nothing."
    yield Vector("planes-beside-columns", purpose, data, reads=((["a"], None), (["b"], None)))


def bad_items():
    frame = zstd.compress(bytes(COUNT))
    planes = {
        "stored-plane-cut-short": stored(bytes(COUNT - 1)),
        "frame-cut-short": c.blob(frame[:-1]),
        "frame-too-short": c.blob(zstd.compress(bytes(COUNT - 1))),
        "frame-of-100-mb": c.blob(zstd.compress(bytes(10**8), 1)),
        "two-frames": c.blob(frame + zstd.compress(b"")),
        "skippable-frame": c.blob(b"\x50\x2a\x4d\x18" + bytes(4)),
        "frame-past-the-end": uint(2**63),
    }
    faults = {name: column(window(plane)) for name, plane in planes.items()} | {
        "empty-stream": b"",
        "number-of-11-bytes": b"\x80" * 10 + bytes(2),
        "number-of-65-bits": uint(0, 2**64),
        "signed-of-33-bits": column(constant(2**31)),
    }
    return refused(faults)


def bad_columns():
    sequences = {
        "method-5": uint(5) + bytes(99),
        "too-deep": nested(4, window(tokens("deep"))),
        "words-wider-than-the-column": words(range(COUNT)),
        "sparse-with-no-others": sparse(0, 0, b"", b""),
        "sparse-with-too-many": sparse(0, 31, constant(), constant()),
        "sparse-with-a-negative-skip": sparse(0, 2, words([5, -1], 0), constant()),
        "sparse-past-the-end": sparse(0, 2, words([58, 1], 0), constant()),
        "sparse-skips-that-wrap": sparse(0, 2, constant(2**31 - 1), constant()),
        "too-many-low-bytes": window(tokens("low"), low=[bytes(COUNT)] * 4),
        "table-of-no-entries": table(0, signed(0), tokens("table")),
        "table-longer-than-the-column": table(COUNT + 1, signed(0) + constant(), tokens("table")),
    }
    faults = {name: column(sequence) for name, sequence in sequences.items()} | {
        "width-3": small("width", width=3),
        "dictionary-longer-than-the-column": small("cells", dictionary=uint(COUNT + 1) + signed(0) + constant()),
        "three-lags": small("lags", lags=(1, 1, 1)),
        "lag-0": small("lags", lags=(0,)),
        "lag-past-the-end": small("lags", lags=(COUNT + 1,)),
        "reference-before-the-first": small("first", reference=uint(1, COUNT) + signed(0)),
    }
    pairs = {
        "constant-reference": uint(0, 0) + small("second", reference=uint(1, COUNT) + signed(0)),
        "span-0": small("first") + small("second", reference=uint(1, 0) + signed(0)),
        "span-past-the-end": small("first") + small("second", reference=uint(1, COUNT + 1) + signed(0)),
    }
    return refused(faults) + refused(pairs, "i8", 2)


def bad_fields():
    grids = {"flag-2": uint(2), "grid-flags-32": grid(32), "13-digits": grid(0, 13), "single-float32": grid(1)}
    grids |= {"factor-0": grid(4, 0, 0), "divisor-nan": grid(8, 0, np.nan), "offset-infinite": grid(16, 0, np.inf)}
    yield from refused({name: uint(0) + each + uint(0) + small("k") for name, each in grids.items()}, "f4")
    own, colors = (1, Coder.PLANES, POSITIONS[2]), [("colors", c.kind("u1", 3))]
    files = {
        "twice": c.one_chunk(COUNT, [POSITIONS, POSITIONS]),
        "with-columns": c.one_chunk(COUNT, [POSITIONS, (0, Coder.COLUMNS, b"")]),
        "missing-in-the-rounded-profile": c.one_chunk(COUNT, [POSITIONS], colors, profile=4, settings=(8, 1)),
        "in-the-multiscale-profile": c.one_chunk(COUNT, [POSITIONS, own], colors, profile=1, settings=(8, 3)),
    }
    yield from named({name: (_as_purpose(name), data) for name, data in files.items()}, "corrupt")


def refused(faults, dtype="i8", *shape):
    cases = {name: (_as_purpose(name), attribute(data, dtype, *shape)) for name, data in faults.items()}
    return named(cases, "corrupt")


def _as_purpose(name):
    return f"Planes: {name.replace('-', ' ')}."
