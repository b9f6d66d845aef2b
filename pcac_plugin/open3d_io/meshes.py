"""Conversions between a `Cloud` with faces and Open3D's legacy and tensor triangle meshes."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from pcac_plugin.formats.job import ALL
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import DataLossError
from pcac_plugin.open3d_io import convert, faces
from pcac_plugin.open3d_io.faces import Arrays
from pcac_plugin.open3d_io.library import import_open3d

# The legacy class's members, under the names that the tensor class and `Cloud` give them.
_LEGACY_VERTICES = {"colors": "vertex_colors", "normals": "vertex_normals"}
_LEGACY_TRIANGLES = {"indices": "triangles", "normals": "triangle_normals", faces.MATERIAL_IDS: "triangle_material_ids"}


def from_mesh(mesh: Any, drop: Collection[str]) -> Cloud:
    """Every array of a mesh, bit for bit. Textures are not stored, so they raise DataLossError unless dropped."""
    open3d = import_open3d()
    if isinstance(mesh, open3d.t.geometry.TriangleMesh):
        cloud = convert.to_cloud(convert.arrays_in(mesh.vertex))
        triangles, textures = (
            convert.arrays_in(mesh.triangle),
            [image for _, image in mesh.material.texture_maps.items()],
        )
        if "colors" in cloud.attributes and cloud.attributes["colors"].dtype.kind != "f":
            convert.keep_colors_as_given(cloud)
        if mesh.material.is_valid() and "material" not in drop:
            cloud.metadata["material"] = _material_facts(mesh.material)
    elif isinstance(mesh, open3d.geometry.TriangleMesh):
        cloud = convert.to_cloud({"positions": np.asarray(mesh.vertices), **_members(mesh, _LEGACY_VERTICES)})
        triangles, textures = _members(mesh, _LEGACY_TRIANGLES), mesh.textures
        if len(uvs := np.asarray(mesh.triangle_uvs)):
            triangles["texture_uvs"] = uvs if len(uvs) % 3 else uvs.reshape(-1, 3, 2)
    else:
        raise TypeError(f"expected an Open3D triangle mesh, not {type(mesh).__name__}")
    if not all(image.is_empty() for image in textures) and not {"textures", ALL}.intersection(drop):
        raise DataLossError("a mesh's 'textures' are not stored; to write it without them, pass drop=['textures']")
    if "indices" in triangles:
        kept = {name: values for name, values in triangles.items() if name == "indices" or name not in drop}
        cloud.metadata["elements"] = {"face": faces.to_element(kept, len(cloud))}
    return cloud


def to_mesh(cloud: Cloud, *, tensor: bool) -> Any:
    """The cloud's points as the vertices of a mesh, with its faces as triangles."""
    triangles = faces.to_triangles(cloud)
    return _to_tensor(cloud, triangles) if tensor else _to_legacy(cloud, triangles)


def _members(mesh: Any, members: dict[str, str]) -> Arrays:
    return {name: np.asarray(values) for name, member in members.items() if len(values := getattr(mesh, member))}


def _material_facts(material: Any) -> dict[str, Any]:
    vectors = {name: np.ravel(vector).tolist() for name, vector in sorted(material.vector_properties.items())}
    scalars = dict(sorted(material.scalar_properties.items()))
    return {"name": material.material_name, "scalars": scalars, "vectors": vectors}


def _to_legacy(cloud: Cloud, triangles: Arrays) -> Any:
    open3d = import_open3d()
    vertices, vectors = convert.to_open3d(cloud), open3d.utility
    mesh = open3d.geometry.TriangleMesh()
    mesh.vertices, mesh.vertex_colors, mesh.vertex_normals = vertices.points, vertices.colors, vertices.normals
    shapes = {name: values.shape[1:] for name, values in triangles.items()}
    if "indices" in triangles:
        mesh.triangles = vectors.Vector3iVector(triangles["indices"].astype(np.int32))
    if shapes.get("normals") == (3,):
        mesh.triangle_normals = vectors.Vector3dVector(convert.as_doubles(triangles["normals"]))
    if shapes.get("texture_uvs") == (3, 2):
        mesh.triangle_uvs = vectors.Vector2dVector(convert.as_doubles(triangles["texture_uvs"].reshape(-1, 2)))
    if shapes.get(faces.MATERIAL_IDS) == ():
        mesh.triangle_material_ids = vectors.IntVector(triangles[faces.MATERIAL_IDS].astype(np.int32))
    return mesh


def _to_tensor(cloud: Cloud, triangles: Arrays) -> Any:
    mesh = import_open3d().t.geometry.TriangleMesh()
    convert.fill(mesh.vertex, convert.tensor_arrays(cloud, float_colors=True))  # a mesh never scales integer colours
    if triangles and triangles["indices"].dtype.name not in ("int32", "int64"):  # the two that Open3D computes with
        triangles["indices"] = triangles["indices"].astype(np.int64)
    convert.fill(mesh.triangle, triangles)
    match cloud.metadata.get("material"):
        case {"name": str(name), "scalars": dict(scalars), "vectors": dict(vectors)}:
            mesh.material.material_name = name
            for key, scalar in scalars.items():
                mesh.material.scalar_properties[key] = scalar
            for key, vector in vectors.items():
                mesh.material.vector_properties[key] = np.array(vector, np.float32)
    return mesh
