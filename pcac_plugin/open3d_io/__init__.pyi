from .convert import from_open3d as from_open3d, to_open3d as to_open3d
from .files import (
    read_point_cloud as read_point_cloud,
    read_triangle_mesh as read_triangle_mesh,
    write_point_cloud as write_point_cloud,
    write_triangle_mesh as write_triangle_mesh,
)
from .patching import register as register, unregister as unregister
