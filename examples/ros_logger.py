"""A ROS 2 node that logs a LiDAR topic to a file of frames. A kill loses no frame that has been appended.

python examples/ros_logger.py /points drive.pcac
pcac decode drive.pcac drive.mcap
"""

import contextlib
import sys

import rclpy
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import PointCloud2

import pcac_plugin as pcac

topic, path = sys.argv[1:3]

rclpy.init()
node = rclpy.create_node("pcac_logger")
with pcac.open_frames(path, "a", effort="instant") as frames, contextlib.suppress(KeyboardInterrupt):

    def log(message):
        cloud = pcac.from_pointcloud2(message)
        cloud.metadata["ros"]["topic"] = topic
        frames.append(cloud, time=cloud.metadata["ros"]["stamp"])

    node.create_subscription(PointCloud2, topic, log, qos_profile_sensor_data)
    rclpy.spin(node)
