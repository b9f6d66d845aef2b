"""Random furniture, in about metres. A part that many CAD models have inside, such as a drawer, is built too."""

import itertools

import numpy as np

from training.shapes.solids import BACK, BOTTOM, FRONT, SIDES, TOP, Assembly, outline

CORNERS = tuple(itertools.product(SIDES, SIDES))


def chair(a: Assembly) -> None:
    width, depth, clearance = a.between(0.38, 0.58), a.between(0.4, 0.55), a.between(0.33, 0.48)
    if a.chance(0.08):  # at a bar
        clearance *= 1.6
    if a.chance(0.2):
        _upholstered_seat(a, a.between(0.6, 0.95), a.between(0.35, 0.7))
        return
    pad, rise, lean = a.one_of(0.02, 0.04, 0.07, 0.1), a.between(0.3, 0.7), a.between(0, 0.3)
    level, swivels = clearance + pad, a.chance(0.22)
    squareness = a.one_of(1, 1, 1, 0.6, 0)
    _slab(a, (0, 0, clearance), (width, depth, pad), squareness)
    stance = np.multiply((width, depth), 0.75 + 0.25 * squareness)
    (_pedestal if swivels else a.one_of(*[_four_legs] * 7, _runners, _crossed_legs))(a, *stance, clearance)
    _backrest(a, np.array([0, depth / 2 - 0.02, level]), width, rise, lean, solid=swivels or a.chance(0.45))
    if a.chance(0.7 if swivels else 0.25):
        height, front, thickness = level + a.between(0.15, 0.25), a.between(-0.5, -0.1) * depth, a.between(0.01, 0.025)
        for x in np.multiply(SIDES, width / 2):
            a.tube([(x, front, level), (x, front, height), (x, depth / 2 + 0.2 * lean, height)], thickness)


def sofa(a: Assembly) -> None:
    width = a.between(1.3, 2.9)
    depth, clearance, level = _upholstered_seat(a, width, a.between(0.25, 0.5))
    if width > 1.9 and a.chance(0.35):  # it turns a corner
        length = a.between(0.5, 1.6)
        a.box((width / 2 - 0.4, -(depth + length) / 2, clearance), (0.8, length, level - clearance))
        if a.chance(0.6):
            a.box((width / 2 - 0.1, -(depth + length) / 2, clearance), (0.2, length, level - clearance + 0.35))


def table(a: Assembly) -> None:
    depth, height, top = a.between(0.55, 1.15), a.one_of(0.4, 0.72, 0.72) * a.between(0.9, 1.1), a.between(0.015, 0.07)
    width, is_round = depth * a.one_of(1, a.between(1.2, 2.6), a.between(1.4, 2.2)), a.chance(0.25)
    _slab(a, (0, 0, height), (width, depth, top), 0 if is_round else a.one_of(1, 1, 0.8))
    if a.chance(0.55 if is_round else 0.08):
        _pedestal(a, width, depth, height)
        return
    width, depth = np.multiply((width, depth), 0.7 if is_round else a.between(0.8, 1))
    a.one_of(*[_four_legs] * 8, _runners, _crossed_legs, _trestles)(a, width, depth, height)
    if a.chance(0.45):  # an apron
        apron = a.between(0.05, 0.12)
        for inset in (0.03, 0.07):
            a.box((0, 0, height - apron), (width - inset, depth - inset, apron), without=(BOTTOM, TOP))
    if a.chance(0.12):
        a.box((0, 0, height * a.between(0.15, 0.5)), (0.9 * width, 0.9 * depth, 0.02))


def desk(a: Assembly) -> None:
    width, depth, height, top = a.between(1, 2.1), a.between(0.5, 0.9), 0.72, a.between(0.02, 0.06)
    a.box((0, 0, height), (width, depth, top))
    units, unit, clearance = a.one_of(0, 1, 1, 2, 2), a.between(0.3, 0.5), a.one_of(0, 0, 0.06, a.between(0.1, 0.5))
    for side in SIDES[:units]:
        _chest(a, (side * (width - unit) / 2, 0, clearance), (unit, depth, height - clearance), a.count(1, 3))
    on_legs = a.chance(0.3)
    (_four_legs if on_legs else _end_panels)(a, width, depth, height)
    if a.chance(0.55):  # a panel at the back
        low = a.between(0, 0.45)
        a.box((0, depth * a.between(0.3, 0.5), low), (width, 0.02, height - low))
    if a.chance(0.35) or (on_legs and not units):  # a drawer or tray under the top
        _chest(a, (0, 0, height - 0.13), (width * a.between(0.4, 1), 0.9 * depth, 0.13), 1)
    if a.chance(0.22):  # shelves on the top
        shelves = (width, depth * a.between(0.3, 0.5), a.between(0.15, 0.9))
        _shelving(a, (0, (depth - shelves[1]) / 2, height), shelves, a.count(0, 2))
    if a.chance(0.27):  # it turns a corner
        length, x = a.between(0.6, 1.4), width / 2 - 0.3
        a.box((x, -(depth + length) / 2, height), (0.6, length, top))
        a.box((x, -depth / 2 - length, 0), (0.6, a.one_of(0.03, 0.4), height))
        if not on_legs:
            a.box((width / 2, -(depth + length) / 2, 0.2), (0.02, length, height - 0.2))


