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


def interpret(model: bytes, code: bytes) -> Embedding:
    require(len(model) == 8 and len(code) - 36 in (256, 512), "an embedding has the wrong length")
    found = Code.parse(code)
    legal = all(map(math.isfinite, found.center)) and 0 < found.radius < math.inf and 0 < found.step <= 65536
    require(legal, "an embedding has an illegal field")
    return Embedding(list(found.center), found.radius, np.array(found.levels, F) * found.step)
