"""Vectors for lossy geometry: upsampled and merged clouds, and positions that the reader rounds."""

import numpy as np
from conformance import crafting as c
from conformance.crafting import Vector
from conformance.ordinary import encoded
from painted import painted_ball
from reference_decoder import container
from reference_decoder.header import Coder

from pcac_plugin.coders.octree import coder as octree
from pcac_plugin.numerics.networks.models import model_for

RESAMPLED = {"flags": b"\1\4", "steps": [(0, 2)], "model": model_for("fast")}
SHEET = np.indices((4, 4, 1)).reshape(3, -1).T


def families():
    vectors = [*upsampled(), *bad_streams(), *header_values()]
    edge, invalid = [v for v in vectors if not v.error], [v for v in vectors if v.error]
    return {"ordinary": list(ordinary()), "edge": edge, "invalid": invalid}


def ordinary():
    ball = painted_ball(5)
    for effort, step in (("fast", 2), ("default", 2.7), ("best", 3)):
        data = encoded(ball, resample=step, q=16, effort=effort)
        yield Vector(f"upsampled-{effort}", f"A voxel surface, resampled with a step of {step}.", data)
    data = encoded(painted_ball(6), chunk_points=300, resample=2)
    yield Vector("upsampled-in-chunks", "A resampled surface in several chunks, with exact colours.", data)
    yield Vector("merged", "One point for each cell.", encoded(ball, resample=2, upsample=False))


def stream(cells=SHEET, later_counts=(), **changes):
    fields = {
        "model": model_for("upsampling"),
        "octree_model": model_for("fast"),
        "voxel_size": c.real(1),
        "origin": c.real(0, 0, 0),
        "last_voxel": c.uint(200, 200, 200),
        "step": c.uint(512),
        "first_cell": c.uint(0, 0, 0),
        "counts": c.listed([c.uint(count) for count in (len(cells), *later_counts)]),
        "octree": octree.encode(cells, model_for("fast")),
    }
    return b"".join((fields | changes).values())


def surface(count=60, dtype="u1", attributes=(), others=(), **changes):
    streams = [(0, Coder.UPSAMPLING, stream(**changes)), *others]
    return c.one_chunk(count, streams, attributes, positions=c.kind(dtype, 3), **RESAMPLED)


def upsampled():
    noise = np.unique(np.frombuffer(c.noise("cells", 120), np.uint8).reshape(-1, 3) % 5, axis=0).astype(int)
    column = 1, Coder.COLUMNS, c.stream(c.columns(c.numbers(search=1)), c.noise("a"))
    cases = {
        "least-step": ("Cells of one voxel.", surface(16, step=c.uint(256))),
        "greatest-step": ("Cells of eight voxels.", surface(500, step=c.uint(2048))),
        "uneven-cells": ("Cells of two widths, off the origin.", surface(150, step=c.uint(901), first_cell=b"\3\0\7")),
        "one-voxel-a-cell": ("The least count.", surface(16)),
        "every-candidate": ("The greatest count, with cells cut by the last voxel.", surface(49, last_voxel=b"\6\6\0")),
        "thin": (
            "More voxels than thin cells want, so that equal scores decide.",
            surface(9, cells=SHEET[:4], last_voxel=b"\1\7\1"),
        ),
        "four-stages": (
            "The most stages.",
            surface(400, "u2", later_counts=(30, 60, 150), last_voxel=c.uint(*[999] * 3)),
        ),
        "poses": ("Scattered cells, which take many poses.", surface(200, cells=noise, step=c.uint(700))),
        "by-a-cut": ("Few cells, but not thin.", surface(20, cells=SHEET[:4], first_cell=b"\0\5\0")),
        "far-cells": (
            "The last cells of the grid.",
            surface(dtype="i4", first_cell=c.uint(*[2**19 - 4] * 3), last_voxel=c.uint(*[2**20 - 1] * 3)),
        ),
        "lattice": (
            "A lattice that float32 must round.",
            surface(dtype=">f4", voxel_size=c.real(0.1), origin=c.real(-0.3, 1e6, -0.0)),
        ),
        "overflow": ("Positions past the greatest float16.", surface(dtype="f2", voxel_size=c.real(2e4))),
        "integers": (
            "Positions that are rounded down.",
            surface(dtype="i1", voxel_size=c.real(1.5), origin=c.real(-7, 0, 0.5)),
        ),
        "attribute": (
            "An attribute that is predicted in space.",
            surface(attributes=[("a", c.kind("i4"))], others=[column]),
        ),
    }
    return [Vector(f"upsampling-{name}", *case) for name, case in cases.items()]


