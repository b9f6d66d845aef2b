"""ROS: PointCloud2 messages, and the bags and MCAP files that record them (docs/ros.md). No ROS is needed.

`layout` and `messages` convert one message and need no library. `reading` and `writing` need the `ros` extra.
"""

import os

SUFFIXES = (".bag", ".mcap", ".db3")


def is_bag_folder(path: str | os.PathLike[str]) -> bool:
    """Whether this is a ROS 2 bag: a folder with a metadata.yaml, and the files that hold the messages."""
    if not os.path.isfile(os.path.join(path, "metadata.yaml")):
        return False
    return any(name.removesuffix(".zstd").endswith(SUFFIXES[1:]) for name in os.listdir(path))
