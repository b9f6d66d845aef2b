"""Gaussian splats for tests."""

import numpy as np

import pcac_plugin as pcac


def splat_ball(count=2000, degree=1, seed=0, dtype="f4"):
    """Flat splats that cover a ball of radius 1, with colours that change smoothly and some noise."""
    rng = np.random.default_rng(seed)
    normals = rng.standard_normal((count, 3))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    x, y, z = normals.T
    attributes = {
        "f_dc": np.sin(4 * normals) + rng.normal(0, 0.2, (count, 3)),
        "f_rest": rng.normal(0, 0.06, (count, (degree + 1) ** 2 - 1, 1)) + rng.normal(0, 0.01, (count, 1, 3)),
        "opacity": rng.normal(1.5, 1.5, (count, 1)),
        "scale": np.log(2.5 / np.sqrt(count or 1)) + rng.normal([0, 0, -2], 0.4, (count, 3)),
        "rot": np.column_stack([1 + z, -y, x, 0 * z]) + rng.normal(0, 0.02, (count, 4)),
    }
    arrays = {name: values.astype(dtype) for name, values in attributes.items() if values.size or not count}
    return pcac.Cloud((normals * rng.normal(1, 0.01, (count, 1))).astype(dtype), arrays, {"splat_scale": "log"})


def with_palette(cloud, size):
    """The cloud with harmonics that repeat, as those from a SOG file do."""
    labels = np.random.default_rng(1).integers(0, size, len(cloud))
    return pcac.Cloud(
        cloud.positions, cloud.attributes | {"f_rest": cloud.attributes["f_rest"][labels]}, cloud.metadata
    )


def with_linear_scales(cloud):
    scales = np.exp(cloud.attributes["scale"])
    return pcac.Cloud(cloud.positions, cloud.attributes | {"scale": scales}, {"splat_scale": "linear"})