def bed(a: Assembly) -> None:
    width, length = a.between(0.95, 2), a.between(1.95, 2.2)
    clearance, frame, mattress = a.one_of(0, a.between(0.05, 0.3)), a.between(0.05, 0.3), a.between(0.12, 0.3)
    margin, level = a.one_of(0.02, 0.06, a.between(0.05, 0.4)), clearance + frame + mattress
    a.box((0, 0, clearance), (width + margin, length + margin, frame))
    _slab(a, (0, 0, clearance + frame), (width, length, mattress), a.one_of(1, 0.85))
    if clearance:
        _four_legs(a, width, length, clearance)
    for end, probability, rise in ((1, 0.92, 0.9), (-1, 0.35, 0.35)):
        if a.chance(probability):
            base, span = np.array([0, end * length / 2, 0]), width + a.one_of(0, margin, margin, 0.8 * (end > 0))
            _backrest(a, base, span, level + a.between(0.3, 1) * rise, 0, solid=a.chance(0.8))
    if a.chance(0.7):
        for x in (-width / 4, width / 4) if width > 1.2 else (0,):
            a.ball((x, length / 2 - 0.3, level + 0.06), (0.32, a.between(0.12, 0.25), a.between(0.06, 0.18)))
    if a.chance(0.4):  # a blanket
        a.box((0, -0.25, level - 0.25), (width + 0.06, length - 0.45, 0.28), without=(BOTTOM, BACK))
    if a.chance(0.12):
        for side in SIDES:
            a.box((side * (width / 2 + 0.3), length / 2 - 0.25, 0), (0.5, 0.45, a.between(0.3, 0.55)))
    elif a.chance(0.12):  # posts, for a canopy or a second bunk
        height = a.between(1.4, 2.1)
        for x, y in CORNERS:
            a.box((x * width / 2, y * length / 2, 0), (0.07, 0.07, height))
        a.box((0, 0, height - 0.3), (width, length, 0.2), without=a.one_of((), (BOTTOM, TOP)))


def dresser(a: Assembly) -> None:
    width, height = a.one_of((a.between(1, 1.9), a.between(0.65, 1)), (a.between(0.65, 1.15), a.between(0.8, 1.5)))
    depth, clearance = a.between(0.38, 0.58), a.one_of(0, a.between(0.03, 0.16))
    _cabinet(a, (width, depth, height), clearance, a.count(3, 6))
    if width > 1 and a.chance(0.15):  # a mirror
        a.box((0, depth / 2 - 0.03, clearance + height), (width * a.between(0.5, 0.9), 0.04, a.between(0.6, 1)))


def nightstand(a: Assembly) -> None:
    width, depth, height = a.between(0.38, 0.7), a.between(0.33, 0.5), a.between(0.42, 0.75)
    clearance = height * a.one_of(0, a.between(0.04, 0.25), a.between(0.3, 0.8))
    if clearance < 0.2 and a.chance(0.35):  # a drawer and an open compartment
        half = (width, depth, (height - clearance) / 2)
        for build, level in zip(a.rng.permutation([_chest, _shelving]), (0, half[2]), strict=True):
            build(a, (0, 0, clearance + level), half, build is _chest)
        if clearance:
            _four_legs(a, width, depth, clearance)
        return
    _cabinet(a, (width, depth, height - clearance), clearance, 1 if clearance > 0.25 else a.count(1, 3))
    if clearance > 0.25 and a.chance(0.6):
        a.box((0, 0, clearance * a.between(0.15, 0.5)), (0.95 * width, 0.95 * depth, 0.02))


def bookcase(a: Assembly) -> None:
    _shelving(a, (0, 0, 0), (a.between(0.5, 2), a.between(0.25, 0.45), a.between(0.9, 2.2)), a.count(2, 6))


