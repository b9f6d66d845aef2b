"""Vectors that break one rule each."""

import math

import numpy as np
from conformance import crafting as c
from conformance.crafting import Vector
from reference_decoder.header import Coder

from pcac_plugin.coders.octree import coder as octree
from pcac_plugin.numerics.networks.models import model_for

HEAD, CHUNK = c.header(2), c.chunk(2)
SOUND = c.file(HEAD, CHUNK)


def vectors():
    families = {
        "corrupt": (framing, headers, groups, metadata, trees, fields, learned, lossy_color),
        "unsupported": (unsupported,),
        "limit": (limits,),
    }
    for error, makers in families.items():
        for make in makers:
            for fault, data in make().items():
                name = "-".join(fault.lower().replace(",", "").replace("_", " ").split())
                yield Vector(name, f"{fault[0].upper()}{fault[1:]}.", data, error)


def longer(part):
    return part._replace(payload=part.payload + b"\0")


def with_header(**keywords):
    return c.file(c.header(2, **keywords), CHUNK)


def with_metadata(value, data=b""):
    return c.file(c.header(0), c.meta(f'{{"dict":["a",{value}]}}', data))


def unsupported():
    return {
        "version 2": b"PCAC\2" + SOUND[5:],
        "unknown required part": c.file(HEAD, CHUNK, c.Part(b"NEWS", b"")),
        "unknown required part before the header": c.file(HEAD, CHUNK, before=[c.Part(b"1new", b"")]),
        "unknown coder": c.one_chunk(2, [(0, 999, b"")]),
        "unknown model": c.one_chunk(1, [(0, Coder.OCTREE, b"")], model=bytes(8)),
        "unknown color_range": with_header(flags=b"\3\1"),
        "unknown keep_order": with_header(flags=b"\1\2"),
        "unknown profile": with_header(attributes=[("colors", c.kind("u1", 3))], profile=3, settings=(1, 1)),
        "unknown target": with_header(
            attributes=[("colors", c.kind("u1", 3))], profile=1, settings=(1, 1), target=b"\3\x10"
        ),
        "unknown form of shape": with_header(attributes=[("a", b"\x82")]),
    }


def limits():
    many = [c.chunk(2**18, number=at, start=at << 18) for at in range(30)]
    single = [c.chunk(1, number=at, start=at) for at in range(300)]
    empty = [(chr(0x4E00 + at), c.kind("u1", 0)) for at in range(5000)]
    huge = c.Part(b"meta", c.uint(2, 2**40) + c.deflate(b"[]"))
    return {
        "rank 32": with_header(attributes=[("a", c.kind("u1", *[1] * 32))]),
        "huge shape": with_header(attributes=[("a", c.kind("u1", 0, 2**26 + 1))]),
        "huge point": c.file(c.header(0, [("a", c.kind("u1", 2**26))])),
        "too many fields": c.file(c.header(0, [(chr(0x4E00 + at), b"\2") for at in range(2**14)])),
        "2 GB of points": c.file(c.header(30 << 18, [("a", c.kind("u1", 253))]), *many),
        "many empty fields in many chunks": c.file(c.header(300, empty), *single),
        "huge metadata": c.file(c.header(0), huge),
        "metadata 101 deep": with_metadata("[" * 100 + "0" + "]" * 100),
        "metadata 100,000 deep": with_metadata("[" * 99_999 + "]" * 99_999),
    }


