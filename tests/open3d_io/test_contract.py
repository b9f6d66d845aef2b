"""The patched functions: what they do for .pcac, and that they do nothing else."""

import io
import os
from operator import attrgetter

import numpy as np
import open3d
import pytest
from open3d_io.open3d_arrays import arrays, bits, legacy_cloud, tensor_cloud

import pcac_plugin as pcac

FUNCTIONS = attrgetter(
    "io.read_point_cloud",
    "io.write_point_cloud",
    "io.read_point_cloud_from_bytes",
    "io.write_point_cloud_to_bytes",
    "io.read_file_geometry_type",
    "t.io.read_point_cloud",
    "t.io.write_point_cloud",
    "io.read_triangle_mesh",
    "io.write_triangle_mesh",
    "t.io.read_triangle_mesh",
    "t.io.write_triangle_mesh",
)


@pytest.fixture(params=["legacy", "tensor"])
def api(request, o3d):
    """Each of the two I/O modules, with a cloud of its class."""
    return o3d.io if request.param == "legacy" else o3d.t.io, request.getfixturevalue(request.param)


def test_register_is_idempotent_and_unregister_restores_every_function():
    originals = FUNCTIONS(open3d)
    pcac.register()
    wrappers = FUNCTIONS(open3d)
    pcac.register()
    assert FUNCTIONS(open3d) == wrappers
    assert not set(wrappers) & set(originals)
    assert [wrapper.__doc__ for wrapper in wrappers] == [original.__doc__ for original in originals]
    pcac.unregister()
    pcac.unregister()
    assert FUNCTIONS(open3d) == originals


def test_another_library_can_wrap_the_wrapper(o3d, monkeypatch, tmp_path, legacy):
    ours, calls = o3d.io.write_point_cloud, []
    with monkeypatch.context() as patch:
        patch.setattr(o3d.io, "write_point_cloud", lambda *args: calls.append(args) or ours(*args))
        pcac.register()
        assert o3d.io.write_point_cloud(tmp_path / "a.ply", legacy)
    assert len(calls) == 1


@pytest.mark.parametrize("suffix", [".ply", ".pcd"])
def test_other_formats_are_untouched(api, tmp_path, suffix):
    module, cloud = api
    patched, plain = tmp_path / f"patched{suffix}", tmp_path / f"plain{suffix}"

    def use(path):
        assert module.write_point_cloud(filename=path, pointcloud=cloud, write_ascii=True)
        assert not module.write_point_cloud(tmp_path / "no folder" / path.name, cloud)
        assert module.read_point_cloud(tmp_path / f"missing{suffix}").is_empty()
        with pytest.raises(TypeError):
            module.write_point_cloud(path, cloud, q=16)
        return path.read_bytes(), bits(module.read_point_cloud(path)), open3d.io.read_file_geometry_type(str(path))

    pcac.register(q=64)
    through_wrappers = use(patched)
    pcac.unregister()
    assert through_wrappers == use(plain)


@pytest.mark.parametrize("spell", [str, os.fsencode, lambda path: path], ids=["str", "bytes", "Path"])
@pytest.mark.parametrize("name", ["a.pcac", "A.PcAc", ".pcac", "größe 1.ply.pcac"])
def test_file_names(api, tmp_path, spell, name):
    module, cloud = api
    assert module.write_point_cloud(spell(tmp_path / name), cloud) is True
    assert bits(module.read_point_cloud(spell(tmp_path / name))) == bits(cloud)
    assert open3d.io.read_file_geometry_type(spell(tmp_path / name)) == open3d.io.CONTAINS_POINTS


def test_keywords_have_open3ds_names(api, path):
    module, cloud = api
    module.write_point_cloud(pointcloud=cloud, filename=path, print_progress=True)
    assert bits(module.read_point_cloud(format="auto", filename=path, print_progress=True)) == bits(cloud)