def screen(a: Assembly) -> None:
    """A display on its stand, one unit high."""
    width, neck, thickness, lean = a.between(1.1, 1.9), a.between(0.03, 0.4), a.between(0.03, 0.14), a.between(0, 0.15)
    a.box((0, 0, neck), (width, thickness, 1), lean=lean)
    if a.chance(0.4):  # a bulge at the back, or a picture tube
        bulge, share = a.one_of(0.06, 0.1, 0.15, a.between(0.3, 1)), a.between(0.5, 0.9)
        a.box((0, (thickness + bulge + lean) / 2, neck + (1 - share) / 2), (share * width, bulge, share))
    a.box((0, thickness, 0), (a.between(0.08, 0.4), a.between(0.03, 0.1), neck + a.between(0, 0.5)))
    foot = (width * a.between(0.3, 0.7), a.between(0.3, 0.7), a.between(0.015, 0.06))
    _slab(a, (0, 0.05, 0), foot, a.one_of(0, 1))


def bathtub(a: Assembly) -> None:
    stretch, height = a.one_of(a.between(1.6, 2.4), a.between(1.8, 2.3), a.between(1, 1.6)), a.between(0.4, 0.8)
    squareness, rim, feet = a.between(0, 0.9), a.between(0.52, 0.62), a.one_of(0, 0, 0, 0.12)
    radii, heights = _bowl(a, height, a.between(0.1, 0.6))
    a.lathe((0, 0, feet), [*radii, rim], [*heights, height], stretch, squareness)
    if feet or a.chance(0.4):
        a.lathe((0, 0, feet - 0.02), [*radii * 1.08, rim], [*heights, height], stretch, squareness)
    if feet:
        _four_legs(a, 0.6, 0.6 * stretch, feet + 0.05)
    elif a.chance(0.8):  # a surround
        outer = a.one_of(1, 1, squareness)
        a.lathe((0, 0, 0), [rim * a.one_of(0, 1), rim, rim], [0, 0, height], stretch, outer)
        deck = [0.5 * outline(stretch, squareness), rim * outline(stretch, outer)]
        a.sheet(np.add(deck, (0, 0, height)))
    if a.chance(0.3):
        a.tube([(0, 0.52 * stretch, height), (0, 0.52 * stretch, height + 0.2), (0, 0.4 * stretch, height + 0.2)], 0.03)


def toilet(a: Assembly) -> None:
    """The bowl is one unit wide."""
    stretch, squareness, foot, hollow = a.between(1.1, 1.5), a.between(0, 0.5), a.between(0.3, 0.6), a.between(0.4, 0.6)
    rim, back, stem = foot + hollow, stretch / 2, a.between(0.25, 0.45)
    radii, heights = _bowl(a, hollow, a.between(0.4, 1))
    a.lathe((0, 0, foot), [*radii, 0.38, *radii[::-1] * 0.76], [*heights, hollow, *heights[::-1]], stretch, squareness)
    a.lathe((0, 0.2, 0), [0, stem * a.between(1, 1.2), stem], [0, 0, foot + 0.3], a.between(1.5, 2.2), squareness)
    a.box((0, back + 0.15, rim * a.between(0, 0.7)), (a.between(0.5, 0.9), 0.5, rim * 0.3))
    if a.chance(0.6):  # a seat
        a.lathe((0, 0, rim), [0.5, 0.5, 0.3, 0.3, 0.5], [0, 0.05, 0.05, 0, 0], stretch, squareness)
    if a.chance(0.5):  # a lid, closed or raised
        _slab(a, (0, 0, rim + 0.05), (1, stretch, 0.04), squareness)
    elif a.chance(0.6):
        a.ball((0, back, rim + back), (0.5, 0.04, back))
    if a.chance(0.82):  # a tank
        tank = (a.between(0.9, 1.35), a.between(0.35, 0.55), a.between(0.6, 1.1))
        _slab(a, (0, back + 0.3, rim), tank, a.one_of(1, 0.7))
        a.box((0, back + 0.3, rim + tank[2]), (tank[0] + 0.04, tank[1] + 0.04, 0.06))


def _slab(a: Assembly, base, size, squareness: float) -> None:
    """A box, or one whose outline is rounded."""
    width, depth, height = size
    if squareness == 1:
        a.box(base, size)
    else:
        a.lathe(base, [0, width / 2, width / 2, 0], [0, 0, height, height], depth / width, squareness)


def _bowl(a: Assembly, height: float, roundness: float) -> tuple[np.ndarray, np.ndarray]:
    """The radii and heights of a bowl one unit wide."""
    angles = np.linspace(0, np.pi / 2, 6)
    return 0.5 * np.sin(angles) ** roundness, (1 - np.cos(angles)) ** a.between(1, 1.5) * height


