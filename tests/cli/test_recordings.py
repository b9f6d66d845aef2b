"""ROS 1 bags, ROS 2 bags and MCAP files, on the command line."""

import os
from pathlib import Path

import numpy as np
import pytest
from mcap.reader import make_reader
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

import pcac_plugin as pcac
from pcac_plugin.formats.ros.messages import MESSAGE_TYPE, build_message

STRING = "std_msgs/msg/String"
RECORDINGS = {"a.bag": "back/a.bag", "a-sqlite3": "back", "a-mcap": "back"}  # and what each comes back as


def record(name, topics=("/points",)):
    """Three sweeps on each topic, and some chatter."""
    is_ros1 = name.endswith(".bag")
    store, rng = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE), np.random.default_rng(0)
    serialise = store.serialize_ros1 if is_ros1 else store.serialize_cdr
    plugin = rosbag2.StoragePlugin.MCAP if "mcap" in name else rosbag2.StoragePlugin.SQLITE3
    with rosbag1.Writer(name) if is_ros1 else rosbag2.Writer(name, version=8, storage_plugin=plugin) as bag:
        bag.write(
            bag.add_connection("/chatter", STRING, typestore=store), 1, serialise(store.types[STRING]("hi"), STRING)
        )
        for topic in topics:
            connection = bag.add_connection(topic, MESSAGE_TYPE, typestore=store)
            for number in range(3):
                cloud = pcac.Cloud(
                    rng.random((40 + number, 3), np.float32), {"ring": np.arange(40 + number, dtype="u2")}
                )
                facts = {"stamp": (number + 1) * 10**8, "frame_id": topic, "seq": 7 + number}
                made = build_message(cloud, facts, "ros1" if is_ros1 else "cdr")
                bag.write(connection, 10**9 + number, serialise(made, MESSAGE_TYPE))


