"""embedding.md: what the two byte strings of a shape embedding hold."""

import math
from typing import NamedTuple

import construct as cs
import numpy as np

from reference_decoder.entropy import Array, F
from reference_decoder.errors import require

Code = cs.Struct(center=cs.Float64l[3], radius=cs.Float64l, step=cs.Float32l, levels=cs.GreedyRange(cs.Int8sl))


class Embedding(NamedTuple):
    center: list[float]
    radius: float
    vector: Array
    up: str


def interpret(model: bytes, code: bytes) -> Embedding:
    up = "z"
    if len(code) - 37 in (256, 512):
        code, up = code[:-1], chr(code[-1])
        require(up == "y", "an embedding has an illegal upward axis")
    require(len(model) == 8 and len(code) - 36 in (256, 512), "an embedding has the wrong length")
    found = Code.parse(code)
    legal = all(map(math.isfinite, found.center)) and 0 < found.radius < math.inf and 0 < found.step <= 65536
    require(legal, "an embedding has an illegal field")
    return Embedding(list(found.center), found.radius, np.array(found.levels, F) * found.step, up)