def _four_legs(a: Assembly, width: float, depth: float, height: float) -> None:
    thickness = a.between(0.02, 0.055) * a.one_of(1, 1, max(1, 1.6 * width**0.5))
    x, y = (width - thickness) / 2, (depth - thickness) / 2
    is_round, taper, splay = a.chance(0.45), a.between(0.5, 1), a.one_of(0, 0, a.between(0, 0.18)) * height
    for side, end in CORNERS:
        if is_round:
            top = (side * (x - splay / 2), end * (y - splay / 2), height)
            a.rod(top, (side * (x + splay / 2), end * (y + splay / 2), 0), thickness / 2, taper)
        else:
            a.box((side * x, end * (y + splay / 2), 0), (thickness, thickness, height), lean=-end * splay / height / 2)
    if height > 0.3 and a.chance(0.3):  # stretchers
        level, all_round = height * a.between(0.2, 0.55), a.chance(0.5)
        for side in SIDES:
            a.rod((side * x, -y, level), (side * x, y, level), thickness / 3)
            a.rod((-x, side * y * all_round, level), (x, side * y * all_round, level), thickness / 3)


def _runners(a: Assembly, width: float, depth: float, height: float) -> None:
    """A bent tube on each side, open at the back or closed."""
    radius, joints, y = a.between(0.008, 0.022), a.count(3, 4), depth / 2
    for x in np.multiply(SIDES, width / 2):
        a.tube([(x, -y, height), (x, -y, 0), (x, y, 0), (x, y, height)][:joints], radius)


def _crossed_legs(a: Assembly, width: float, depth: float, height: float) -> None:
    radius = a.between(0.01, 0.03)
    for side, end in CORNERS:
        a.rod((side * width / 2, end * depth / 2, 0), (side * width / 2, -end * depth / 2, height), radius)


def _trestles(a: Assembly, width: float, depth: float, height: float) -> None:
    post, x = (0.05, depth * a.between(0.08, 0.6), height), width * a.between(0.3, 0.48)
    for side in SIDES:
        a.box((side * x, 0, 0), post)
        a.box((side * x, 0, 0), (0.07, depth, 0.05))
    a.box((0, 0, height * a.between(0.15, 0.8)), (2 * x, 0.03, 0.07))


def _end_panels(a: Assembly, width: float, depth: float, height: float) -> None:
    thickness = a.between(0.02, 0.06)
    for side in SIDES:
        a.box((side * (width - thickness) / 2, 0, 0), (thickness, depth, height))


def _pedestal(a: Assembly, width: float, depth: float, height: float) -> None:
    """A column on a disc, or on spokes with or without castors."""
    foot, spoke, castor = min(width, depth, 0.6) * a.between(0.45, 0.7), a.between(0.012, 0.028), a.one_of(0, 0.028)
    a.rod((0, 0, 0.05), (0, 0, height), a.between(0.02, 0.06) * max(1, width))
    if a.chance(0.2 if width < 0.6 else 0.6):
        a.rod((0, 0, 0), (0, 0, a.between(0.02, 0.08)), foot, a.one_of(1, 0.2))
        return
    hub = (0, 0, a.between(0.07, 0.18))
    for angle in np.linspace(0, 2 * np.pi, a.one_of(3, 4, 5, 5), endpoint=False) + a.one_of(0, np.pi, np.pi / 4):
        x, y = foot * np.sin(angle), foot * np.cos(angle)
        a.rod(hub, (x, y, 2 * castor), spoke)
        if castor:
            a.ball((x, y, castor), (castor,) * 3)


