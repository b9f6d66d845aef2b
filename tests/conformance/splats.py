"""Vectors for Gaussian splats."""

from conformance import crafting as c
from conformance.crafting import Vector
from conformance.ordinary import encoded
from reference_decoder.header import Coder
from splat_scenes import splat_ball, with_linear_scales, with_palette

from pcac_plugin.coders.splats.settings import Settings, code_settings
from pcac_plugin.numerics.entropy import range_coder
from pcac_plugin.numerics.entropy.plain import code_number

LOSSY = b"\1\x10"
SHAPES = {"f_dc": (3,), "f_rest": (3, 3), "opacity": (), "scale": (3,), "rot": (4,)}
NOISY = Settings(has_repeats=1, root_power=2, halvings=9, components=5, color_stride=1, shape_stride=0.5, turn_slope=1)


def families():
    return {"ordinary": list(ordinary()), "edge": list(edge()), "invalid": list(invalid())}


def ordinary():
    for degree, count in enumerate((150, 60, 30, 20)):
        data = encoded(splat_ball(count, degree), splat_q=4)
        yield Vector(f"splats-of-degree-{degree}", "Lossy splats.", data, reads=(([], None), (["f_dc"], None)))
    yield Vector("splats-from-a-palette", "Harmonics that repeat.", encoded(with_palette(splat_ball(60), 9), splat_q=1))
    cloud = with_linear_scales(splat_ball(70, 0))
    cloud.attributes["label"] = (cloud.positions[:, 0] * 3).astype("i1")
    data = encoded(cloud, chunk_points=40, splat_q=8)
    yield Vector("splats-with-a-label", "Linear scales, two chunks and an exact attribute.", data)


def stream(settings=NOISY, seed=0):
    """These settings, whether legal or not, and then noise."""
    coder = range_coder.writer(9000)
    for value in settings:
        code_number(coder, 18, round(value * 256) + 2**17)
    for byte in c.noise(seed, 3000):
        code_number(coder, 8, byte)
    return range_coder.finish(coder)


def noisy(data, dtype="f4", shapes=SHAPES, marks=None, positions=None):
    attributes = [(name, c.kind(dtype, *shape)) for name, shape in shapes.items()]
    marks = [(field, Coder.SPLATS, b"") for field in range(1, 1 + len(shapes))] if marks is None else marks
    first = [] if data is None else [(0, Coder.SPLATS, data)]
    return c.one_chunk(
        30, [*first, *marks], attributes, positions=c.kind(positions or dtype, 3), flags=LOSSY, steps=[(0, 4)]
    )


def edge():
    cloud = splat_ball(30, 0, dtype="f8")
    cloud.positions[:3] *= [[1e30], [1e6], [0]]
    cloud.positions[5:9] = cloud.positions[4]
    yield Vector("splats-far-and-coincident", "Far floaters, and splats in one cell.", encoded(cloud, splat_q=0.01))
    yield Vector("splats-just-one", "One splat.", encoded(splat_ball(1, 3), splat_q=4))
    yield Vector("splats-of-noise", "A stream of noise.", noisy(stream()))
    yield Vector("splats-of-zeros", "Settings of 0, and then no bytes.", noisy(zeros()))
    huge = Settings(1, 1, 128, 300, 9, *[500] * 17)
    yield Vector("splats-of-huge-steps", "Values past the range of big-endian halves.", noisy(stream(huge), ">f2"))
    tiny = Settings(1, 1, -128, 0, 9, *[-500] * 17)
    yield Vector("splats-of-tiny-steps", "The least settings.", noisy(stream(tiny), "f8"))
    yield Vector(
        "splats-with-no-attributes", "Only the positions.", noisy(stream(NOISY._replace(components=0)), "f4", {})
    )


def zeros():
    coder = range_coder.writer(99)
    code_settings(coder, Settings(), 0)
    return range_coder.finish(coder)


def invalid():
    wrong = {"is_linear": 2, "has_repeats": 0.5, "root_power": 129, "halvings": 301, "components": 10}
    files = {
        f"{name.replace('_', '-')}-out-of-range": noisy(stream(NOISY._replace(**{name: value})))
        for name, value in wrong.items()
    }
    files |= {
        "with-integer-positions": noisy(stream(), positions="i4"),
        "with-integer-attributes": noisy(stream(), "i4", positions="f4"),
        "with-four-harmonics": noisy(stream(), shapes=SHAPES | {"f_rest": (4, 3)}),
        "with-another-attribute": noisy(stream(), shapes=SHAPES | {"label": ()}),
        "with-a-mark-that-has-bytes": noisy(stream(), marks=[(1, Coder.SPLATS, b"\1")]),
        "with-two-streams": noisy(stream(), marks=[(0, Coder.SPLATS, b"")]),
        "without-positions": noisy(None),
        "with-a-q-of-0": c.one_chunk(1, [], flags=LOSSY, steps=[(0, 0)]),
        "with-no-q": c.one_chunk(1, [], flags=LOSSY),
    }
    for name, data in files.items():
        yield Vector(f"splats-{name}", "Splats that break a rule of splats.md.", data, "corrupt")
