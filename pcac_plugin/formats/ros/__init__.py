"""ROS: PointCloud2 messages, and the bags and MCAP files that record them (docs/ros.md). No ROS is needed.

`layout` and `messages` convert one message and need no library. `reading` and `writing` need the `ros` extra.
"""

import os

SUFFIXES = (".bag", ".mcap", ".db3")
BAG_FOLDER = ".rosbag2"  # stands for the format of a ROS 2 bag's folder, which has no suffix
BAG_DESCRIPTION = "metadata.yaml"


def is_bag_folder(path: str | os.PathLike[str]) -> bool:
    """Whether this is a ROS 2 bag: a folder with a metadata.yaml, and the files that hold the messages."""
    if not os.path.isfile(os.path.join(path, BAG_DESCRIPTION)):
        return False
    return any(name.removesuffix(".zstd").endswith(SUFFIXES[1:]) for name in os.listdir(path))
