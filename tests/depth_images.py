"""Made-up depth images, and the clouds that cameras make of them."""

import numpy as np

import pcac_plugin as pcac

ODD_INTRINSICS = 117.306408, 116.469215, 48.64304, 35.313989  # fx, fy, cx, cy


def scene(width=96, height=72, seed=0):
    """Depth in millimetres, in a sensor's steps and with gaps of 0; and 8-bit colours."""
    rng = np.random.default_rng(seed)
    v, u = np.indices((height, width)) / np.array([height, width])[:, None, None]
    metres = np.where(np.hypot(u - 0.4, v - 0.6) < 0.2, 1.1 + 0.3 * u, 2.6 - 0.9 * v + 0.3 * np.sin(4 * u))
    depth = np.rint(3e5 / np.rint(300 / metres + rng.normal(0, 0.15, u.shape))).astype(np.uint16)
    depth[(np.hypot(u - 0.7, v - 0.3) < 0.1) | (rng.random(u.shape) < 0.01)] = 0
    light = 120 + 60 * np.sin(9 * u + 5 * v) + rng.normal(0, 1.5, u.shape)
    colors = light[..., None] + 40 * np.stack([u, 0 * u, -v], axis=-1) + rng.normal(0, 0.7, (*u.shape, 3))
    return depth, np.rint(colors).astype(np.uint8)


def camera_cloud(dtype=np.float64, intrinsics=ODD_INTRINSICS, scale=1000, stride=1, keep_invalid=False, **size):
    """With the arithmetic of Open3D's legacy class in float64, and of its tensor class in float32."""
    depth, colors = (image[::stride, ::stride] for image in scene(**size))
    fx, fy, cx, cy = np.array(intrinsics, dtype)
    v, u = (stride * np.indices(depth.shape)).astype(dtype)
    z = np.where(depth, depth / np.float32(scale), np.nan).astype(dtype)
    kept = (depth > 0) | keep_invalid
    positions = np.stack([(u - cx) * z / fx, (v - cy) * z / fy, z], axis=-1)
    return pcac.Cloud(positions[kept], {"colors": colors[kept]})


def pose(seed=0):
    rng = np.random.default_rng(seed)
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = np.linalg.qr(rng.normal(size=(3, 3)))[0], rng.normal(size=3)
    return matrix


def moved(cloud, matrix):
    """In the positions' own type, and in a stated order."""
    x, y, z = cloud.positions.T
    columns = [a * x + b * y + c * z + shift for a, b, c, shift in matrix[:3].astype(x.dtype)]
    return pcac.Cloud(np.stack(columns, axis=1), cloud.attributes)


def in_gray(cloud):
    """As Open3D mixes colours, which it leaves NaN where there is no point."""
    r, g, b = cloud.attributes["colors"].astype(np.float32).T
    gray = (np.float32(0.299) * r + np.float32(0.587) * g + np.float32(0.114) * b) / np.float32(255)
    gray[np.isnan(cloud.positions[:, 0])] = np.nan
    return pcac.Cloud(cloud.positions, {"colors": np.stack([gray] * 3, axis=1).astype(cloud.positions.dtype)})
