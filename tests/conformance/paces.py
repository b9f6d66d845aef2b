"""Vectors for spec/paces.md."""

from unittest import mock

import numpy as np
from conformance import crafting as c, edge, ordinary
from conformance.crafting import Vector, noise
from reference_decoder.header import Coder
from reference_decoder.paces import LEAN, QUICK, THOROUGH

import pcac_plugin as pcac
from pcac_plugin.coders.columns import trees
from pcac_plugin.coders.exact import coder

COUNT = 100
KIND_BITS = 3


def families():
    found = {"ordinary": encoded(), "edge": nodes(), "invalid": faults()}
    return {
        family: [vector._replace(name=f"paced-{vector.name}") for vector in vectors]
        for family, vectors in found.items()
    }


def encoded():
    printed = pcac.Cloud(np.char.mod("%.4g", np.random.default_rng(0).normal(size=(200, 3)) * 30).astype(float))
    clouds = {
        "laser-scan": ("Floats with unit normals", ordinary.laser_scan(), "fast"),
        "depth-image": ("An organised cloud with holes", ordinary.depth_image(), "fast"),
        "printed-decimals": ("Numbers of four significant digits", printed, "fast"),
        "survey": ("The fields of a LAS file", ordinary.survey(), "fast"),
        "survey-lean": ("The fields of a LAS file", ordinary.survey(), "default"),
    }
    with mock.patch.multiple(coder, _QUICK_POINTS=0, _SURVEY_POINTS=0), mock.patch.object(trees, "_LEAN_ROWS", 0):
        return [
            Vector(
                name,
                f"{purpose}, as a large chunk of them is at effort {effort}.",
                ordinary.encoded(cloud, effort=effort),
            )
            for name, (purpose, cloud, effort) in clouds.items()
        ]


def paced(node, pace):
    return node[:KIND_BITS] + c.param(2, pace) + node[KIND_BITS:]


def lengths(blocks):
    return c.number(*map(len, blocks))


def numbers(pace, blocks, **settings):
    return paced(c.numbers(**settings), pace) + lengths(blocks) * (pace == QUICK)


def labels(pace, blocks, size, **around):
    return paced(c.labels(size, others=lengths(blocks) * (pace == QUICK) + c.plain(-99, 4), **around), pace)


def stream(parameters, blocks=()):
    return c.stream(c.number(sum(map(len, blocks))) + parameters, b"".join(blocks) + noise(parameters, 1000))


def attribute(tree, blocks=(), lanes=3, count=COUNT, dtype="i8"):
    return of_streams([(1, Coder.PACED_COLUMNS, stream(c.columns(tree, lanes=lanes), blocks))], lanes, count, dtype)


def of_streams(streams, lanes=3, count=COUNT, dtype="i8", attributes="a"):
    return c.one_chunk(count, [c.cube(lanes=lanes), *streams], [(name, c.kind(dtype)) for name in attributes])


def nodes():
    for name, (purpose, settings) in edge.PREDICTIONS.items():
        blocks = noise(name, 121), noise(purpose, 333)
        yield Vector(f"quick-{name}", purpose, attribute(numbers(QUICK, blocks, **settings), blocks))
        if name in ("in-space", "siblings", "decimal-digits", "highest-level", "one-value"):
            yield Vector(f"lean-{name}", purpose, attribute(numbers(LEAN, (), **settings)))
    blocks = noise("coded", 700), noise("raw", 900)
    for word, pace in {"lean": LEAN, "quick": QUICK}.items():
        data = attribute(numbers(pace, blocks, siblings=(0,), memory=3), blocks, lanes=1, count=400)
        yield Vector(f"{word}-long-lane", "Steps in which the regressions do not learn.", data)
        data = attribute(numbers(pace, blocks), blocks, lanes=16, count=5)
        yield Vector(f"{word}-many-lanes", "More lanes than rows.", data)
        for size in 3, 31:
            data = attribute(labels(pace, blocks, size, siblings=(0, 1), keys=(2,)), blocks)
            yield Vector(f"{word}-labels-{size}", f"A table of {size} labels, with references and a key.", data)
    for name, blocks in {"empty": (b"", b""), "top": (b"\xff" * 300, b"\xff" * 300)}.items():
        yield Vector(f"quick-{name}-blocks", "Blocks of one byte value.", attribute(numbers(QUICK, blocks), blocks))
    blocks = noise("states", 600), b""
    for count in 2**14 - 1, 2**14:
        own = c.columns(labels(QUICK, blocks, 2), lanes=16)
        data = c.one_chunk(count, [(1, Coder.PACED_COLUMNS, stream(own, blocks))], [("a", c.kind("u1"))])
        yield Vector(f"quick-{count}-rows", "Whether there are two states or eight.", data)
    yield mixed()


def mixed():
    """Each field has the one before as its reference."""
    blocks = noise("mixed", 200), noise("raw", 200)
    trees = [
        numbers(LEAN, (), siblings=(0,)),
        numbers(QUICK, blocks, siblings=(0,)),
        labels(THOROUGH, (), 5, siblings=(0,)),
        labels(QUICK, blocks, 5, siblings=(0,)),
        numbers(THOROUGH, (), siblings=(0,)),
    ]
    streams = [
        (at, Coder.PACED_COLUMNS, stream(c.columns(tree, needs=(1,) * (at > 1), lanes=3), blocks))
        for at, tree in enumerate(trees, 1)
    ]
    data = of_streams(streams, attributes="abcde")
    return Vector("mixed", "Nodes of each pace that draw on each other.", data, reads=((["d"], None),))


def faults():
    own, blocks = c.columns(c.plain(), lanes=3), (noise("coded", 20), noise("raw", 20))
    sound = 1, Coder.PACED_COLUMNS, stream(own)
    cases = {
        "pace-3": ("A node has pace 3.", attribute(numbers(3, ()))),
        "blocks-past-the-end": (
            "The stream ends within its blocks.",
            of_streams([(1, Coder.PACED_COLUMNS, c.stream(c.number(5) + own, b"four"))]),
        ),
        "block-too-long": ("A block is longer than what is left.", attribute(numbers(QUICK, blocks), blocks[:1])),
        "with-columns": ("A field has both kinds of stream.", of_streams([sound, (1, Coder.COLUMNS, b"")])),
        "with-learned-colours": (
            "A paced field has another stream.",
            of_streams([sound, (1, Coder.LEARNED_COLOR, b"")]),
        ),
        "twice": ("A field has two paced streams.", of_streams([sound, sound])),
    }
    return [Vector(name, purpose, data, "corrupt") for name, (purpose, data) in cases.items()]