def test_file_objects_are_refused(api):
    module, cloud = api
    with pytest.raises(TypeError):
        module.write_point_cloud(io.BytesIO(), cloud, format="pcac")
    with pytest.raises(TypeError):
        module.read_point_cloud(io.BytesIO(), format="pcac")


def test_missing_junk_and_cut_files_raise(api, path):
    module, cloud = api
    module.write_point_cloud(path, cloud)
    whole = path.read_bytes()
    for read in (module.read_point_cloud, open3d.io.read_file_geometry_type):
        for content in (b"", b"ply\nformat ascii 1.0\n", whole[: len(whole) // 2], whole[:-1]):
            path.write_bytes(content)
            with pytest.raises(pcac.PcacError, match=path.name):
                read(str(path))
        with pytest.raises(FileNotFoundError):
            read(str(path.with_name("missing.pcac")))


def test_a_failed_write_raises_and_leaves_nothing(api, path):
    module, cloud = api
    with pytest.raises(FileNotFoundError):
        module.write_point_cloud(path.parent / "no folder" / path.name, cloud)
    with pytest.raises(ValueError, match="q"):
        module.write_point_cloud(path, cloud, q=-1)
    assert list(path.parent.iterdir()) == []


def test_empty_clouds_round_trip(api, path):
    module, cloud = api
    assert module.write_point_cloud(path, type(cloud)())
    read = module.read_point_cloud(path, remove_nan_points=True)
    assert type(read) is type(cloud)
    assert read.is_empty()


@pytest.mark.parametrize("name", ["cloud.dat", "cloud.ply", "cloud"])
def test_format_pcac_works_on_any_name(api, tmp_path, name):
    module, cloud = api
    module.write_point_cloud(tmp_path / name, cloud, format="pcac")
    assert (tmp_path / name).read_bytes() == pcac.encode(pcac.from_open3d(cloud))
    assert bits(module.read_point_cloud(tmp_path / name, "pcac")) == bits(cloud)


def test_format_overrides_the_suffix_on_reading_but_not_on_writing(o3d, path, legacy):
    o3d.io.write_point_cloud(path, legacy, "ply")
    assert pcac.info(path).count == 300
    o3d.io.write_point_cloud(path.with_suffix(".ply"), legacy)
    path.with_suffix(".ply").replace(path)
    assert len(o3d.io.read_point_cloud(path, "ply").points) == 300
    with pytest.raises(pcac.PcacError):
        o3d.io.read_point_cloud(path.rename(path.with_suffix(".ply")), "pcac")


def test_bytes(o3d, legacy):
    data = o3d.io.write_point_cloud_to_bytes(legacy, "mem::pcac")
    assert bits(o3d.io.read_point_cloud_from_bytes(data, "mem::pcac")) == bits(legacy)
    assert bits(o3d.io.read_point_cloud_from_bytes(bytes=data)) == bits(legacy)
    assert len(o3d.io.write_point_cloud_to_bytes(legacy, format="mem::pcac", precision=0.1)) < len(data)
    with pytest.raises(pcac.PcacError):
        o3d.io.read_point_cloud_from_bytes(data[:-1])

    text = o3d.io.write_point_cloud_to_bytes(legacy, "mem::xyz")
    np.testing.assert_allclose(o3d.io.read_point_cloud_from_bytes(text, "mem::xyz").points, legacy.points, atol=1e-9)
    assert o3d.io.read_point_cloud_from_bytes(text).is_empty()
    with pytest.raises(pcac.PcacError):
        o3d.io.read_point_cloud_from_bytes(text, "mem::pcac")


def test_open3ds_flags_never_select_loss(api, path):
    module, cloud = api
    module.write_point_cloud(path, cloud, write_ascii=True, compressed=True)
    assert path.read_bytes() == pcac.encode(pcac.from_open3d(cloud))


def test_the_tensor_writer_takes_its_flags_by_position(o3d, path, tensor):
    o3d.t.io.write_point_cloud(path, tensor, True, True, False, True)
    assert bits(o3d.t.io.read_point_cloud(path)) == bits(tensor)


@pytest.mark.parametrize(
    ("nan", "infinite", "kept"),
    [(False, False, [0, 1, 2, 3]), (True, False, [0, 2]), (False, True, [0, 1]), (True, True, [0])],
)
def test_removal_flags_test_positions_and_drop_whole_rows(o3d, path, nan, infinite, kept):
    points = np.array([[0, 0, 0], [1, np.nan, 1], [2, 2, -np.inf], [np.nan, np.inf, 3]])
    normals = np.array([[np.nan, np.inf, 0], [1, 1, 1], [2, 2, 2], [3, 3, 3]])
    o3d.io.write_point_cloud(path, legacy_cloud(points=points, normals=normals))
    expected = bits(legacy_cloud(points=points[kept], normals=normals[kept]))
    assert bits(o3d.io.read_point_cloud(path, "auto", nan, infinite)) == expected
    assert bits(o3d.io.read_point_cloud_from_bytes(path.read_bytes(), "auto", nan, infinite)) == expected
    read = o3d.t.io.read_point_cloud(path, remove_nan_points=nan, remove_infinite_points=infinite)
    assert bits(read) == bits(tensor_cloud(positions=points[kept], normals=normals[kept]))


def test_the_wrong_class_is_a_type_error(o3d, path, legacy, tensor):
    for write, cloud in [(o3d.io.write_point_cloud, tensor), (o3d.t.io.write_point_cloud, legacy)]:
        with pytest.raises(TypeError, match="PointCloud"):
            write(path, cloud)
    with pytest.raises(TypeError, match="PointCloud"):
        o3d.io.write_point_cloud_to_bytes(tensor, "mem::pcac")
    with pytest.raises(TypeError, match="TriangleMesh"):
        pcac.write_point_cloud(path, o3d.geometry.TriangleMesh())


def test_an_attribute_of_the_wrong_length_raises(o3d, path):
    with pytest.raises(ValueError, match="colors"):
        o3d.io.write_point_cloud(path, legacy_cloud(points=np.zeros((3, 3)), colors=np.zeros((2, 3))))
    with pytest.raises(ValueError, match="label"):
        o3d.t.io.write_point_cloud(path, tensor_cloud(positions=np.zeros((3, 3)), label=np.zeros(4)))
    assert not path.exists()


def test_options_as_keywords_and_as_defaults(api, path):
    module, cloud = api

    def step_written(**options):
        module.write_point_cloud(path, cloud, **options)
        return pcac.info(path).q

    assert step_written(q=16) == 16
    pcac.register(q=32)
    assert step_written() == 32
    assert step_written(q=8) == 8
    assert step_written(psnr=45) < 16
    assert step_written(q=None) is None
    pcac.register()
    assert step_written() is None


def test_a_default_q_leaves_a_cloud_without_colours_exact(o3d, path, legacy):
    pcac.register(q=32)
    legacy.colors.clear()
    o3d.io.write_point_cloud(path, legacy)
    assert bits(o3d.io.read_point_cloud(path)) == bits(legacy)


def test_q_counts_255ths_of_open3ds_colour_range(o3d, path, legacy):
    o3d.io.write_point_cloud(path, legacy.paint_uniform_color([0.2, 0.5, 0.7]), q=8)
    before, after = arrays(legacy), arrays(o3d.io.read_point_cloud(path))
    assert np.abs(after["colors"] - before["colors"]).mean() < 8 / 255
    np.testing.assert_array_equal(after["points"], before["points"])


def test_bad_defaults_are_refused_at_once(o3d):
    with pytest.raises(TypeError, match="quality"):
        pcac.register(quality=3)
    with pytest.raises(ValueError, match="effort"):
        pcac.register(effort="utmost")
