"""Perception, with RTAB-Map in RGB-D mode on its depth and odometry. It needs a source of metres."""

import os

from ament_index_python.packages import get_package_share_directory
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, OpaqueFunction
from launch.conditions import IfCondition
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

SHARE = get_package_share_directory("defeat_ros")
ARGUMENTS = {
    "base_frame": ("base_link", "The child frame of our odometry."),
    "database": ("~/.ros/defeat_map.db", "The map's file, which RTAB-Map adds to."),
    "map_tf": ("false", "Publish map to defeat_odom. Only if no other node gives the base a parent."),
}
OUR_TOPICS = {
    "rgb/image": "depth/color",
    "rgb/camera_info": "depth/camera_info",
    "depth/image": "depth/image",
    "odom": "odom",
}


def rtabmap(context):
    namespace, bag = (LaunchConfiguration(name).perform(context) for name in ("namespace", "bag"))
    chosen = {
        "frame_id": ParameterValue(LaunchConfiguration("base_frame"), value_type=str),
        "database_path": ParameterValue(LaunchConfiguration("database"), value_type=str),
        "publish_tf": IfCondition(LaunchConfiguration("map_tf")).evaluate(context),
        "use_sim_time": bool(bag) or IfCondition(LaunchConfiguration("use_sim_time")).evaluate(context),
    }
    node = Node(
        package="rtabmap_slam",
        executable="rtabmap",
        namespace="rtabmap",
        output="screen",
        parameters=[os.path.join(SHARE, "config", "rtabmap.yaml"), chosen],
        remappings=[(theirs, os.path.join("/", namespace, ours)) for theirs, ours in OUR_TOPICS.items()],
    )
    return [node]


def generate_launch_description():
    declared = [
        DeclareLaunchArgument(name, default_value=value, description=text) for name, (value, text) in ARGUMENTS.items()
    ]
    perception = PythonLaunchDescriptionSource(os.path.join(SHARE, "launch", "perception.launch.py"))
    return LaunchDescription([*declared, IncludeLaunchDescription(perception), OpaqueFunction(function=rtabmap)])
