"""multiscale.md: lossy colours of known points, coarse to fine.

Quads and other vectors lie along the last axis, and a number that belongs to a node or a block keeps a last axis
of 1.
"""

import math

import numpy as np

from reference_decoder import graph
from reference_decoder.entropy import Array, F, RangeDecoder, join
from reference_decoder.models import Model
from reference_decoder.multiscale.level import build_levels
from reference_decoder.multiscale.stream import Decoder


def decode(data: bytes, points: Array, q: float, r: float, model: Model) -> Array:
    decoder = Decoder(RangeDecoder(data), F(q), model)
    positions = graph.on_grid(points, float(F(r)) / 2)
    mass = np.ones((len(points), 1), F)
    if decoder.settings.has_seams and decoder.stream.bits(1):
        faces, seam_mass = decoder.stream.bits(6), 1 + decoder.stream.bits(7)
        is_near = np.hstack([positions < 1, positions > positions.max(axis=0) - 1])
        mass[is_near[:, faces >> np.arange(6) & 1 == 1].any(axis=1)] = seam_mass
    levels = build_levels(positions, mass, decoder.settings.passes)
    resolution = 2 * math.isqrt(len(points))
    w = int(512 * resolution / float(decoder.q)).bit_length()
    color = join(*((decoder.stream.bits(w + 1) - 2**w) / resolution for _ in "YUV"), 0)[None]
    activity = np.full((1, 4), 8, F)
    for depth in reversed(range(len(levels))):
        color, activity = decoder.decode_level(levels[depth], depth, color, activity)
    steps = decoder.q * join(1, 1.0625, 1.0625)
    y, u, v = color.T[:3, :, None]
    return (
        y * (join(1, 1, 1) * steps[0])
        + u * (join(0, -0.187324, 1.8556) * steps[1])
        + v * (join(1.5748, -0.468124, 0) * steps[2])
    )
