"""LAS headers that are wrong or unusual when read, and that must be true when written."""

import io
import struct

import laspy
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pcac_plugin import formats
from pcac_plugin.model.cloud import Cloud, concatenate, rows
from pcac_plugin.model.errors import CorruptError, DataLossError

COUNT_PLACES = {"1.2": (107, "<I"), "1.4": (247, "<Q")}


def new_las(version="1.2", point_format=1, count=10, extras=()):
    las = laspy.LasData(laspy.LasHeader(version=version, point_format=point_format))
    las.add_extra_dims(list(extras))
    las.X = las.Y = las.Z = np.arange(1, count + 1)
    return las


def bytes_of(las, suffix=".las"):
    las.write(file := io.BytesIO(), do_compress=suffix == ".laz", laz_backend=laspy.LazBackend.Lazrs)
    return bytearray(file.getvalue())


def read(path):
    return laspy.read(path, laz_backend=laspy.LazBackend.Lazrs)


def with_count(data, version, count):
    at, code = COUNT_PLACES[version]
    struct.pack_into(code, data, at, count)
    return data


@pytest.mark.parametrize(("version", "point_format"), [("1.2", 1), ("1.4", 6)])
@pytest.mark.parametrize("stated", [0, 1, 5, 9])
def test_a_low_count_loses_no_point(version, point_format, stated, save):
    las = new_las(version, point_format)
    path = save(with_count(bytes_of(las), version, stated), ".las")
    assert_array_equal(formats.read(path).positions, las.xyz)
    assert formats.count_points(path) == 10


@pytest.mark.parametrize(("version", "point_format"), [("1.2", 1), ("1.4", 6)])
@pytest.mark.parametrize(("count", "stated"), [(10, 0), (10, 9), (3000, 2900), (50001, 50000)])
def test_a_low_count_is_refused_in_laz(version, point_format, count, stated, save):
    data = bytes_of(new_las(version, point_format, count), ".laz")
    assert len(formats.read(save(data, ".laz"))) == count
    with pytest.raises(CorruptError, match="more compressed points"):
        formats.read(save(with_count(data, version, stated), ".laz"))


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize("count", [2, 10, 20])
def test_narrow_rows_are_refused(suffix, count, save):
    data = bytes_of(new_las(count=count), suffix)
    struct.pack_into("<BH", data, 104, data[104] - 1, 20)
    with pytest.raises(CorruptError, match="points of 20 bytes"):
        formats.read(save(data, suffix))


def test_only_padding_may_follow_the_points(save):
    data = bytes_of(new_las())
    for padding in (bytes(280), bytes(511), b"\r\n"):
        assert len(formats.read(save(data + padding, ".las"))) == 10
    with pytest.raises(CorruptError, match="56 bytes follow"):
        formats.read(save(data + b"\x7f" * 56, ".las"))


@pytest.mark.parametrize("point_format", [1, 6])
@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_no_points(point_format, suffix, save, through):
    cloud = formats.read(save(bytes_of(new_las("1.4", point_format, 0), suffix), suffix))
    assert len(cloud) == len(through(cloud, suffix)) == 0


@pytest.mark.parametrize("chunk_size", [0, 7, 50000, 2**32 - 1])
def test_laz_without_chunks(chunk_size, save):
    las = new_las()
    data = bytes_of(las, ".laz")
    record_at = data.index(b"laszip encoded") + 52
    struct.pack_into("<H", data, record_at, 1)
    struct.pack_into("<I", data, record_at + 12, chunk_size)
    [points_at] = struct.unpack_from("<I", data, 96)
    [table_at] = struct.unpack_from("<q", data, points_at)
    data = data[:points_at] + data[points_at + 8 : table_at]
    assert_array_equal(formats.read(save(data, ".laz")).positions, las.xyz)
    for stated in (0, 5):
        with pytest.raises(CorruptError):
            formats.read(save(with_count(data, "1.2", stated), ".laz"))


@pytest.mark.parametrize("minor", [3, 4])
def test_a_header_shorter_than_its_version(minor, save):
    data = bytes_of(las := new_las())
    data[25] = minor
    assert_array_equal(read(save(formats.read(save(data, ".las")), ".las")).xyz, las.xyz)


