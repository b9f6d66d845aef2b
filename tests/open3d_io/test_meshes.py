"""Triangle meshes of both classes, to and from .pcac."""

import numpy as np
import open3d
import pytest
from hypothesis import given, strategies as st

import pcac_plugin as pcac
from pcac_plugin.open3d_io.polygons import triangulate

MEMBERS = ("vertices", "vertex_colors", "vertex_normals", "triangles", "triangle_normals", "triangle_uvs")
L_SHAPE = np.array([[2, 0, 0], [2, 1, 0], [1, 1, 0], [1, 2, 0], [0, 2, 0], [0, 0, 0]], float)


def contents(mesh):
    if isinstance(mesh, open3d.geometry.TriangleMesh):
        arrays = {name: np.asarray(getattr(mesh, name)) for name in (*MEMBERS, "triangle_material_ids")}
    else:
        arrays = {
            (at, name): values.numpy() for at in ("vertex", "triangle") for name, values in getattr(mesh, at).items()
        }
    return {name: (values.dtype, values.shape, values.tobytes()) for name, values in arrays.items()}


@pytest.fixture
def sphere():
    mesh = open3d.geometry.TriangleMesh.create_sphere(resolution=6, create_uv_map=True).compute_vertex_normals()
    mesh.vertex_colors = open3d.utility.Vector3dVector(np.random.default_rng(0).random((len(mesh.vertices), 3)))
    mesh.triangle_material_ids = open3d.utility.IntVector(np.arange(len(mesh.triangles), dtype=np.int32) % 2)
    return mesh


@pytest.fixture(params=["legacy", "tensor"])
def api(request, o3d, sphere):
    """Each of the two I/O modules, with a mesh of its class."""
    if request.param == "legacy":
        return o3d.io, sphere
    mesh = o3d.t.geometry.TriangleMesh.from_legacy(sphere)
    mesh.vertex.weight = np.arange(len(sphere.vertices), dtype=np.uint16)
    mesh.triangle.colors = np.ones((len(sphere.triangles), 3), np.float32)
    mesh.vertex.colors = (mesh.vertex.colors.numpy() * 255).astype(np.uint8)
    return o3d.t.io, mesh


def with_faces(positions, **properties):
    return pcac.Cloud(positions, metadata={"elements": {"face": properties}})


def test_every_array_comes_back_and_can_be_written_over_itself(api, path):
    module, mesh = api
    assert module.write_triangle_mesh(path, mesh) is True
    assert contents(module.read_triangle_mesh(path)) == contents(mesh)
    assert open3d.io.read_file_geometry_type(str(path)) == open3d.io.CONTAINS_POINTS | open3d.io.CONTAINS_TRIANGLES
    assert module.write_triangle_mesh(filename=path, mesh=module.read_triangle_mesh(filename=path), compressed=True)


def test_an_empty_mesh_and_a_cloud_without_faces(api, path):
    module, mesh = api
    module.write_triangle_mesh(path, type(mesh)())
    assert module.read_triangle_mesh(path).is_empty()
    pcac.write(path, L_SHAPE)
    assert len(open3d.io.read_triangle_mesh(path).vertices) == 6


def test_a_ply_mesh_opens_as_open3d_opens_it_and_goes_back(api, sphere, path):
    module, ply = api[0], path.with_suffix(".ply")
    open3d.io.write_triangle_mesh(ply, sphere, write_triangle_uvs=False)
    pcac.convert(ply, path)
    expected = open3d.io.read_triangle_mesh(ply)
    read = module.read_triangle_mesh(path)
    for name in MEMBERS:
        np.testing.assert_allclose(
            getattr(getattr(read, "to_legacy", lambda: read)(), name), getattr(expected, name), 1e-6
        )
    module.write_triangle_mesh(path, api[1])
    pcac.convert(path, ply)
    np.testing.assert_array_equal(open3d.io.read_triangle_mesh(ply).triangles, sphere.triangles)


