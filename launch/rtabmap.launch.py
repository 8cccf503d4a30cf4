"""Perception, with RTAB-Map in RGB-D mode on its depth and odometry. It needs a source of metres."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription
from launch.substitutions import (
    LaunchConfiguration,
    NotEqualsSubstitution,
    OrSubstitution,
    PathJoinSubstitution,
    ThisLaunchFileDir,
)
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from launch_ros.substitutions import FindPackageShare

OUR_TOPICS = {
    "rgb/image": "depth/color",
    "rgb/camera_info": "depth/camera_info",
    "depth/image": "depth/image",
    "odom": "odom",
}


def generate_launch_description():
    sim_time = OrSubstitution(
        LaunchConfiguration("use_sim_time"), NotEqualsSubstitution(LaunchConfiguration("bag"), "")
    )
    chosen = {
        "frame_id": ParameterValue(LaunchConfiguration("base_frame"), value_type=str),
        "database_path": ParameterValue(LaunchConfiguration("database"), value_type=str),
        "publish_tf": ParameterValue(LaunchConfiguration("map_tf"), value_type=bool),
        "use_sim_time": ParameterValue(sim_time, value_type=bool),
    }
    return LaunchDescription(
        [
            DeclareLaunchArgument(
                "base_frame", default_value="base_link", description="The child frame of our odometry."
            ),
            DeclareLaunchArgument(
                "database", default_value="~/.ros/defeat_map.db", description="RTAB-Map adds to this file."
            ),
            DeclareLaunchArgument(
                "map_tf",
                default_value="false",
                description="Publish map to defeat_odom. Only if no other node gives the base a parent.",
            ),
            IncludeLaunchDescription(PathJoinSubstitution([ThisLaunchFileDir(), "perception.launch.py"])),
            Node(
                package="rtabmap_slam",
                executable="rtabmap",
                namespace="rtabmap",
                output="screen",
                parameters=[PathJoinSubstitution([FindPackageShare("defeat_ros"), "config", "rtabmap.yaml"]), chosen],
                remappings=[
                    (theirs, ["/", LaunchConfiguration("namespace"), "/", ours]) for theirs, ours in OUR_TOPICS.items()
                ],
            ),
        ]
    )
