"""Vectors for packed floats. Their codes are in streams of planes, unless the encoder wrote them."""

import io
import tempfile
from pathlib import Path

import numpy as np
from conformance import crafting as c
from conformance.crafting import Vector
from conformance.ordinary import encoded
from reference_decoder.header import Coder
from splat_scenes import sog_bytes, splat_ball, with_palette

import pcac_plugin as pcac
from pcac_plugin import formats
from pcac_plugin.coders.planes.columns import Clues
from pcac_plugin.coders.planes.field import encode_array

COUNT = 6


def families():
    return {"ordinary": list(ordinary()), "edge": list(edge()), "invalid": list(invalid())}


def through(data, suffix):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a").write_bytes(data)
        return pcac.read(Path(folder, "a"), format=suffix)


def ordinary():
    sog = through(sog_bytes(with_palette(splat_ball(300), 20)), "sog")
    reads = ((["f_rest"], None), (["rot"], None))
    yield Vector("packed-sog", "Logarithms, tables and a palette.", encoded(sog, chunk_points=200), reads=reads)
    formats.write(file := io.BytesIO(), ".compressed.ply", splat_ball(500, 0), ["rounding"])
    runs = through(file.getvalue(), "ply")
    yield Vector("packed-runs-instant", "Runs and unit quaternions.", encoded(runs, effort="instant"))


def planes(values, dtype):
    return encode_array(np.asarray(values, dtype), (), Clues())


def array(values, dtype="<f4"):
    return c.uint(len(data := planes(values, dtype)), 0) + data


def table(*values):
    return c.uint(len(values)) + array(values)


def packed(form, codes, dtype="<i2", corrections=b"\0", kind=None, name="a", extra=(), **keywords):
    """One attribute with this form, whose codes repeat to fill the rows."""
    codes = np.resize(codes, (COUNT, *np.shape(codes)[1:]))
    streams = [c.cube(), (1, Coder.PACKED, form + corrections), (1, Coder.PLANES, planes(codes, dtype)), *extra]
    return c.one_chunk(COUNT, streams, [(name, kind or c.kind("f4", *codes.shape[1:]))], **keywords)


TABLE = b"\0" + table(-np.inf, -0.0, 1.5, np.nan)
UNIT = b"\1\1" + table(-0.6, 0.1, 0.3, 1e30)
ROWS = c.uint(2) + table(3, 4) + array([[0, 1], [1, 1]], "<i2")
PALETTE = {"dtype": "<i4", "kind": c.kind("f4", 2), "name": "f_rest", "flags": b"\1\x21", "model": b"\0" + ROWS}
OTHER_ROWS = b"\4" + c.uint(1) + table() + array([[7, 8]])


def runs(top=9, low=-1.0):
    return b"\2" + array([top], "<i2") + array([[[low], [3e38]]])


def edge():
    corrections = b"\1" + array([0, 1, -1, 2**31 - 1, -(2**31), 5], "<i4")
    files = {
        "table-with-corrections": packed(TABLE, [0, 1, 2, 3], corrections=corrections),
        "unit-in-the-other-order": packed(UNIT, [[0, 0, 1, 2], [7, 1, 2, 0], [5, 3, 3, 0], [2, 2, 2, 1]]),
        "runs-of-huge-floats": packed(runs(), [[0], [4], [9]]),
        "logarithms-at-their-limits": packed(b"\3" + array([[-80], [80]]), [[0], [32767], [32768], [65535]], "<u2"),
        "palette-and-other-rows": packed(OTHER_ROWS, [0, 2, 1], **PALETTE),
    }
    for name, data in files.items():
        yield Vector(f"packed-{name}", "A legal use of a form of packed.md.", data)


def invalid():
    from_a_palette = [(0, Coder.PACKED, b"\4\1" + table() + array([[1, 2, 3]]) + b"\0")]
    files = {
        "form-5": packed(b"\5", [0]),
        "code-past-its-table": packed(TABLE, [4]),
        "negative-code": packed(TABLE, [-1]),
        "table-too-long": packed(b"\0" + table(*range(4097)), [0]),
        "doubles": packed(TABLE, [0], kind=c.kind("f8")),
        "twice": packed(TABLE, [0], extra=[(1, Coder.PACKED, TABLE + b"\0")]),
        "cut-short": packed(TABLE, [0], corrections=b""),
        "unit-of-three-parts": packed(UNIT, [[0, 0, 0, 0]], kind=c.kind("f4", 3)),
        "unit-without-part-8": packed(UNIT, [[8, 0, 0, 0]]),
        "unit-with-nan": packed(b"\1\0" + table(0, np.nan), [[0, 0, 0, 0]]),
        "run-with-a-top-of-0": packed(runs(top=0), [[0]]),
        "run-from-infinity": packed(runs(low=-np.inf), [[1]]),
        "code-past-its-run": packed(runs(), [[10]]),
        "logarithm-of-81": packed(b"\3" + array([[0], [81]]), [[0]], "<u2"),
        "label-past-the-palette": packed(OTHER_ROWS, [3], **PALETTE),
        "palette-of-another-attribute": packed(OTHER_ROWS, [1], **PALETTE | {"name": "a"}),
        "header-without-its-palette": packed(OTHER_ROWS, [0], **PALETTE | {"model": b"\1"}),
        "positions-from-a-palette": c.one_chunk(COUNT, from_a_palette, positions=c.kind("f4", 3)),
    }
    for name, data in files.items():
        yield Vector(f"packed-{name}", "A stream that breaks a rule of packed.md.", data, "corrupt")
