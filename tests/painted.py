"""A coloured surface for the tests of lossy colour."""

import io

import numpy as np

import pcac_plugin as pcac


def painted_surface(side=48, seed=0, noise=3.0):
    """A voxelised hill of side x side points, with waves of colour, an edge and some noise."""
    rng = np.random.default_rng(seed)
    x, y = np.indices((side, side)).reshape(2, -1)
    z = np.rint(6 * np.sin(x / 11) * np.cos(y / 9))
    waves = np.stack([np.sin(x / 3 + y / 7), np.sin(y / 4) * np.cos(x / 9), np.cos((x + y) / 13)], axis=1)
    rgb = 110 + 60 * waves + 40 * (x > 1.3 * y)[:, None] + rng.normal(0, noise, waves.shape)
    positions = np.stack([x, y, z], axis=1).astype(np.float32)
    return pcac.Cloud(positions, {"colors": np.clip(np.rint(rgb), 0, 255).astype(np.uint8)})


def color_bpp(data):
    info = pcac.info(io.BytesIO(data))
    return 8 * sum(stream.size_bytes for stream in info.streams if stream.field == "colors") / info.count


def painted_ball(radius=30):
    """A closed voxel surface, slightly squashed, whose colours vary smoothly."""
    places = np.indices((2 * radius + 3,) * 3).reshape(3, -1).T
    offsets = (places - radius - 1.2) * (1, 1.1, 1.25)
    distances = np.linalg.norm(offsets, axis=1)
    voxels = places[np.abs(distances - radius) < 0.55 * np.abs(offsets).sum(axis=1) / distances]
    return pcac.Cloud(voxels.astype(np.float32), {"colors": np.rint(128 + 90 * np.sin(voxels / 7)).astype(np.uint8)})
