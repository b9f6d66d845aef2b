"""Clouds that Open3D makes from RGB-D frames, stored exactly, against the frames' two PNG files.

    python -m benchmarks.depth_cameras FOLDER

The folder is laid out as in 7-Scenes: camera-intrinsics.txt, and NAME.color.png, NAME.depth.png and NAME.pose.txt for
each frame. Every file is decoded and compared. Sizes are means over the frames. Times are processor time on one
thread, the least of several runs on the first frame.
"""

from __future__ import annotations

import argparse
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import open3d

import pcac_plugin as pcac
from benchmarks.scores import print_table
from pcac_plugin.coders.camera import recognition
from pcac_plugin.model.cloud import arrays_of

EFFORTS = ("instant", "default")
OTHER_INTRINSICS = np.array([[517.306408, 0, 318.64304], [0, 516.469215, 255.313989], [0, 0, 1]])
ROUNDED = "legacy, moved, `precision=0.001`"


def frame_file(color_file: Path, ending: str) -> Path:
    return color_file.with_name(color_file.name.replace("color.png", ending))


def clouds_of(color_file: Path) -> dict[str, pcac.Cloud]:
    color, depth = map(open3d.io.read_image, (color_file, frame_file(color_file, "depth.png")))
    intrinsics = np.loadtxt(color_file.with_name("camera-intrinsics.txt"))
    pose, (height, width) = np.loadtxt(frame_file(color_file, "pose.txt")), np.asarray(depth).shape

    def legacy(gray: bool = False, matrix: np.ndarray = intrinsics, scale: float = 1000, **keywords: Any) -> Any:
        image = open3d.geometry.RGBDImage.create_from_color_and_depth(color, depth, scale, 1e6, gray)
        camera = open3d.camera.PinholeCameraIntrinsic(width, height, matrix)
        return open3d.geometry.PointCloud.create_from_rgbd_image(image, camera, **keywords)

    def tensor() -> Any:
        image = open3d.t.geometry.RGBDImage(*map(open3d.t.geometry.Image.from_legacy, (color, depth)))
        return open3d.t.geometry.PointCloud.create_from_rgbd_image(image, open3d.core.Tensor(intrinsics), depth_max=1e6)

    made = {
        "legacy": legacy(),
        "legacy, other intrinsics and scale": legacy(matrix=OTHER_INTRINSICS, scale=5000),
        "legacy, with invalid pixels": legacy(project_valid_depth_only=False),
        "legacy, flipped": legacy().transform(np.diag([1, -1, -1, 1])),
        "legacy, intensity": legacy(gray=True),
        "legacy, intensity, with invalid pixels": legacy(gray=True, project_valid_depth_only=False),
        "tensor": tensor(),
        "legacy, moved": legacy().transform(pose),
        "legacy, `extrinsic=`": legacy(extrinsic=np.linalg.inv(pose)),
        "tensor, moved": tensor().transform(open3d.core.Tensor(pose)),
        ROUNDED: legacy().transform(pose),
    }
    return {name: pcac.from_open3d(pointcloud) for name, pointcloud in made.items()}


def size_bytes(cloud: pcac.Cloud, options: dict[str, Any]) -> int:
    data = pcac.encode(cloud, **options)
    found, given = ([array.tobytes() for array in arrays_of(each)] for each in (pcac.decode(data), cloud))
    if found != given and "precision" not in options:
        raise SystemExit("a cloud came back changed")
    return len(data)


def milliseconds(cloud: pcac.Cloud, options: dict[str, Any], runs: int) -> str:
    def least(job: Callable[[], object]) -> float:
        return 1000 * min(timeit.repeat(job, timer=time.process_time, repeat=runs, number=1))

    data = pcac.encode(cloud, **options)
    return f"{least(lambda: pcac.encode(cloud, **options)):.0f} / {least(lambda: pcac.decode(data, threads=1)):.0f}"


def rows(color_files: list[Path], effort: str, runs: int) -> Iterator[list[str]]:
    frames = [clouds_of(file) for file in color_files]
    png_bytes = np.mean([file.stat().st_size + frame_file(file, "depth.png").stat().st_size for file in color_files])
    for name, first in frames[0].items():
        options = {"effort": effort, "threads": 1} | ({"precision": 0.001} if name == ROUNDED else {})
        size, times = (
            np.mean([size_bytes(frame[name], options) for frame in frames]),
            milliseconds(first, options, runs),
        )
        with mock.patch.object(recognition, "find_camera", return_value=None):
            plain = f"{size_bytes(first, options) / 1000:,.0f}", milliseconds(first, options, runs)
        yield [name, f"{size / 1000:,.0f}", f"{size / png_bytes:.0%}", times, *plain]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--frames", type=int, help="use only so many")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    color_files = sorted(arguments.folder.glob("*.color.png"))[: arguments.frames]
    if not color_files:
        parser.error(f"{arguments.folder} holds no NAME.color.png")
    for effort in EFFORTS:
        heading = [f"`{effort}`", "kB", "Of the PNGs", "Write / read, ms", "Without the camera, kB", "Write / read, ms"]
        print_table(heading, rows(color_files, effort, arguments.runs), text_columns=1)


if __name__ == "__main__":
    main()