@pytest.mark.parametrize(
    ("user", "number", "length", "flag"),
    [(b"LASF_Spec", 65535, 24, 2), (b"LAS_Spec", 65535, 24, 2), (b"vendor", 7, 24, 0), (b"LASF_Spec", 65535, 0, 2)],
)
@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_the_waveform_pointer_follows_its_record(user, number, length, flag, suffix, save):
    data, samples = bytes_of(new_las("1.3", 4)), bytes(range(1, 25))
    data[6] |= flag
    struct.pack_into("<Q", data, 227, len(data))
    cloud = formats.read(save(data + struct.pack("<H16sHQ32s", 0, user, number, length, b"") + samples, ".las"))
    back = save(formats.read(save(cloud.take(slice(4)), suffix)), ".las").read_bytes()
    assert (back[25], back[struct.unpack_from("<Q", back, 227)[0] + 60 :]) == (3, samples)
    with pytest.raises(DataLossError, match="waveforms"):
        save(cloud, ".ply", ["rounding"])
    assert samples not in save(cloud, ".las", ["waveforms"]).read_bytes()


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8", "u8", "3f8"])
@pytest.mark.parametrize("batch_points", [None, 64])
def test_wide_extra_bytes_are_scaled_and_come_back(dtype, batch_points, rng, save):
    width = 3 if dtype == "3f8" else 1
    las = new_las("1.4", 6, 200, [laspy.ExtraBytesParams("depth", dtype, scales=[0.1] * width, offsets=[7.3] * width)])
    stored = las.points.array["depth"]
    stored[...] = np.frombuffer(rng.bytes(stored.nbytes), stored.dtype).reshape(stored.shape)
    path = save(bytes_of(las), ".las")
    batches = list(formats.read_batches(path, batch_points))
    with np.errstate(all="ignore"):
        assert_array_equal(concatenate(batches).attributes["depth"], stored.astype(np.float64) * 0.1 + 7.3)
    formats.write_batches(file := io.BytesIO(), ".las", batches, 200)
    assert read(save(file.getvalue(), ".las")).points.array.tobytes() == las.points.array.tobytes()
    assert batch_points or file.getvalue() == path.read_bytes()


def test_wide_extra_bytes_as_release_1_0_0_kept_them(save):
    las = new_las("1.4", 6, 3, [laspy.ExtraBytesParams("depth", "f4", scales=[0.5], offsets=[10.0])])
    las.points.array["depth"] = [1, 2, 3]
    cloud = formats.read(path := save(bytes_of(las), ".las"))
    assert (cloud.attributes["depth"].tolist(), "depth_remainder" in cloud.attributes) == ([10.5, 11, 11.5], False)
    [record] = cloud.metadata["las"]["vlrs"]
    record["data"], cloud.attributes["depth"] = record.pop("scaled_data"), np.float32([1, 2, 3])
    del cloud.metadata["las"]["summary_checksum"]
    assert save(cloud, ".las").read_bytes() == path.read_bytes()


@pytest.mark.parametrize("edit", ["crop", "change", "change after batches"])
def test_an_edit_leaves_no_figure_stale(edit, save):
    las = new_las("1.5", 6, 100, [laspy.ExtraBytesParams("height", "i2", scales=[0.5], offsets=[0.0], no_data=[-99])])
    las.gps_time, las.height = np.arange(100.0), np.r_[np.arange(99), -49.5]
    las.return_number = np.arange(100) % 2 + 1
    data = bytes_of(las)
    struct.pack_into("<q16xq", data, data.index(b"height") + 60, 0, 196)
    cloud = formats.read(path := save(data, ".las"))
    if edit == "crop":
        cloud = cloud.take(slice(30, 61))
    else:
        cloud.positions[:] = cloud.positions.clip(0.31, 0.61)
        cloud.attributes["gps_time"] = cloud.attributes["gps_time"].clip(30, 60)
        cloud.attributes["height"][:99] = cloud.attributes["height"][:99].clip(30, 60)
        cloud.attributes["return_number"][:9] = 3
        cloud.metadata = cloud.metadata if edit == "change" else next(formats.read_batches(path, 9)).metadata
    found = read(save(cloud, ".laz"))
    header, [extra] = found.header, found.header.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs
    assert_array_equal([header.mins, header.maxs], [found.xyz.min(axis=0), found.xyz.max(axis=0)])
    assert (header.min_gps_time, header.max_gps_time, extra.min[0], extra.max[0]) == (30, 60, 30, 60)
    assert_array_equal(header.number_of_points_by_return, np.bincount(found.return_number, minlength=16)[1:])


