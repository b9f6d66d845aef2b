"""Random people and animals, in random poses. Like scans, they have no surfaces inside."""

import numpy as np

from training.shapes.solids import SIDES, Assembly


def person(a: Assembly) -> None:
    """An adult in metres, or a doll with a large head."""
    a.scanned = True
    girth, head = a.between(0.85, 1.4), a.one_of(1, 1, 1, 1, 1.15, a.between(1.2, 2.5))
    liveliness = a.one_of(0.06, 0.15, 0.15, 0.3, 0.55)
    hips = np.array([0, 0, 0.95])
    spine = _bent(a, (0, 0, 1), liveliness / 3)
    chest = hips + 0.42 * spine
    a.limb(hips, chest, 0.165 * girth, a.between(0.95, 1.15), a.between(0.62, 0.8))
    crown = chest + (0.18 + 0.09 * head) * _bent(a, spine - (0, 0.1, 0), liveliness / 3)
    a.limb(chest, crown, 0.055 * girth)
    a.ball(crown, head * np.array([0.082, 0.1, 0.115]))
    if a.chance(0.3):  # long hair
        a.limb(crown + np.array([0, 0.03, 0]), chest + np.array([0, 0.08, a.between(-0.05, 0.2)]), 0.09 * head)
    spread, sitting, trousers = a.one_of(0.12, 0.2, 0.2, 0.9, 9), a.chance(0.1), a.between(1, 1.35)
    for side in SIDES:
        upper = _bent(a, (side * spread, 0, -1), 1.5 * liveliness)
        lower = _bent(a, upper - (0, a.one_of(0.1, 0.2, 5 * liveliness), 0), 1.5 * liveliness)
        shoulder = chest + np.array([side * 0.175 * girth, 0, 0.04])
        _chain(a, shoulder, [0.29 * upper, 0.26 * lower, 0.13 * lower], girth * np.array([0.052, 0.042, 0.03, 0.025]))
        thigh = _bent(a, (side * 0.07, -5 * sitting, -1), liveliness * 0.7)
        shin = _bent(a, (side * 0.05, abs(a.rng.normal(0, liveliness)), -1), liveliness / 4)
        foot = _bent(a, (side * 0.25, -1, -0.25), 0.1)
        radii = girth * np.array([0.085, 0.055 * trousers, 0.038 * trousers, 0.033])
        _chain(a, hips + np.array([side * 0.085 * girth, 0, -0.03]), [0.43 * thigh, 0.42 * shin, 0.16 * foot], radii)
    if not sitting and a.chance(0.3):  # a skirt or a coat
        hem = (0, 0, a.between(0.05, 0.65))
        a.rod(hips + np.array([0, 0, 0.1]), hem, 0.155 * girth, a.between(1.1, 2))


def animal(a: Assembly) -> None:
    """A body one unit long, on four legs or two, standing or sitting."""
    a.scanned = True
    girth, leg, upright = a.between(0.17, 0.42), a.between(0.25, 1), a.one_of(0, 0, 0, a.between(0.2, 1.3))
    rump, chest = np.array([0, 0.4, 0]), np.array([0, 0.4 - 0.8 * np.cos(upright), 0.8 * np.sin(upright)])
    a.limb(rump, chest, girth, a.between(0.75, 1.15), a.between(1, 1.25))
    skull = a.between(0.1, 0.27)
    nape = chest + a.between(0.3, 0.75) * _bent(a, (0, -1, a.between(-0.1, 2) + upright), 0.2)
    a.limb(chest, nape, 0.7 * girth, min(1, 0.8 * skull / (0.7 * girth)))
    a.limb(nape, nape + a.between(0.12, 0.4) * _bent(a, (0, -1, -0.5), 0.25), skull, a.between(0.4, 0.8))
    ear, ear_width = a.one_of(0.08, 0.12, a.between(0.15, 0.55)), a.between(0.03, 0.09)
    ear_way = np.array([a.between(0.1, 1.2), a.between(-0.2, 0.8), 1])
    thickness, stride, wings = girth * a.between(0.18, 0.42), a.one_of(0.05, 0.15, 0.35), a.chance(0.12)
    for side in SIDES:
        mirror = np.array([side, 1, 1])
        root = nape + skull * mirror * (0.5, 0, 0.7)
        a.limb(root, root + ear * _bent(a, ear_way * mirror, 0.15), ear_width, 0.6, 0.5)
        for joint, length in ((rump, leg * (1 - upright / 2.5)), (chest, leg * (1 - upright / 2))):
            bones = [(length + girth) / 2 * _bent(a, (0, slant, -1), stride) for slant in (-0.1, 0.1)]
            radii = thickness * np.array([1.8, 1, 0.75, 0.75])
            _chain(a, joint + mirror * (0.55 * girth, 0, 0), [*bones, np.array([0, -thickness, 0])], radii)
        if wings:
            edge = chest + np.outer([0, 0.5, 1], mirror * (1.3, 0.3, ear_way[1]))
            a.sheet(np.stack([edge, edge + np.outer([0.6, 0.55, 0.1], (0, 1, 0))]))
    tail, way = a.between(0.08, 0.6), _bent(a, (0, 1, -0.3), 0.5)
    radii = girth * a.one_of(0.12, 0.25, 0.7) * np.array([1, 0.7, 0.35])
    _chain(a, rump + np.array([0, 0.7 * girth, 0]), [tail * way, tail * _bent(a, way, 0.4)], radii)


def _chain(a: Assembly, joint: np.ndarray, bones: list[np.ndarray], radii: np.ndarray) -> None:
    """Limbs end to end, with these radii at their joints."""
    for bone, radius, next_radius in zip(bones, radii[:-1], radii[1:], strict=True):
        a.limb(joint, joint + bone, radius, next_radius / radius)
        joint = joint + bone


def _bent(a: Assembly, direction, freedom: float) -> np.ndarray:
    """A unit vector about `freedom` radians from a direction."""
    bent = a.rng.normal(np.divide(direction, np.linalg.norm(direction)), freedom)
    return bent / np.linalg.norm(bent)
