"""Each script of examples/, run as a user would run it."""

import os
import subprocess
import sys
from pathlib import Path

import laspy
import numpy as np
import pytest
from painted import painted_surface

import pcac_plugin as pcac

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, request):
    """Run the script that the test is named after, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    script = EXAMPLES / f"{request.node.name.removeprefix('test_')}.py"

    def run(*arguments, status=0):
        done = subprocess.run([sys.executable, script, *arguments], capture_output=True, text=True, timeout=600)
        assert done.returncode == status, done.stderr
        return done

    return run


def test_every_example_has_a_test():
    assert {f"test_{script.stem}" for script in EXAMPLES.glob("*.py")} <= globals().keys()


def test_convert_folder(run):
    Path("scans/day 2").mkdir(parents=True)
    cloud = painted_surface()
    pcac.write("scans/a.ply", cloud)
    pcac.write("scans/day 2/b.PCD", cloud)
    Path("scans/broken.ply").write_text("ply\n")
    done = run("scans", "packed", status=1)
    assert "broken.ply" in done.stderr
    for name in ("packed/a.pcac", "packed/day 2/b.pcac"):
        np.testing.assert_array_equal(pcac.read(name).attributes["colors"], cloud.attributes["colors"])
    Path("scans/broken.ply").unlink()
    assert run("scans", "packed").stdout == ""


def test_open3d_pipeline(run):
    target = painted_surface()
    pcac.write("target.pcac", target)
    pcac.write("source.pcac", pcac.Cloud(target.positions + np.array([1.2, -0.9, 0.8]), target.attributes))
    assert "fitness 1.000" in run("source.pcac", "target.pcac", "aligned.pcac", "1").stdout
    aligned = pcac.read("aligned.pcac")
    np.testing.assert_allclose(aligned.positions, target.positions, atol=0.05)
    np.testing.assert_array_equal(aligned.attributes["colors"], target.attributes["colors"] / 255)


def test_laz_round_trip(run):
    surface, tile = painted_surface(), laspy.create(point_format=3)
    tile.x, tile.y, tile.z = surface.positions.T
    tile.red, tile.green, tile.blue = surface.attributes["colors"].T
    tile.gps_time = np.arange(len(surface)) * 1e-5
    tile.write("tile.laz", laz_backend=laspy.LazBackend.Lazrs)
    assert "every record is the same" in run("tile.laz", "tile.pcac", "restored.laz").stdout
    assert pcac.info("tile.pcac").count == len(surface)


def test_choose_q(run):
    pcac.write("scan.ply", painted_surface(side=160))  # enough points for the PSNR to fall smoothly with q
    _, _, *table, choice = run("scan.ply").stdout.replace(",", "").splitlines()
    steps, sizes, decibels = np.loadtxt(table).T
    assert (np.diff(sizes) < 0).all()
    assert (np.diff(decibels) < 0).all()
    assert steps[decibels > 38].max() <= float(choice.split()[-1]) <= steps[decibels < 38].min()


FAKE_ROS = {
    "sensor_msgs/msg.py": "PointCloud2 = None",
    "rclpy/qos.py": "qos_profile_sensor_data = None",
    "rclpy/__init__.py": """
import numpy as np, pcac_plugin as pcac
class create_node:
    def __init__(self, name): pass
    def create_subscription(self, kind, topic, callback, qos): self.callback = callback
def init(): pass
def spin(node):
    for stamp in (5, 6):
        node.callback(pcac.to_pointcloud2(np.eye(3), stamp=stamp))
    raise KeyboardInterrupt""",
}


def test_ros_logger(run, monkeypatch):
    for name, code in FAKE_ROS.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(code)
    monkeypatch.setenv("PYTHONPATH", ".", prepend=os.pathsep)
    run("/lidar", "drive.pcac")
    with pcac.open_frames("drive.pcac") as frames:
        assert frames.times.tolist() == [5, 6] and frames[1].metadata["ros"]["topic"] == "/lidar"


def test_data_loader(run):
    positions = painted_surface().positions
    for name in "abc":
        pcac.write(
            f"{name}.pcac", {"positions": positions, "intensity": np.full(len(positions), 0.25)}, effort="instant"
        )
    assert run(".").stdout == "a batch of (3, 2048, 4), mean intensity 0.25\n"