def clouds_in(path):
    """The topic, time and bytes of each PointCloud2 message, by the libraries alone."""
    if str(path).endswith(".mcap"):
        with open(path, "rb") as file:
            found = make_reader(file, validate_crcs=True).iter_messages()
            return [
                (channel.topic, each.log_time, each.data) for schema, channel, each in found if "Cloud2" in schema.name
            ]
    with AnyReader([Path(path)], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as bag:
        return [(each.topic, time, bytes(data)) for each, time, data in bag.messages() if each.msgtype == MESSAGE_TYPE]


@pytest.mark.parametrize(("name", "restored"), RECORDINGS.items())
def test_a_recordings_clouds_come_back_byte_for_byte(run, name, restored):
    record(name)
    result = run(f"encode {name} --effort instant")
    assert "3 frames, 123 points" in result.stdout and "left the other topics: /chatter" in result.stderr
    packed = Path(name).with_suffix(".pcac")
    assert pcac.open_frames(packed).times.tolist() == [10**8, 2 * 10**8, 3 * 10**8]
    run(f"decode {packed} back/")
    assert clouds_in(restored) == clouds_in(name)
    assert "left the other topics: /chatter" in run(f"compare {name} {packed} --check").stderr
    assert "3 frames, 123 points, exact" in run(f"compare {restored} {packed} --check").stdout


def test_a_ros2_bag_is_a_folder_that_replaces_no_other(run):
    record("a-mcap")
    description = Path("a-mcap/metadata.yaml").read_bytes()
    run("encode a-mcap --effort instant")
    assert "describes another bag" in run("decode a-mcap.pcac", code=1).stderr
    assert Path("a-mcap/metadata.yaml").read_bytes() == description
    run("decode a-mcap.pcac back")
    assert sorted(os.listdir("back")) == ["back_0.mcap", "metadata.yaml"]
    assert "1 skipped" in run("decode a-mcap.pcac back").stdout
    record("b.bag")
    run("encode b.bag --effort instant")
    run("decode b.pcac new --to rosbag2")
    with rosbag2.Reader(Path("new")) as bag:
        assert (bag.message_count, bag.start_time, bag.end_time) == (3, 10**9, 10**9 + 3)


@pytest.mark.parametrize("name", RECORDINGS)
def test_python_and_open3d_read_one_message(run, name):
    record(name, ["/front", "/rear"])
    cloud = pcac.read(name, frame=-1, topic="rear", attributes=[], max_points=99)
    assert (len(cloud), cloud.attributes, cloud.metadata["ros"]["frame_id"]) == (42, {}, "/rear")
    assert len(pcac.read_point_cloud(name, frame=1, topic="/front").points) == 41
    with pytest.raises(pcac.FrameChoiceError, match="choose one with frame="):
        pcac.read(name)


@pytest.mark.parametrize("suffix", [".bag", ".mcap", ".db3"])
def test_any_frames_become_a_recording(run, cloud, suffix):
    with pcac.open_frames("a.pcac", "w", effort="instant") as frames:
        for day in ("2020-01-01", "2020-01-02"):
            frames.append(cloud, time=np.datetime64(day))
    run(f"decode a.pcac b{suffix} --topic /cloud")
    assert [entry[:2] for entry in clouds_in(f"b{suffix}")] == [
        ("/cloud", 1577836800 * 10**9),
        ("/cloud", 1577923200 * 10**9),
    ]
    assert "2 frames, 5,000 points, identical" in run(f"compare a.pcac b{suffix}").stdout
    with AnyReader([Path(f"b{suffix}")]) as bag:  # its message definitions are enough to read it by
        connection, _, data = next(bag.messages())
        assert bag.deserialize(data, connection.msgtype).width == 2500


def test_one_of_several_topics_must_be_chosen(run):
    record("a.bag", ["/front", "/rear"])
    assert "pass --topic with one of /front, /rear" in run("encode a.bag", code=1).stderr
    assert "no PointCloud2 topic '/chatter'" in run("encode a.bag --topic /chatter", code=1).stderr
    assert "/chatter, /front" in run("encode a.bag --topic rear --frame 1: --quiet").stderr
    assert [frame.metadata["ros"]["frame_id"] for frame in pcac.open_frames("a.pcac")] == ["/rear"] * 2
    assert "/rear     sensor_msgs/msg/PointCloud2         3" in run("info a.bag").stdout


def test_a_folder_of_recordings_is_a_batch_that_can_be_run_again(run, monkeypatch):
    os.mkdir("in")
    for name in RECORDINGS:
        record(f"in/{name}")
    assert "3 files written" in run("encode in out --effort instant").stdout
    monkeypatch.setenv("PCAC_RECEIPTS_DIR", "elsewhere")
    assert "3 skipped" in run("encode in out --effort instant").stdout
    assert "3 frames, not 2" in run("encode in out --effort instant --frame :2", code=1, errors=3).stderr
    assert "3 exact" in run("compare in out --check").stdout


def test_a_split_recording_is_packed_as_one(run):
    record("a_9.bag")
    record("a_10.bag")
    result = run("encode a_10.bag a_9.bag a.pcac --frames --frame 2: --effort instant")
    assert "left the other topics: /chatter" in result.stderr
    assert pcac.open_frames("a.pcac").counts.tolist() == [42, 40, 41, 42]


def test_one_message_or_all_go_to_other_formats(run):
    record("a.bag")
    assert "choose one with --frame" in run("convert a.bag a.ply", code=1).stderr
    run("convert a.bag a.ply --frame -1")
    run("encode - a.pcac --effort instant", input=Path("a.bag").read_bytes())
    run("decode a.pcac sweeps --to pcd")
    assert pcac.compare("a.ply", "sweeps/000002.pcd").identical


@pytest.mark.parametrize("name", ["a.bag", "a-mcap/a-mcap.mcap", "a-sqlite3/a-sqlite3.db3"])
def test_a_cut_recording_is_one_line_and_no_output(run, name):
    record(name.partition("/")[0])
    Path(name).write_bytes(Path(name).read_bytes()[:-2000])
    assert f"{name}: the recording is damaged or cut short" in run(f"encode {name} out.pcac", code=1).stderr
    assert not os.path.exists("out.pcac")


def test_what_a_message_cannot_hold_needs_drop(run, cloud):
    pcac.write("a.pcac", pcac.Cloud(cloud.positions, metadata={"site": "north"}), effort="instant")
    assert "--drop 'site'" in run("decode a.pcac a.mcap", code=1).stderr
    assert "1 frame" in run("decode a.pcac a.mcap --drop site").stdout


@pytest.mark.parametrize("name", ["luminar.bag", "ouster_os1.mcap"])
def test_real_recordings(run, shared_data, name):
    original = shared_data / "frames/ros" / name
    run(f"encode {original} a.pcac --effort instant")
    run("decode a.pcac")
    assert clouds_in(f"a{original.suffix}") == clouds_in(original)
