"""Vectors for the second model of each effort: steering, quiet blocks, seams, and the surroundings of exact colour."""

import numpy as np
from conformance import crafting as c
from conformance.crafting import Vector
from conformance.ordinary import SIDES, encoded
from painted import painted_surface
from reference_decoder.header import Coder

import pcac_plugin as pcac
from pcac_plugin.numerics.networks.models import model_for

_UNROUNDED = Coder.COLOR_FORM, b"\5"


def speckled(side):
    """Stripes on one half, and on the other a flat grey with two specks that the level above cannot see."""
    cloud = painted_surface(side, noise=0)
    colors = cloud.attributes["colors"]
    colors[cloud.positions[:, 0] > side / 4] = 120
    colors[[-2 * side - 4, -2 * side - 3]] = [[150], [90]]
    return cloud


def ordinary():
    for effort, side in SIDES.items():
        at, surface = f"at effort {effort}", painted_surface(side)
        yield Vector(f"surroundings-{effort}", f"Voxels with exact colour, {at}.", encoded(surface, effort=effort))
        yield Vector(f"steered-{effort}", f"Steered lossy colour, {at}.", encoded(surface, q=12, effort=effort))
        data = encoded(speckled(24), q=12, effort=effort)
        yield Vector(f"quiet-blocks-{effort}", f"Quiet blocks, and one that is woken, {at}.", data)
    data = encoded(painted_surface(16, noise=0), q=1)
    yield Vector("strengths-at-small-levels", "A fine q, at which the filters of small levels are weakened.", data)
    data = encoded(painted_surface(22), chunk_points=130, q=128, keep_order=False)
    yield Vector("seams", "Four chunks, with more mass along their cuts.", data)
    scattered = pcac.Cloud(
        np.random.default_rng(0).normal(size=(60, 3)) ** 3, {"colors": surface.attributes["colors"][:60]}
    )
    yield Vector("steered-with-missing-neighbours", "Lossy colour at scattered points.", encoded(scattered, q=4))


def edge():
    for effort in SIDES:
        for name, start in {"noise": b"\x20", "all-faces-heavy": b"\xff\xfd"}.items():
            streams = [(Coder.MULTISCALE, start + c.noise(effort, 200)), _UNROUNDED]
            data = c.lossy(streams, "f4", settings=(0.25, 3), model=model_for(effort))
            yield Vector(f"steered-{name}-{effort}", "Any bytes are a multiscale stream.", data)


def families():
    return {"ordinary": list(ordinary()), "edge": list(edge())}
