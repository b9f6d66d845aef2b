"""Align one scan to another. Apart from `register`, this is plain Open3D, and any of the files may be .pcac.

python examples/open3d_pipeline.py source.pcac target.pcac aligned.pcac 0.05
"""

import sys

import open3d as o3d

import pcac_plugin as pcac

pcac.register()  # or run `pcac hook install` once, and change nothing

source_path, target_path, output_path = sys.argv[1:4]
voxel_size = float(sys.argv[4])

source = o3d.io.read_point_cloud(source_path)
target = o3d.io.read_point_cloud(target_path).voxel_down_sample(voxel_size)
target.estimate_normals(o3d.geometry.KDTreeSearchParamHybrid(radius=3 * voxel_size, max_nn=30))

registration = o3d.pipelines.registration
result = registration.registration_icp(
    source.voxel_down_sample(voxel_size),
    target,
    max_correspondence_distance=3 * voxel_size,
    estimation_method=registration.TransformationEstimationPointToPlane(),
)
o3d.io.write_point_cloud(output_path, source.transform(result.transformation))
print(f"fitness {result.fitness:.3f}, RMS error {result.inlier_rmse:.4f}")