def framing():
    index = c.index(CHUNK)
    return {
        "no bytes": b"",
        "wrong magic": b"PCAX" + SOUND[4:],
        "only a signature": c.SIGNATURE,
        "cut short": SOUND[:-1],
        "byte after the index": SOUND + b"\0",
        "part after the index": SOUND + bytes(c.Part(b"news", b"")),
        "wrong checksum": SOUND[:-1] + bytes([SOUND[-1] ^ 1]),
        "wrong checksum of an unknown part": c.file(HEAD, CHUNK, c.Part(b"news", b"right")).replace(b"right", b"wrong"),
        "huge part": c.SIGNATURE + b"HEAD" + c.uint(2**62) + SOUND[10:],
        "uint of ten bytes": c.file(HEAD, CHUNK._replace(payload=b"\x80" * 9 + CHUNK.payload)),
        "no header": c.parts(CHUNK, index),
        "two headers": c.file(HEAD, HEAD, CHUNK),
        "chunk before the header": c.file(HEAD, CHUNK, before=[CHUNK]),
        "no index": c.parts(HEAD, CHUNK),
        "two indexes": c.file(HEAD, CHUNK, index),
        "byte left in the header": c.file(longer(HEAD), CHUNK),
        "byte left in a chunk": c.file(HEAD, longer(CHUNK)),
        "byte left in the index": c.parts(HEAD, CHUNK, longer(index)),
        "huge list": c.file(HEAD, CHUNK._replace(payload=CHUNK.payload[:-1] + c.uint(2**60))),
        "entry of another tag": c.parts(HEAD, CHUNK, c.Part(b"news", b""), c.index(CHUNK, c.Part(b"olds", b""))),
        "entry of another count": c.file(HEAD, CHUNK._replace(entry=c.chunk(3).entry)),
        "wrong body_bytes": c.parts(HEAD, CHUNK, index._replace(payload=index.payload[:-8] + bytes(8))),
        "embedding cut short": c.file(HEAD, CHUNK, before=[c.Part(b"embd", b"\x08abc")]),
    }


def headers():
    colors = [("colors", c.kind("u1", 3))]
    return {
        "positions of two coordinates": with_header(positions=c.kind("u1", 2)),
        "bool positions": with_header(positions=c.kind("b1", 3)),
        "repeated name": with_header(attributes=colors * 2),
        "malformed name": with_header(attributes=[(b"\xc0\x80", c.kind("u1"))]),
        "step of no field": with_header(steps=[(1, 0.5)]),
        "step of 0": with_header(steps=[(0, 0)]),
        "profile without colours": with_header(profile=1, settings=(8, 2)),
        "q of NaN": with_header(attributes=colors, profile=1, settings=(math.nan, 2)),
    }


def groups():
    order, first, second = c.order(2, 2, b"\2"), c.chunk(1, label=1), c.chunk(1, number=1, label=2)
    wide = c.header(2**18, [("a", c.kind("u1", 254))])
    return {
        "too few points": c.file(c.header(3), CHUNK),
        "too many points": c.file(c.header(1), CHUNK),
        "chunk of no points": c.file(HEAD, CHUNK, c.chunk(0, number=1, start=2)),
        "chunk of 524,289 points": c.file(c.header(2**19 + 1), c.chunk(2**19 + 1)),
        "chunk over 64 MiB": c.file(wide, c.chunk(2**18)),
        "wrong chunk number": c.file(HEAD, c.chunk(2, number=1)),
        "wrong chunk start": c.file(HEAD, c.chunk(2, start=1)),
        "label outside a group": c.file(HEAD, c.chunk(2, label=1)),
        "group of one chunk": c.file(HEAD, c.order(2, 1, b"\0"), c.chunk(2, label=1)),
        "group of nine chunks": c.file(
            c.header(9),
            c.order(9, 9, bytes([9, 29, 49, 69, 8])),
            *(c.chunk(1, number=at, label=at + 1) for at in range(9)),
        ),
        "unfinished group": c.file(c.header(1), order, first),
        "order inside a group": c.file(HEAD, order, first, order, second),
        "wrong order start": c.file(HEAD, c.order(2, 2, b"\2", start=1), first, second),
        "labels that miss a chunk": c.file(HEAD, c.order(2, 2, b"\0"), first, second),
        "too many labels": c.file(HEAD, c.order(2, 2, b"\2\0"), first, second),
        "byte after the labels": c.file(HEAD, longer(order), first, second),
    }


