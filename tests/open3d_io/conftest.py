import numpy as np
import open3d
import pytest

import pcac_plugin as pcac


@pytest.fixture
def o3d():
    """Open3D, with the plugin registered for one test."""
    pcac.register()
    yield open3d
    pcac.unregister()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cloud.pcac"


@pytest.fixture
def legacy():
    """A legacy cloud with every array, some colours outside 0 to 1."""
    rng = np.random.default_rng(1)
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(rng.normal(size=(300, 3))))
    cloud.colors = open3d.utility.Vector3dVector(rng.uniform(-0.1, 1.1, (300, 3)))
    cloud.normals = open3d.utility.Vector3dVector(rng.normal(size=(300, 3)))
    cloud.covariances = open3d.utility.Matrix3dVector(rng.normal(size=(300, 3, 3)))
    return cloud


@pytest.fixture
def tensor():
    rng = np.random.default_rng(2)
    cloud = open3d.t.geometry.PointCloud(open3d.core.Tensor(rng.normal(size=(300, 3)).astype(np.float32)))
    cloud.point.colors = open3d.core.Tensor(rng.integers(0, 256, (300, 3), np.uint8))
    cloud.point.intensity = open3d.core.Tensor(rng.integers(0, 4096, (300, 1), np.uint16))
    return cloud
