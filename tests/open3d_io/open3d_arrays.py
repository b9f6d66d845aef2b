"""Open3D clouds as plain arrays, without the code under test."""

import numpy as np
import open3d


def arrays(cloud):
    if isinstance(cloud, open3d.t.geometry.PointCloud):
        return {name: values.numpy() for name, values in cloud.point.items()}
    return {name: np.asarray(getattr(cloud, name)) for name in ("points", "colors", "normals", "covariances")}


def bits(cloud):
    """Equal for two clouds only if every name, type, shape and bit is."""
    return {name: (values.dtype, values.shape, values.tobytes()) for name, values in arrays(cloud).items()}


def tensor_cloud(**named):
    cloud = open3d.t.geometry.PointCloud()
    for name, values in named.items():
        cloud.point[name] = open3d.core.Tensor(values)
    return cloud


def legacy_cloud(**named):
    cloud = open3d.geometry.PointCloud()
    for name, values in named.items():
        setattr(cloud, name, open3d.utility.Vector3dVector(np.array(values, np.float64)))
    return cloud
