"""One PointCloud2 message to a cloud and back."""

import array
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, strategies as st
from rosbags.typesys import Stores, get_typestore

import pcac_plugin as pcac

STORE, KIND = get_typestore(Stores.ROS2_HUMBLE), "sensor_msgs/msg/PointCloud2"
SIZES = dict(enumerate([1, 1, 2, 2, 4, 4, 4, 8, 8, 8], 1))
XYZ = [("x", 0, 7, 1), ("y", 4, 7, 1), ("z", 8, 7, 1)]


def message(fields, step, data, width, height=1, row_step=None, big=False):
    header = STORE.types["std_msgs/msg/Header"](STORE.types["builtin_interfaces/msg/Time"](17, 5), "lidar")
    fields = [STORE.types["sensor_msgs/msg/PointField"](*field) for field in fields]
    row_step = width * step if row_step is None else row_step
    return STORE.types[KIND](header, height, width, fields, big, step, row_step, np.frombuffer(data, np.uint8), True)


def wire(message):
    return bytes(STORE.serialize_cdr(message, KIND))


@st.composite
def messages(draw):
    """Random bytes under any layout: gaps, packed colour, arrays, repeated names, padded rows."""
    names = [
        "x",
        "y",
        "z",
        *draw(st.lists(st.sampled_from(["rgb", "rgba", "t", "_", "padding", "a b", "red"]), max_size=4)),
    ]
    fields, step, position_type = [], 0, draw(st.sampled_from([3, 7, 8]))
    for name in draw(st.permutations(names)):
        datatype = position_type if name in "xyz" else draw(st.sampled_from([7, 6, *SIZES, 99]))
        count = 1 if name in "xyz" else draw(st.sampled_from([1, 1, 0, 3]))
        fields.append((name, step, datatype, count))
        step += SIZES.get(datatype, 2) * max(count, 1) + draw(st.sampled_from([0, 0, 1, 4]))
    width, height, spare = draw(st.integers(0, 5)), draw(st.integers(0, 3)), draw(st.sampled_from([0, 0, 3]))
    data = np.random.default_rng(draw(st.integers(0, 9))).bytes(height * (width * step + spare))
    return message(
        fields, step, data, width, height, draw(st.sampled_from([width * step + spare, 0])), draw(st.booleans())
    )


@given(messages())
def test_any_message_comes_back_byte_for_byte_through_a_file(original):
    cloud = pcac.decode(pcac.encode(pcac.from_pointcloud2(original), effort="instant"))
    assert wire(pcac.to_pointcloud2(cloud)) == wire(original)


@pytest.fixture
def pcl():
    """An organised PointXYZRGB cloud of 3 x 2, with the 1.0 that PCL puts after z."""
    records = np.zeros((6, 8), np.float32)
    records[:, :3], records[:, 3] = np.arange(18).reshape(6, 3), 1
    records.view(np.uint32)[:, 4] = 0xFF102030
    return message([*XYZ, ("rgb", 16, 7, 1)], 32, records.tobytes(), 3, 2)


def test_fields_become_what_other_formats_call_them(pcl):
    cloud = pcac.from_pointcloud2(pcl)
    assert cloud.positions[1].tolist() == [3, 4, 5] and cloud.metadata["grid"] == [3, 2]
    assert list(cloud.attributes) == ["colors"] and cloud.attributes["colors"][0].tolist() == [0x10, 0x20, 0x30]
    assert (cloud.metadata["ros"]["stamp"], cloud.metadata["ros"]["frame_id"]) == (17_000_000_005, "lidar")


def test_an_edited_cloud_keeps_what_still_fits_of_its_layout(pcl):
    cloud = pcac.from_pointcloud2(pcl).take([0, 5])
    cloud.attributes = {"colors": cloud.attributes["colors"] / 255, "label": np.array([7, 9])}
    cloud.positions[1, 0] = np.nan
    edited = pcac.to_pointcloud2(cloud)
    fields = [(field.name, field.offset, field.datatype, field.count) for field in edited.fields]
    assert fields == [*XYZ, ("rgb", 16, 7, 1), ("label", 32, 5, 1)]
    assert (edited.width, edited.height, edited.row_step, edited.is_dense) == (2, 1, 72, False)
    assert edited.data[:32].tobytes() == pcl.data[:32].tobytes()


def test_a_cloud_from_elsewhere_gets_the_usual_fields():
    rng = np.random.default_rng(0)
    attributes = {
        "colors": rng.integers(0, 256, (4, 3), np.uint8),
        "normals": rng.random((4, 3)),
        "f": rng.random((4, 5)),
    }
    cloud = pcac.Cloud(np.arange(12.0).reshape(4, 3), attributes | {"covariances": rng.random((4, 3, 3))})
    made = pcac.to_pointcloud2(cloud, frame_id="map", stamp=3)
    assert [(field.name, field.datatype) for field in made.fields[2:5]] == [("z", 7), ("rgb", 7), ("normal_x", 8)]
    np.testing.assert_equal(pcac.from_pointcloud2(made).attributes, cloud.attributes)
    assert (made.header.frame_id, made.header.stamp.nanosec) == ("map", 3)


@pytest.mark.parametrize(("stamp", "data_type"), [(("sec", "nanosec"), array.array), (("secs", "nsecs"), bytes)])
def test_the_messages_of_rclpy_and_of_rospy(pcl, stamp, data_type):
    def empty():
        return SimpleNamespace(header=SimpleNamespace(stamp=SimpleNamespace(**dict.fromkeys(stamp))))

    made = pcac.to_pointcloud2(
        pcac.from_pointcloud2(pcl), SimpleNamespace(PointCloud2=empty, PointField=SimpleNamespace)
    )
    assert type(made.data) is data_type and vars(made.header.stamp) == dict(zip(stamp, (17, 5), strict=True))
    assert wire(pcac.to_pointcloud2(pcac.from_pointcloud2(made))) == wire(pcl)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (message(XYZ, 12, bytes(23), 2), "too few"),
        (message(XYZ, 0, b"", 2**31), "too few"),
        (message(XYZ, 10, bytes(20), 2), "'z' ends past"),
        (message(XYZ[:2], 8, bytes(8), 1), "no x, y and z"),
    ],
)
def test_a_bad_message_is_named(bad, cause):
    with pytest.raises(pcac.PcacError, match=cause):
        pcac.from_pointcloud2(bad)


def test_a_message_with_no_fields():
    assert wire(pcac.to_pointcloud2(pcac.from_pointcloud2(message([], 0, b"", 0, 0)))) == wire(
        message([], 0, b"", 0, 0)
    )
