"""Small sequences whose frames resemble each other."""

import io

import numpy as np

import pcac_plugin as pcac


def rough_sheet(side, seed=0):
    """A speckled sheet of voxels with bumps, so that neither its shape nor its colours are cheap on their own."""
    random = np.random.default_rng(seed)
    x, y = np.indices((side, side)).reshape(2, -1)
    z = np.rint(5 * np.sin(x / 7) * np.cos(y / 6)) + (random.random(len(x)) < 0.25)
    waves = 60 * np.stack([np.sin(x / 2 + y / 5), np.sin(y / 3), np.cos((x - y) / 4)], axis=1)
    colors = np.clip(128 + waves + random.normal(0, 12, (len(x), 1)), 0, 255).astype(np.uint8)
    return pcac.Cloud(np.stack([x, y, z], axis=1).astype(np.float32), {"colors": colors})


def gliding(count, side=64, speed=(2, 1, 0), noise=1.0):
    """The sheet, moving by whole voxels and lit a little differently each time."""
    sheet, random = rough_sheet(side), np.random.default_rng(1)
    for at in range(count):
        colors = sheet.attributes["colors"] + random.normal(0, noise, (len(sheet), 3))
        yield pcac.Cloud(sheet.positions + np.float32(speed) * at, {"colors": colors.clip(0, 255).round().astype("u1")})


def sensor_at_rest(count, width=40, height=12):
    """An organised cloud in millimetres of a cluttered scene, with a little noise and some holes."""
    random = np.random.default_rng(0)
    scene, shine = random.integers(0, 9000, (width * height, 3)), random.integers(0, 60000, width * height)
    for _ in range(count):
        positions = ((scene + random.integers(-2, 3, scene.shape)) / 1000).astype(np.float32)
        positions[::53] = np.nan
        attributes = {
            "intensity": (shine + random.integers(0, 4, len(shine))).astype(np.uint16),
            "weight": np.sqrt(shine),
            "noise": random.integers(0, 256, len(shine), np.uint8),
        }
        yield pcac.Cloud(positions, attributes, {"grid": [width, height]})


def recorded(clouds, **options):
    file = io.BytesIO()
    with pcac.open_frames(file, "w", threads=1, **options) as frames:
        for cloud in clouds:
            frames.append(cloud)
    return file.getvalue()


def opened(data):
    return pcac.open_frames(io.BytesIO(data), threads=1)


def coders_of(frames, index):
    return {stream.coder for stream in frames.open(index).info.streams}