def metadata():
    empty = c.header(0)
    return {
        "metadata that is not DEFLATE": c.file(empty, c.Part(b"meta", b"\2\0\xff\xff")),
        "metadata of another size": c.file(empty, c.Part(b"meta", b"\x0c\0" + c.deflate(b'{"dict":[]}'))),
        "metadata that is a list": c.file(empty, c.meta("[]")),
        "metadata that is not text": c.file(empty, c.meta(b'{"dict":["\xff",1]}')),
        "metadata that is not JSON": with_metadata("NaN"),
        "integer of 4,301 digits": with_metadata("1" * 4301),
        "unknown object": with_metadata('{"pickle":1}', b"."),
        "object of two members": with_metadata('{"bytes":0,"tuple":[]}'),
        "object with a member twice": with_metadata('{"bytes":0,"bytes":0}'),
        "key without a value": with_metadata('{"dict":[1]}'),
        "list as a key": with_metadata('{"dict":[{"tuple":[[]]},1]}'),
        "too little data": with_metadata('{"bytes":2}', b"."),
        "data left over": with_metadata("0", b"."),
        "size that is true": with_metadata('{"bytes":true}', b"."),
        "negative size": with_metadata('{"bytes":-1}'),
        "array of objects": with_metadata('{"array":["|O",[1],0,0]}', bytes(8)),
        "array of an unknown unit": with_metadata('{"array":["<M8[x]",[1],0,0]}', bytes(8)),
        "code point past Unicode": with_metadata('{"scalar":"<U1"}', b"\0\0\x11\0"),
        "huge array": with_metadata('{"array":["<f8",[1000000,1000000],0,0]}'),
        "lag on floats": with_metadata('{"array":["<f4",[1],0,1]}', bytes(4)),
        "repeat before the first value": with_metadata('{"array":["|u1",[2],1,0]}', b"\0\2."),
    }


