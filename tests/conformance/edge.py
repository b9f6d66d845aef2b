"""Vectors that are legal but unusual: odd clouds, then files and streams that the encoder never writes."""

import itertools
import math
import struct

import numpy as np
from conformance import crafting as c
from conformance.crafting import Vector, noise
from conformance.ordinary import encoded
from lossless.exactness import shell
from painted import painted_surface
from reference_decoder.container import DTYPES, USUAL_NAMES, Chunk, checked_parts
from reference_decoder.header import Coder

import pcac_plugin as pcac
from pcac_plugin.coders.octree import coder as octree
from pcac_plugin.model.efforts import LEARNED_EFFORTS
from pcac_plugin.numerics.networks.models import model_for

UNROUNDED = Coder.COLOR_FORM, b"\5"  # shows every bit of a profile's output


def vectors():
    for family in (clouds, lossy_clouds, containers, metadata, trees, predictions, fields, learned, lossy_streams):
        yield from family()


def of_attributes(attributes, count=3):
    return encoded(pcac.Cloud(np.zeros((count, 3), np.uint8), attributes))


def clouds():
    yield Vector("empty", "No points.", of_attributes({"colors": np.zeros((0, 3), np.uint8)}, 0))
    yield Vector("one-point", "One point.", encoded(painted_surface(1)))
    doubled = np.repeat(shell(5), 1 + np.arange(len(shell(5))) % 7 // 5, axis=0).astype(np.int16) * 3 - 20
    yield Vector("duplicate-voxels", "Voxels that repeat, on a lattice.", encoded(pcac.Cloud(doubled)))
    dtypes = [np.dtype(order + name) for order in "<>" for name in DTYPES[1:-2]]
    arrays = {dtype.str: np.frombuffer(noise(dtype.str, 3 * dtype.itemsize), dtype) for dtype in dtypes}
    yield Vector(
        "dtypes", "Every portable dtype, in both byte orders.", of_attributes(arrays | {"b": np.arange(3) > 0})
    )
    patterns = np.uint32([0x7F800001, 0xFFC00123, 0x7F800000, 0xFF800000, 0x80000000, 1, 0x7F7FFFFF, 0, 0x3F800000])
    specials = pcac.Cloud(patterns.view(np.float32).reshape(3, 3))
    yield Vector("special-floats", "NaNs with payloads, infinities, -0 and a subnormal.", encoded(specials))
    extremes = {name: np.array([np.iinfo(name).min, np.iinfo(name).max] * 20, name) for name in ("i8", "u8")}
    yield Vector("extreme-integers", "The least and greatest 64-bit integers.", of_attributes(extremes, 40))
    shapes = [(1,), (0,), (2, 0, 5), (1,) * 31, (2, 2), (5, 7)]
    arrays = {str(shape): np.resize(np.arange(11, dtype=np.int8), (3, *shape)) for shape in shapes}
    yield Vector("shapes", "Sides of 0, rank 31, and many short columns.", of_attributes(arrays))
    names = ["", "positions", "file", "a/b", "\N{SNOWMAN}\U0001f600", "\udc80", "n" * 200]
    yield Vector("names", "Odd names, one with a surrogate.", of_attributes(dict.fromkeys(names, np.uint8([1, 2, 3]))))
    yield Vector("usual-names", "Every usual name.", of_attributes(dict.fromkeys(USUAL_NAMES, np.zeros((3, 3), "u1"))))


def lossy_clouds():
    surface = painted_surface(7)
    points, colors = surface.positions, surface.attributes["colors"]
    lost, stray, marked = points.copy(), points.copy(), (colors / 255).astype(np.float32)
    lost[::5, 1], lost[1], stray[:2] = np.nan, 1e30, [[1e12] * 3, [-1e12] * 3]
    marked[::9, 1], marked[4] = np.nan, (-0.5, 7, np.inf)
    cases = {
        "one-point": ("one point", points[:1], colors[:1], {}),
        "no-points": ("no points", points[:0], colors[:0], {}),
        "equal-points": ("150 points in one place", np.zeros((150, 3)), np.resize(colors, (150, 3)), {}),
        "unplaced-points": ("points that are NaN or huge", lost, colors, {}),
        "stray-points": ("points far outside the rest", stray, colors, {}),
        "exceptions": ("colours out of range", points, marked, {}),
        "alpha": ("a fourth channel", points, colors[:, [0, 1, 2, 0]], {}),
        "least-q": ("the least q", points, colors, {"q": 2**-8}),
        "greatest-q": ("the greatest q", points, colors, {"q": 2**12}),
        "small-r": ("r far below the points' spacing", points, colors, {"r": 1e-3}),
        "large-r": ("r far above the cloud's size", points, colors, {"r": 1e4}),
    }
    for profile, (name, (what, positions, values, options)) in itertools.product(
        ("multiscale", "paper"), cases.items()
    ):
        data = encoded(
            pcac.Cloud(positions, {"colors": values}, color_range=1 if values is marked else 255),
            profile=profile,
            **{"q": 8} | options,
        )
        yield Vector(f"{profile}-{name}", f"The {profile} profile with {what}.", data)


def containers():
    head, body = c.header(2), c.chunk(2)
    yield Vector("no-streams", "A field without streams is zeros.", c.file(head, body))
    yield Vector("largest-chunk", "524,288 points in a chunk.", c.file(c.header(2**19), c.chunk(2**19)))
    padded = body._replace(payload=b"\x80" * 8 + b"\0" + b"\x80\0" * 2 + b"\x82\x80\0\0")
    yield Vector("long-uints", "Integers that are not in their shortest form.", c.file(head, padded))
    unknown = c.Part(b"news", b"CHNK"), c.Part(b"z\0\xff ", b"")
    data = c.file(head, unknown[0], body, unknown[1], before=unknown)
    yield Vector("unknown-optional-parts", "Parts to skip, before the header and in the body.", data)
    twice = [c.Part(b"embd", c.blob(model) + b"code") for model in (b"first", b"second")]
    data = c.file(head, body, c.meta('{"dict":["embedding",1,"a",2]}'), c.meta('{"dict":[]}'), before=twice)
    yield Vector("repeated-optional-parts", "The first meta and embd count, and embd replaces an entry.", data)
    yield Vector("unused-model", "A model that is unknown but not needed.", c.file(c.header(2, model=b"?"), body))
    reals = c.uint(8 * 2 * 725 + 2), c.uint(6 + 8 * 9) + struct.pack("<f", 2.5), c.uint(8 * 2 * 10**6 + 5), 5.1
    streams = [(coder, noise(coder, 60)) for coder, _ in c.EMPTY_PAPER]
    yield Vector("reals", "Decimal, binary32 and binary64 reals.", c.lossy(streams, "f4", settings=reals))
    own = [(field, Coder.COLUMNS, c.stream(c.columns(c.plain(field, 3)), noise(field, 2))) for field in (2, 1)]
    data = c.one_chunk(4, [*own, c.cube()], [("a", c.kind("u1")), ("b", c.kind(">u1"))])
    yield Vector("streams-out-of-order", "Later fields' streams first, and a big-endian byte.", data)
    for k, digits in zip(range(2, 9), (8, 5, 4, 3, 3, 2, 2), strict=True):
        packed = noise(k, 20)
        labels = [byte // k**at % k for byte in packed for at in range(digits)][:-1]
        group = [c.order(len(labels), k, packed), *unknown]
        for at in range(k):
            own = [(1, Coder.COLUMNS, c.stream(c.columns(c.plain(at * 20, 4)), noise(at, 50)))]
            group.append(c.chunk(labels.count(at), own, 2, number=at, label=at + 1))
        data = c.file(c.header(len(labels), [("a", c.kind("u1"))]), *group)
        yield Vector(f"order-of-{k}", f"A group of {k} chunks, with unused digits.", data)


def metadata():
    plain = [None, True, -1, 2**200, 0.1, -0.0, float("nan"), float("-inf"), "\udc80\U0001f600\0", b"\0\xff", (1, [()])]
    scalars = [np.float16(1.5), np.bool_(True), np.complex64(1j), np.datetime64(5, "ms"), np.str_("ab")]
    arrays = [
        np.array(["a", "bcd"]),
        np.array([b"x", b""]),
        np.zeros((0, 4)),
        np.array(7, ">i2"),
        np.array([3], "m8[s]"),
    ]
    values = {"plain": plain, "scalars": scalars, "arrays": arrays, (1, b"k"): 2, None: {0.5: {}}}
    yield Vector("metadata-values", "Every kind of value and key.", encoded(pcac.Cloud(np.zeros((0, 3)), {}, values)))
    texts = {
        "spelling": (
            "White space, escapes and exponents.",
            ' { "dict" : ["\\u0061\\ud83d\\ude00\\n" ,\t[1E2,-0,1e999]]}\n',
        ),
        "repeated-key": ("A later value replaces an earlier.", '{"dict":["a",1,"b",2,"a",3]}'),
        "deepest": ("A value inside 100 containers.", '{"dict":["a",' + "[" * 99 + "0" + "]" * 99 + "]}"),
    }
    for name, (purpose, text) in texts.items():
        yield Vector(f"metadata-{name}", purpose, c.file(c.header(0), c.meta(text)))
    text = '{"dict":["a",{"array":[">i2",[2,4],1,2]},"b",{"array":["<u8",[3],0,255]},"c",{"array":[">u4",[2],1,0]}]}'
    data = bytes([0, 1, 0, 0, 4, 0, 2, 0]) + noise("a", 10) + noise("b", 24) + b"\0\1" + noise("c", 4)
    yield Vector("metadata-arrays", "Arrays with repeats, lags and wrapping.", c.file(c.header(0), c.meta(text, data)))


def trees():
    cases = {
        "plain-64-bits": ("Plain values of 64 bits that wrap.", c.plain(2**63 - 1, 64)),
        "labels": ("Labels, and others beside them.", c.labels(3)),
        "labels-31": ("The largest table, with siblings and a key.", c.labels(31, siblings=(0, 1), keys=(2,))),
        "labels-in-space": ("Labels with neighbours in space.", c.labels(2, search=2)),
        "ranks": ("Ranks past both ends of the table.", c.ranks(9, c.plain(0, 30), c.plain(-3, 4), c.plain(0, 2))),
        "steps": ("Steps whose sum wraps.", c.steps(c.plain(0, 63))),
        "runs": ("Runs.", c.runs(20, c.plain(5), c.plain(0, 8))),
        "signs": ("Signs, of the least integer too.", c.signs(c.plain(-1, 2), c.plain(-(2**63), 1))),
        "deepest": ("A tree of depth 4.", c.steps(c.signs(c.plain(0, 1), c.steps(c.steps(c.numbers()))))),
    }
    for name, (purpose, tree) in cases.items():
        yield Vector(f"tree-{name}", purpose, c.attribute(c.columns(tree)))
    for name, tree in {"labels": c.labels(31), "numbers": c.numbers()}.items():
        data = c.attribute(c.columns(c.signs(tree, c.plain(0, 9))), coded=b"\xff" * 400)
        yield Vector(f"tree-{name}-at-the-top", f"A {name} node whose bytes are all 255.", data)


HUGE = {"low": -(2**60), "high": 2**60}
PREDICTIONS = {
    "strides": ("A stride, and a guess that steps repeat.", {"stride": 7, "strides": 1}),
    "stride-first": ("Lags that start with the stride.", {"search": 1, "stride": 2}),
    "greatest-stride": ("A stride longer than the column.", {"search": 1, "stride": 2**20}),
    "in-space": ("Neighbours at the positions.", {"search": 2, "memory": 3}),
    "keys": ("Kin by two keys.", {"search": 2, "keys": (0, 1)}),
    "siblings": ("Two siblings and the longest memory.", {"siblings": (2, 0), "memory": 7, "gain": 3}),
    "greatest-gain": ("The greatest gain, on a huge range.", {"siblings": (0,), "gain": 31, "memory": 1, **HUGE}),
    "least-gain": ("The least gain.", {"siblings": (0,), "gain": -63}),
    "guide-1": ("A sibling as the guide.", {"siblings": (0,), "guide": 1}),
    "guide-2": ("Two siblings' length as the guide.", {"siblings": (0, 1), "guide": 2}),
    "guide-3": ("What two siblings leave of a radius.", {"siblings": (0, 1), "guide": 3, "radius": 17.5}),
    "decimal-digits": ("Two decimal digits.", {"radix": 10, "digits": 2, "level": 9, **HUGE}),
    "binary-digits": ("Five binary digits.", {"digits": 5, "level": 7, "low": -(2**20), "high": 2**20}),
    "one-huge-digit": ("Cells at the limit of one decimal digit.", {"radix": 10, "digits": 1, "level": 63, **HUGE}),
    "highest-level": ("Errors of the greatest size.", {"level": 63, **HUGE}),
    "one-value": ("A range of one value, which cells may leave.", {"low": 5, "high": 5, "level": 0}),
}


def predictions():
    for name, (purpose, model) in PREDICTIONS.items():
        yield Vector(f"numbers-{name}", purpose, c.attribute(c.columns(c.numbers(**model), lanes=3), lanes=3))
    yield Vector("numbers-many-lanes", "More lanes than rows.", c.attribute(c.columns(c.numbers(), lanes=16), count=5))
    data = c.attribute(c.columns(c.numbers(search=2), lanes=16), "i2", count=1100, coded=noise("sampled", 700))
    yield Vector("numbers-sampled-space", "Over 1,024 points in space, in 16 lanes.", data)


def fields():
    def floats(*forms, holes="0"):
        return c.columns(*[c.plain(-(2**11), 12)] * len(forms), floats=holes + "".join(forms))

    for dtype in ("f2", "f4", ">f8", "c8"):
        forms = [c.form(factor=0.3, divisor=7, offset=-1e3), "0", c.form(ordinal=1), c.form(factor=1e305)]
        tail = "0" + "1" + c.plain(-4, 3)
        data = c.attribute(floats(*forms) + tail, dtype, (2 if dtype == "c8" else 4,), count=20)
        yield Vector(f"forms-{dtype.lstrip('>')}", "Forms, corrections and overflow to infinity.", data)
    data = c.attribute(floats(c.form(1, divisor=3), c.form(1, 1)) + "1" + c.plain(-4, 3), "f8", (2,), count=20)
    yield Vector("forms-single", "float32 values and subnormals, widened.", data)
    holes = "1" + c.plain(0, 2) + c.plain(2**40, 32)
    for name, around in {"lags": {"stride": 5}, "space": {"search": 2}}.items():
        data = c.attribute(c.columns(c.numbers(**around), floats=holes + "0", lanes=2), "f4")
        yield Vector(f"holes-and-{name}", "Neighbours among rows with holes.", data)
    yield Vector(
        "only-holes", "No row is present.", c.attribute(c.columns(floats="1" + c.plain() + c.plain(0, 16)), "f2")
    )
    yield Vector("bool-bytes", "Bools other than 0 and 1.", c.attribute(c.columns(c.plain(0, 2)), "b1"))
    yield Vector(
        "long-double", "f16, which a reader may refuse.", c.attribute(c.columns(*[c.plain(0, 32)] * 4), "f16", count=3)
    )
    data = c.attribute(c.columns(*(c.plain(-(2**62) - at, 2) for at in range(40))), shape=(40,), count=640)
    yield Vector("long-parameters", "More than 255 bytes of parameters.", data)
    for count, width, trees in (79, 5, 1), (80, 5, 5), (1023, 65, 1), (1024, 65, 65):
        data = c.attribute(c.columns(*(c.plain(at, int(at < 5)) for at in range(trees))), "u1", (width,), count=count)
        yield Vector(f"table-{count}-by-{width}", "Whether many short columns are coded as one.", data)
    data = c.attribute(
        c.columns(c.plain(0, 5), *[c.numbers(siblings=(0, at)) for at in (3, 4, 5, 6, 6)]), "i2", (6,), count=96
    )
    yield Vector("own-siblings", "A field knows only its last four columns.", data)
    for turn in range(6):
        own = c.columns(c.plain(0, 3), c.plain(10, 3), c.numbers(siblings=(0,)), turn=turn)
        yield Vector(f"turn-{turn}", f"Columns read in turn {turn}.", c.attribute(own, "i2", (3,), count=12))
    for order in range(1, 14):
        data = c.one_chunk(1100 if order == 13 else 30, [c.cube(1 if order == 13 else 3, after=c.number(order))])
        yield Vector(f"order-{order}", f"Positions rearranged by order {order}.", data)
    chain = [
        c.columns(*[c.numbers()] * 5),
        c.columns(c.labels(4), lanes=2),
        c.number(1, 0),
        c.columns(c.labels(4)),
        c.columns(c.numbers(siblings=(0, 7), keys=(4,)), needs=(1, 2, 3, 4)),
    ]
    streams = [(at, Coder.COLUMNS, c.stream(own, noise(at, 300))) for at, own in enumerate(chain, 1)]
    described = [(str(at), c.kind("i4", side)) for at, side in enumerate((5, 1, 0, 1, 1))]
    yield Vector("needs", "Four needs, of which two offer nothing.", c.one_chunk(80, [c.cube(), *streams], described))


def voxel_file(voxels, model, after=""):
    parameters = c.number(0) + c.lattice(-5, 3) + c.lattice() + c.lattice(7) + after
    streams = [(0, Coder.OCTREE, octree.encode(np.int32(voxels), model)), (0, Coder.COLUMNS, c.stream(parameters))]
    return c.one_chunk(len(voxels), streams, positions=c.kind("i4", 3), model=model)


def learned():
    model, top = model_for("default"), 2**20 - 1
    corners = [[0, 0, 0], [0, 4096, 1], [5, top, 4097], [top, top, top - 1], [top, top, top]]
    yield Vector("octree-deepest", "An octree of depth 20.", voxel_file(corners, model))
    yield Vector("octree-sorted", "Voxels, then an order.", voxel_file(shell(2), model, c.number(0, 4)))
    yield Vector("octree-empty", "An empty stream is one voxel.", c.one_chunk(1, [(0, Coder.OCTREE, b"")], model=model))
    lattices = (1, Coder.COLUMNS, c.stream(c.number(0) + c.lattice(-9, 257) + c.lattice() + c.lattice(1, 2)))
    for effort in LEARNED_EFFORTS:
        yield Vector(f"octree-{effort}", "A small octree, and lattices.", voxel_file(shell(3), model_for(effort)))
        streams = [c.cube(), (1, Coder.LEARNED_COLOR, b"\x80\x40" + noise(effort, 200)), lattices]
        data = c.one_chunk(60, streams, [("a", c.kind("i4", 3))], model=model_for(effort))
        yield Vector(f"learned-color-noise-{effort}", "Arbitrary bytes, and lattices.", data)
    for name, own in {"least": b"", "greatest": b"\xff" * 900}.items():
        data = c.one_chunk(100, [c.cube(), (1, Coder.LEARNED_COLOR, own)], [("a", c.kind("u1", 3))], model=model)
        yield Vector(f"learned-color-{name}", f"The {name} spacing and values.", data)


def gray_then_noise(count, q, seed):
    """A multiscale stream whose mean is a mid grey, so that few colours are clamped."""
    resolution = 2 * math.isqrt(count)
    w = int(512 * resolution / q).bit_length()
    bits = "".join(f"{2**w + int(mean / q * resolution):b}" for mean in (128, 0, 0)) + "0" * 7
    return int(bits[: len(bits) // 8 * 8], 2).to_bytes(len(bits) // 8) + noise(seed, 200)


def paper_streams():
    """What the encoder writes for random colours at the points of `crafting.lossy`."""
    points = pcac.decode(c.lossy(c.EMPTY_PAPER)).positions
    colors = np.frombuffer(noise("colors", points.size), np.uint8).reshape(-1, 3)
    _, chunk, _ = checked_parts(encoded(pcac.Cloud(points, {"colors": colors}), profile="paper", q=8, r=3))
    return [(stream.kind // 2, stream.data) for stream in Chunk.parse(chunk.payload).streams if stream.kind % 2]


def lossy_streams():
    arbitrary = {"empty": b"", "noise": gray_then_noise(40, 0.25, "lossy"), "top": b"\xff" * 3000}
    for (name, own), effort in itertools.product(arbitrary.items(), LEARNED_EFFORTS):
        data = c.lossy([(Coder.MULTISCALE, own), UNROUNDED], "f4", settings=(0.25, 3), model=model_for(effort))
        yield Vector(f"multiscale-{name}-{effort}", "Any bytes are a multiscale stream.", data)
    model = model_for("default")
    slab = octree.encode(np.argwhere(np.ones((64, 64, 1))).astype(np.int32), model)
    streams = [(0, Coder.OCTREE, slab), (1, Coder.MULTISCALE, gray_then_noise(4096, 1, 1)), (1, *UNROUNDED)]
    data = c.one_chunk(4096, streams, [("colors", c.kind("f4", 3))], model=model, profile=1, settings=(1, 2))
    yield Vector("multiscale-strengths", "A level of 4,096 nodes, whose filter has strengths.", data)
    for name, own in arbitrary.items():
        data = c.lossy([*((coder, own) for coder, _ in c.EMPTY_PAPER), UNROUNDED], "f4")
        yield Vector(f"paper-{name}", "Any bytes are the paper profile's streams.", data)
    paper = paper_streams()
    for name, settings in {"least": (8, 3, 2**-20, 2**20), "greatest": (8, 3, 2**20, 2**-20)}.items():
        data = c.lossy([*paper, UNROUNDED], "f4", settings=settings)
        yield Vector(f"paper-{name}-alpha", f"The {name} alpha over beta.", data)
    for form, (flag, full) in itertools.product(range(6), enumerate((1, 255, 65535))):
        data = c.lossy([*paper, (Coder.COLOR_FORM, bytes([form]))], "f8", flags=bytes([flag, 1]))
        yield Vector(f"color-form-{form}-of-{full}", f"Colour form {form} with the range {full}.", data)
    for dtype, flag in {"b1": 0, "i1": 1, ">u2": 2, "f2": 2}.items():
        data = c.lossy([*paper, UNROUNDED], dtype, flags=bytes([flag, 1]))
        yield Vector(f"colors-as-{dtype.lstrip('>')}", "Lossy colours limited and rounded to their type.", data)
    unmarked = (Coder.COLOR_EXCEPTIONS, b""), (Coder.COLOR_EXCEPTIONS, b"\xff")
    yield Vector(
        "no-exceptions", "A mask that marks nothing, so the values are not read.", c.lossy([*paper, *unmarked])
    )
