"""Coloured points from the files in which scans are published."""

from __future__ import annotations

import io
import json
import struct
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import trimesh
from PIL import Image
from scipy import ndimage

import pcac_plugin as pcac

_SAMPLES_A_VOXEL = 10
_VOXELS_AN_AREA = 1.45  # that a surface touches, for each square voxel of it
_PLASTIC_NUMBER = 1.324717957244746  # multiples of its powers fill a square evenly
_TILE_HEAD = struct.Struct("<12x4I")  # of a .pnts tile; the first is the length of the JSON that follows


class TexturedMesh(NamedTuple):
    corners: np.ndarray  # [triangle, corner, axis]
    texels: np.ndarray  # [triangle, corner] u and v
    texture: Image.Image


def read_points(path: Path, voxels: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Points in units of the voxel at which there are about `voxels`, and their colours from 0 to 255."""
    if path.suffix not in ("", ".ply", ".laz"):
        return _sample(_read_usdz(path) if path.suffix == ".usdz" else _read_meshes(path), voxels, random)
    if path.is_dir():
        points, colors = map(np.concatenate, zip(*map(_read_tile, sorted(path.glob("*.pnts"))), strict=True))
    else:
        cloud = pcac.read(path)
        points, colors = cloud.positions, cloud.attributes["colors"]
        colors = colors >> 8 if colors.max() > 255 else colors
    points = points - points.min(axis=0).astype(np.float64)
    return (points / _voxel_size(points, voxels) if voxels else points), colors


def _voxel_size(points: np.ndarray, voxels: int) -> float:
    size = points.max() / 512
    for _ in range(4):
        size *= np.sqrt(len(np.unique((points // size).astype(np.int64) @ [1 << 40, 1 << 20, 1])) / voxels)
    return size


def _read_tile(path: Path) -> tuple[np.ndarray, np.ndarray]:
    data = path.read_bytes()
    body = _TILE_HEAD.size + _TILE_HEAD.unpack_from(data)[0]
    table = json.loads(data[_TILE_HEAD.size : body])
    points, colors = (
        np.frombuffer(data, dtype, 3 * table["POINTS_LENGTH"], body + table[name]["byteOffset"]).reshape(-1, 3)
        for name, dtype in (("POSITION", "<f4"), ("RGB", "u1"))
    )
    return points, colors


def _read_meshes(path: Path) -> list[TexturedMesh]:
    """The texture of an OBJ file is the picture beside it."""
    meshes = []
    for mesh in trimesh.load_scene(path, process=False).dump():
        is_obj = path.suffix == ".obj"
        texture = Image.open(min(path.parent.glob("*.png"))) if is_obj else mesh.visual.material.baseColorTexture
        meshes.append(TexturedMesh(mesh.triangles, mesh.visual.uv[mesh.faces], texture))
    return meshes


def _read_usdz(path: Path) -> list[TexturedMesh]:
    """A file of triangles with one texture."""
    from pxr import Usd, UsdGeom  # only two scans need it

    with zipfile.ZipFile(path) as archive:
        [picture] = (name for name in archive.namelist() if "baseColor" in name)
        texture = Image.open(io.BytesIO(archive.read(picture)))
    stage, meshes = Usd.Stage.Open(str(path)), []
    for mesh in (UsdGeom.Mesh(prim) for prim in stage.Traverse() if prim.IsA(UsdGeom.Mesh)):
        faces = np.array(mesh.GetFaceVertexIndicesAttr().Get()).reshape(-1, 3)
        texels = np.array(UsdGeom.PrimvarsAPI(mesh).GetPrimvar("st0").ComputeFlattened())
        meshes.append(TexturedMesh(np.array(mesh.GetPointsAttr().Get())[faces], texels[faces], texture))
    return meshes


def _sample(meshes: list[TexturedMesh], voxels: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    areas = [trimesh.triangles.area(mesh.corners) for mesh in meshes]
    squared_scale = voxels / _VOXELS_AN_AREA / sum(map(np.sum, areas))
    points, colors = [], []
    for mesh, area in zip(meshes, areas, strict=True):
        counts = area * squared_scale * _VOXELS_AN_AREA * _SAMPLES_A_VOXEL + random.random(len(area))
        triangles = np.repeat(np.arange(len(area)), counts.astype(int))
        weights = _spread_weights(len(triangles))
        points.append(np.einsum("tc,tca->ta", weights, mesh.corners[triangles]) * np.sqrt(squared_scale))
        u, v = np.einsum("tc,tca->at", weights, mesh.texels[triangles]) % 1
        image = np.asarray(mesh.texture.convert("RGB"))
        places = (1 - v) * image.shape[0] - 0.5, u * image.shape[1] - 0.5
        channels = (ndimage.map_coordinates(image[..., c], places, np.float32, 1, "nearest") for c in range(3))
        colors.append(np.stack(list(channels), axis=1))
    return np.concatenate(points), np.concatenate(colors)


def _spread_weights(count: int) -> np.ndarray:
    """Barycentric weights, any run of which covers a triangle more evenly than random ones would."""
    square = np.arange(count)[:, None] / _PLASTIC_NUMBER ** np.array([1, 2]) % 1
    a, b = np.where(square.sum(axis=1, keepdims=True) > 1, 1 - square, square).T
    return np.stack([a, b, 1 - a - b], axis=1)