def trees():
    cases = {
        "tree of kind 7": c.param(3, 7),
        "tree of depth 5": c.steps("") * 5,
        "plain width 65": c.plain(0, 65),
        "no labels": c.labels(0),
        "more labels than rows": c.labels(11),
        "more ranks than rows": c.ranks(11, "", "", ""),
        "no runs": c.runs(0, "", ""),
        "runs too short": c.runs(3, c.plain(3), ""),
        "runs whose sum wraps": c.runs(5, c.plain((2**64 * 2 + 8) // 5 + 2), ""),
        "factor over 2 to the 60": c.param(3, 1) + c.lattice(0, 2**60 + 1),
        "stride of 1": c.numbers(stride=1),
        "stride over 2 to the 20": c.numbers(stride=2**20 + 1),
        "unknown sibling": c.numbers(siblings=(3,)),
        "unknown key": c.numbers(keys=(3,)),
        "search 3": c.numbers(search=3),
        "three siblings": c.numbers(siblings=(0, 1, 2)),
        "three keys": c.numbers(keys=(0, 1, 2)),
        "low too low": c.numbers(low=-(2**60) - 1),
        "high too high": c.numbers(high=2**60 + 1),
        "gain too great": c.numbers(siblings=(0,), gain=32),
        "gain too small": c.numbers(siblings=(0,), gain=-64),
        "16 decimal digits": c.numbers(radix=10, digits=16),
        "54 binary digits": c.numbers(digits=54),
        "guide without a sibling": c.numbers(guide=1),
        "guide 2 with one sibling": c.numbers(guide=2, siblings=(0,)),
        "radius of NaN": c.numbers(guide=3, siblings=(0, 1), radius=math.nan),
    }
    return {fault: c.attribute(c.columns(tree), count=10, coded=b"") for fault, tree in cases.items()}


def fields():
    def positions(parameters, dtype="i4"):
        return c.one_chunk(2, [(0, Coder.COLUMNS, c.stream(parameters))], positions=c.kind(dtype, 3))

    def attribute(parameters, dtype="f4", **keywords):
        return c.attribute(parameters, dtype, count=2, coded=b"", **keywords)

    zeros, five = [c.plain()] * 3, [(str(at), c.kind("u1")) for at in range(6)]
    return {
        "stream that ends in its size": c.one_chunk(2, [(0, Coder.COLUMNS, b"\xff")]),
        "stream that ends in its parameters": c.one_chunk(2, [(0, Coder.COLUMNS, b"\2\0")]),
        "two column streams": c.one_chunk(2, [(0, Coder.COLUMNS, b"")] * 2),
        "lossy stream of an exact field": c.one_chunk(2, [(0, Coder.MULTISCALE, b"")]),
        "five needs": c.one_chunk(2, [(6, Coder.COLUMNS, c.stream(c.columns(needs=range(1, 6))))], five),
        "positions with needs": positions(c.columns(needs=(1,))),
        "attribute that needs the positions": attribute(c.columns(needs=(1,))),
        "empty attribute that needs the positions": attribute(c.columns(needs=(1,)), shape=(0,)),
        "17 lanes": positions(c.columns(lanes=17)),
        "turn 6": positions(c.columns(*zeros, turn=6)),
        "positions that search in space": positions(c.columns(c.numbers(search=2), c.plain(), c.plain())),
        "sibling of other lanes": attribute(c.columns(c.numbers(siblings=(0,)), lanes=1), "u1"),
        "single form of float32": attribute(c.columns(floats="0" + c.form(single=1))),
        "divisor of 0": attribute(c.columns(floats="0" + c.form(divisor=0))),
        "infinite offset": attribute(c.columns(floats="0" + c.form(offset=math.inf))),
        "order 14": positions(c.columns(*zeros) + c.number(14)),
        "order of only holes": positions(c.columns("", "", "", floats="1" + c.plain() * 4 + "000") + c.number(1), "f4"),
        "Morton order of negative values": positions(c.columns(c.plain(-1), c.plain(), c.plain()) + c.number(7)),
    }


def learned():
    model = model_for("fast")
    pair = octree.encode(np.int32([[0, 0, 0], [1, 0, 1]]), model)

    def voxels(count, data=pair, parameters=""):
        streams = [(0, Coder.OCTREE, data), (0, Coder.COLUMNS, c.stream(c.number(0) + c.lattice() * 3 + parameters))]
        return c.one_chunk(count, streams, model=model)

    def colors(shape=(3,), coder=Coder.LEARNED_COLOR, streams=(), **keywords):
        return c.one_chunk(1, [*streams, (1, coder, b"")], [("a", c.kind("u1", *shape))], model=model, **keywords)

    holes = (0, Coder.COLUMNS, c.stream(c.number(0) + "1" + c.plain() + c.plain(0x7FC00000) * 3))
    return {
        "octree of depth 21": voxels(1, bytes([21 << 3])),
        "octree of too many voxels": voxels(1),
        "octree of too few voxels": voxels(3),
        "only duplicates": voxels(2, parameters=c.number(2)),
        "duplicates that do not add up": voxels(3, parameters=c.number(1) + c.plain(1)),
        "octree of an attribute": colors(coder=Coder.OCTREE),
        "learned colours of two channels": colors((2,)),
        "learned colours at NaN": colors(streams=[holes], positions=c.kind("f4", 3)),
    }


def lossy_color():
    paper, mask = c.EMPTY_PAPER, (Coder.COLOR_EXCEPTIONS, b"")
    cases = {
        "complex lossy colours": (paper, {"dtype": "c8"}),
        "lossy colours of two channels": (paper, {"shape": (2,)}),
        "q too small": (paper, {"settings": (2**-9, 3, 10, 5)}),
        "r too great": (paper, {"settings": (8, 1.1e30, 10, 5)}),
        "beta too great": (paper, {"settings": (8, 3, 10, 2**21)}),
        "no coefficients": (paper[:1], {}),
        "coefficients before references": (paper[::-1], {}),
        "lossy stream left over": (paper * 2, {}),
        "stream of the other profile": ([(Coder.MULTISCALE, b"")], {}),
        "colour form 6": ([*paper, (Coder.COLOR_FORM, b"\6")], {}),
        "colour form of two bytes": ([*paper, (Coder.COLOR_FORM, b"\0\0")], {}),
        "mask without values": ([*paper, mask], {}),
        "no fourth channel": (paper, {"shape": (4,)}),
    }
    return {fault: c.lossy(streams, count=2, **keywords) for fault, (streams, keywords) in cases.items()}