def test_options_and_defaults_apply_and_triangles_follow_their_vertices(o3d, sphere, path):
    pcac.register(keep_order=False)
    o3d.io.write_triangle_mesh(path, sphere, q=8)
    read = o3d.io.read_triangle_mesh(path)
    assert (pcac.info(path).q, pcac.info(path).keep_order) == (8, False)
    np.testing.assert_array_equal(*(np.asarray(mesh.vertices)[np.asarray(mesh.triangles)] for mesh in (read, sphere)))


def test_open3ds_flags_leave_out_what_they_name(o3d, sphere, path):
    o3d.io.write_triangle_mesh(path, sphere, False, False, False, write_triangle_uvs=False)
    read = o3d.io.read_triangle_mesh(path)
    assert (read.has_vertex_normals(), read.has_vertex_colors(), read.has_triangle_uvs()) == (False, True, False)


def test_textures_are_refused_by_name(api, path):
    module, mesh = api
    pixels = np.zeros((2, 2, 3), np.uint8)
    if module is open3d.io:
        mesh.textures = [open3d.geometry.Image(pixels)]
    else:
        mesh.material.set_default_properties()
        mesh.material.texture_maps["albedo"] = open3d.t.geometry.Image(pixels)
    with pytest.raises(pcac.DataLossError, match=f"{path.name}.*'textures'"):
        module.write_triangle_mesh(path, mesh)
    assert not path.exists()
    module.write_triangle_mesh(path, mesh, drop="textures")


def test_a_material_comes_back(o3d, path):
    mesh = o3d.t.geometry.TriangleMesh.create_box()
    mesh.material.set_default_properties()
    mesh.material.vector_properties["base_color"] = np.array([0.1, 0.2, 0.3, 1], np.float32)
    o3d.t.io.write_triangle_mesh(path, mesh)
    material = o3d.t.io.read_triangle_mesh(path).material
    assert dict(material.scalar_properties) == dict(mesh.material.scalar_properties)
    np.testing.assert_array_equal(material.vector_properties["base_color"], np.float32([0.1, 0.2, 0.3, 1]))


def test_polygons_become_triangles_with_their_values_and_are_guarded(o3d, path):
    lists = {"counts": np.array([3, 6, 2]), "values": np.array([0, 1, 5, 0, 1, 2, 3, 4, 5, 0, 1], np.uint8)}
    pcac.write(path, with_faces(L_SHAPE, vertex_index=lists, quality=np.array([7, 8, 9])))
    assert o3d.t.io.read_triangle_mesh(path).triangle.quality.numpy().tolist() == [7, 8, 8, 8, 8]
    mesh = o3d.io.read_triangle_mesh(path)
    assert mesh.get_surface_area() == 1 + 3
    with pytest.raises(pcac.DataLossError, match="lose 'polygons', 'quality'"):
        o3d.io.write_triangle_mesh(path, mesh)
    o3d.io.write_triangle_mesh(path, mesh, drop=["polygons", "quality"])


@given(st.lists(st.floats(0.1, 1), min_size=4, max_size=12), st.permutations([0, 1, 2]))
def test_the_triangles_of_any_star_cover_it_once(radii, axes):
    turn = 2 * np.pi / len(radii)
    angles = turn * np.arange(len(radii))
    corners = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), 0 * angles])[:, axes]
    _, places = triangulate(np.array([len(radii)]), np.arange(len(radii)), corners)
    a, b, c = corners[places.T]
    assert np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() == pytest.approx(
        np.sin(turn) * np.dot(radii, np.roll(radii, 1))
    )


def test_bad_indices_raise_both_ways(o3d, sphere, path):
    pcac.write(path, with_faces(L_SHAPE, vertex_indices=np.array([[0, 1, 6]])))
    with pytest.raises(pcac.CorruptError, match=path.name):
        o3d.io.read_triangle_mesh(path)
    sphere.triangles[0] = [0, 1, -1]
    with pytest.raises(ValueError, match="indices"):
        o3d.io.write_triangle_mesh(path, sphere)


def test_the_wrong_class_is_a_type_error(o3d, path, sphere, legacy):
    for write, geometry in [(o3d.t.io.write_triangle_mesh, sphere), (pcac.write_triangle_mesh, legacy)]:
        with pytest.raises(TypeError, match=r"(?i)triangle ?mesh"):
            write(path, geometry)