def test_loose_figures_stay_only_with_their_points(save):
    data = bytes_of(new_las())
    struct.pack_into("<6d", data, 179, *[100, 0] * 3)
    cloud = formats.read(save(data, ".las"))
    assert save(cloud, ".las").read_bytes() == data
    cloud.positions[-1] = 0.09
    assert read(save(cloud, ".las")).header.maxs.tolist() == [0.09] * 3


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".csv"])
@pytest.mark.parametrize(("is_standard", "start"), [(True, 3e8), (True, -5e7), (False, 4e5)])
def test_the_gps_time_type_survives(suffix, is_standard, start, save, through):
    las = new_las()
    las.gps_time, las.header.global_encoding.gps_time_type = start + np.arange(10), is_standard
    found = read(save(through(formats.read(save(bytes_of(las), ".las")), suffix), ".las"))
    assert found.header.global_encoding.gps_time_type == is_standard
    assert_array_equal(found.gps_time, las.gps_time)


@pytest.mark.parametrize("suffix", [".ply", ".pcd"])
def test_a_time_type_that_the_values_do_not_show(suffix, save, through):
    las = new_las("1.5", 6)
    las.gps_time, las.header.global_encoding.gps_time_offset, las.header.gps_time_offset = np.arange(10), True, 1400
    other = through(formats.read(save(bytes_of(las), ".las")), suffix)
    assert (other.metadata["gps_time_type"], other.metadata["gps_time_offset"]) == ("standard", 1400)
    header = read(save(other, ".las")).header
    assert (header.global_encoding.value & 0x41, header.gps_time_offset, header.max_gps_time) == (0x41, 1400, 9)


def test_other_programs_names_find_their_fields(save):
    values = {
        "scalar_Intensity": ("intensity", [900, 40]),
        "scalar_Classification": ("classification", [2, 64]),
        "scalar_Return_Number": ("return_number", [1, 2]),
        "scalar_GpsTime": ("gps_time", [0.5, 1.5]),
        "scalar_Withheld_Flag": ("withheld", [0, 1]),
        "scalar_ScanAngleRank": ("scalar_ScanAngleRank", [-3, 3]),  # class 64 rules the older formats out
        "ScanChannel": ("scanner_channel", [1, 1]),
        "scalar_Roughness": ("scalar_Roughness", [0.25, 0.5]),
    }
    las = read(save(Cloud(np.eye(3)[:2], {name: np.float32(one) for name, (_, one) in values.items()}), ".las"))
    assert all(list(las[field]) == expected for field, expected in values.values())


def test_later_batches_have_their_say(save):
    cloud = Cloud(
        [[1, 2, 3], [4, 5, 6], [1.00001, 9e4, 3.125]], {"intensity": [1, 2, 0.5], "classification": [1, 2, 3]}
    )
    formats.write_batches(file := io.BytesIO(), ".las", [rows(cloud, slice(at, at + 1)) for at in range(3)], 3)
    assert file.getvalue() == save(cloud, ".las").read_bytes()
    np.testing.assert_allclose(read(save(file.getvalue(), ".las")).xyz, cloud.positions, 1e-15)


@pytest.mark.parametrize(("top", "factor"), [(255, 1), (255, 256), (255, 257), (1023, 1), (4095, 1)])
def test_colors_of_any_depth_come_back_as_they_were(top, factor, rng, save):
    las = new_las("1.2", 2, 300)
    las.red, las.green, las.blue = rng.integers(0, top + 1, (3, 300)) * factor
    cloud = formats.read(path := save(bytes_of(las), ".las"))
    assert cloud.full_color() == (top if factor == 1 else 65535)
    for stated in (None, cloud.full_color(), 255 if top * factor == 255 else 65535):  # the last as 1.0.0 had it
        cloud.color_range = stated
        assert save(cloud, ".las").read_bytes() == path.read_bytes()
