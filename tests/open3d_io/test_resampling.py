"""`resample=` and `size_bytes=` through Open3D's own functions."""

import numpy as np
import pytest
from painted import painted_ball

import pcac_plugin as pcac


def test_a_legacy_cloud_is_resampled_or_sized(o3d, path):
    ball = painted_ball(20)
    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(ball.positions.astype(float) * 0.002))
    cloud.colors = o3d.utility.Vector3dVector(ball.attributes["colors"] / 255)
    pcac.register(precision=0.001, psnr=40)  # what a call asks for takes the place of these
    assert o3d.io.write_point_cloud(str(path), cloud, size_bytes=700, resample=0.008)
    new = o3d.io.read_point_cloud(str(path))
    assert path.stat().st_size == pytest.approx(683, abs=18) and len(new.colors) == len(new.points) == pytest.approx(
        len(ball), rel=0.051
    )
    assert np.mean(new.compute_point_cloud_distance(cloud)) < 0.001