def _backrest(a: Assembly, base: np.ndarray, width: float, rise: float, lean: float, *, solid: bool) -> None:
    """A flat or curved panel, or two posts with rails or spindles between them."""
    thickness, gap = a.between(0.02, 0.08), a.one_of(0, 0, a.between(0.1, 0.5)) * solid

    def at(across, up) -> np.ndarray:
        return base + np.stack(np.broadcast_arrays(across * width / 2, up * rise * lean, up * rise), axis=-1)

    if gap or not solid:
        for across in (-0.92, 0.92) if not solid or a.chance(0.7) else (0,):
            a.box(at(across, 0), (0.035, 0.035, rise), lean=lean)
    if solid and a.chance(0.5):
        a.box(at(0, gap), (width, thickness, rise * (1 - gap)), lean=lean)
    elif solid:
        across, up = np.meshgrid(np.linspace(-1, 1, 7), np.linspace(gap, 1, 4))
        panel = at(across * (1 - a.between(-0.1, 0.3) * up**2), up * (1 - a.between(0, 0.2) * across**2))
        panel[..., 1] -= a.between(0, 0.1) * across**2
        a.sheet(panel)
        a.sheet(np.add(panel, (0, thickness, 0)))
    else:
        rail, upright = a.between(0.06, 0.2), a.chance(0.55)
        for up in (1 - rail, a.one_of(0, 0.15)) if upright else np.linspace(1 - rail, 0.3, a.count(1, 4)):
            a.box(at(0, up), (width, 0.02, rail * rise), lean=lean)
        spindles = a.count(1, 6) * upright
        for across in np.linspace(-1, 1, spindles + 2)[1:-1]:
            a.box(at(across, 0), (a.between(0.2, 0.3) * width / spindles, 0.015, rise), lean=lean)


def _upholstered_seat(a: Assembly, width: float, rise: float) -> tuple[float, float, float]:
    """An armchair or sofa. Returns its depth, the clearance below it and the level of its seat."""
    depth, clearance, level = a.between(0.7, 1), a.one_of(0.01, a.between(0.04, 0.22)), a.between(0.36, 0.48)
    back, arm, lean = a.between(0.08, 0.25), a.between(0.06, 0.26) * a.chance(0.85), a.between(0, 0.2)
    cushions = max(1, round(width / a.between(0.6, 1))) * a.chance(0.7)
    a.box((0, 0, clearance), (width, depth, level - clearance - 0.13 * bool(cushions)))
    a.box(
        (0, (depth - back) / 2, clearance), (width, back, level - clearance + rise * a.between(0.7, 1)), lean=lean / 2
    )
    _four_legs(a, width, depth, clearance)
    inner, squareness, arm_top = width - 2 * arm, a.one_of(1, 0.8), level + a.between(0.08, 0.3)
    for x in ((np.arange(cushions) + 0.5) / max(cushions, 1) - 0.5) * inner:
        _slab(a, (x, -back / 2, level - 0.13), (0.98 * inner / cushions, depth - back, 0.13), squareness)
        a.box((x, depth / 2 - back - 0.05, level), (0.98 * inner / cushions, 0.14, rise), lean=lean)
    rolled = a.chance(0.3)
    for x in np.multiply(SIDES, (width - arm) / 2) if arm else ():
        a.box((x, 0, clearance), (arm, depth, arm_top - clearance))
        if rolled:
            a.rod((x, -depth / 2, arm_top), (x, depth / 2, arm_top), 0.65 * arm)
    return depth, clearance, level


def _cabinet(a: Assembly, size, clearance: float, drawers: int) -> None:
    """A chest of drawers, with its legs and its top."""
    width, depth, height = size
    _chest(a, (0, 0, clearance), size, drawers)
    if clearance:
        _four_legs(a, width, depth, clearance)
    if a.chance(0.6):
        overhang = a.between(0, 0.07)
        a.box((0, 0, clearance + height), (width + overhang, depth + overhang, a.between(0.015, 0.04)))


def _chest(a: Assembly, base, size, drawers: int) -> None:
    """A closed box, whose walls may be double, and whose drawers may be whole or only fronts."""
    (width, depth, height), fronts, trays = size, a.chance(0.6), a.chance(0.4)
    a.box(base, size, without=a.one_of((), (), (), (BOTTOM,)))
    if a.chance(0.45):
        a.box(np.add(base, (0, 0, 0.02)), np.subtract(size, 0.04), without=(FRONT,))
    pitch = height / drawers
    for level in np.arange(drawers) * pitch + 0.01:
        if fronts:
            a.box(np.add(base, (0, -depth / 2, level)), (width - 0.05, 0.02, 0.9 * pitch))
        for inset in (0.06, 0.08) if trays else ():
            a.box(np.add(base, (0, 0, level)), (width - inset, depth - inset, 0.8 * pitch), without=(TOP,))


def _shelving(a: Assembly, base, size, shelves: int) -> None:
    """A case that is open at the front, and perhaps at the back."""
    (width, depth, height), open_faces = size, a.one_of((FRONT,), (FRONT,), (FRONT, BACK))
    for inset in (0, 0.04):
        a.box(np.add(base, (0, 0, inset / 2)), np.subtract(size, inset), without=open_faces)
    for level in np.linspace(0, height, shelves + 2)[1:-1]:
        a.box(np.add(base, (0, 0, level)), (width, depth, 0.02))