def bad_streams():
    faults = {
        "with-a-model-that-has-no-octree": surface(octree_model=model_for("upsampling")),
        "with-too-small-a-step": surface(16, step=c.uint(255)),
        "with-too-large-a-step": surface(step=c.uint(2049)),
        "without-stages": surface(counts=b"\0"),
        "with-five-stages": surface(later_counts=(20, 30, 40, 50)),
        "with-fewer-voxels-than-cells": surface(later_counts=(15,)),
        "with-more-voxels-than-candidates": surface(129),
        "with-a-cell-past-the-last-voxel": surface(16, last_voxel=b"\5\7\1"),
        "with-too-far-a-last-voxel": surface(last_voxel=c.uint(2**20, 9, 9)),
        "with-voxels-of-no-size": surface(voxel_size=c.real(0)),
        "with-an-infinite-origin": surface(dtype="f8", origin=c.real(0, np.inf, 0)),
        "past-the-integer-type": surface(origin=c.real(250, 0, 0)),
        "with-a-model-for-other-coders": surface(model=model_for("fast")),
        "beside-another-stream": surface(others=[c.cube()]),
        "of-an-attribute": c.one_chunk(60, [(1, Coder.UPSAMPLING, stream())], [("a", c.kind("u1", 3))]),
        "cut-short": c.one_chunk(60, [(0, Coder.UPSAMPLING, stream()[:12])]),
    }
    for name, data in faults.items():
        yield Vector(f"upsampling-{name}", f"Upsampling {name.replace('-', ' ')}.", data, "corrupt")
    for name, options in {
        "octree": {},
        "learned-color": {"resample": 2},
        "multiscale": {"resample": 3, "q": 9},
    }.items():
        data = encoded(painted_ball(9), keep_order=False, **options)
        parts = [(tag, payload) for tag, payload, _ in container.checked_parts(data)]
        changed = (
            c.Part(tag, payload.replace(model_for("default"), model_for("upsampling")) if tag == b"HEAD" else payload)
            for tag, payload in parts
        )
        yield Vector(f"{name}-with-the-upsampling-model", "A model for other coders.", c.parts(*changed), "corrupt")
    data = surface(model=bytes(8))
    yield Vector("upsampling-with-an-unknown-model", "Upsampling with an unknown model.", data, "unsupported")


def header_values():
    def rounded(dtype, step, points=8, field=0):
        words = c.plain(-128, 8) if dtype == "i1" else c.plain(0, 8)
        streams = [(0, Coder.COLUMNS, c.stream(c.columns(*[words] * 3), c.noise(dtype)))]
        keywords = {"positions": c.kind(dtype, 3), "flags": bytes([1, points]), "steps": [(field, step)]}
        return c.one_chunk(150, streams, [("a", c.kind("u1"))], **keywords)

    for dtype, step in (("u1", 10.5), ("i1", 6), ("u1", 1e9)):
        purpose = "Integers that the reader rounds, with ties and with results that do not fit."
        yield Vector(f"reader-rounds-{dtype}-to-{step:g}", purpose, rounded(dtype, step, points=9))
    for step in (2, 0.7, 1 / 3):
        data = floats_to_round(step)
        yield Vector(f"reader-rounds-floats-to-{step:.2g}", "Floats that the reader rounds.", data)
    purpose = "Positions to round, whose step the header lacks."
    yield Vector("reader-rounds-without-a-step", purpose, rounded("u1", 2, field=1), "corrupt")
    data = c.file(c.header(2, flags=b"\1\4"), c.chunk(2))
    yield Vector("resampled-with-no-step", "Resampled points without their step.", data, "corrupt")
    data = c.file(c.header(2, flags=b"\1\5", steps=[(0, 1)]), c.chunk(2))
    yield Vector("resampled-in-kept-order", "A value of `points` beside the known ones.", data, "unsupported")


def floats_to_round(step):
    """Upsampling is the shortest way to floats of any size."""
    streams = [(0, Coder.UPSAMPLING, stream(voxel_size=c.real(0.5), origin=c.real(-2, 1e17, 3e38)))]
    keywords = {"positions": c.kind("f4", 3), "flags": b"\1\x08", "steps": [(0, step)], "model": model_for("fast")}
    return c.one_chunk(60, streams, **keywords)
