"""Play a bag into perception with simulated time, record the outputs, and stop."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import ThisLaunchFileDir


def generate_launch_description():
    return LaunchDescription(
        [
            DeclareLaunchArgument("bag", description="The bag to play."),
            DeclareLaunchArgument("record", default_value="defeat_replay", description="A new folder for the outputs."),
            IncludeLaunchDescription(PythonLaunchDescriptionSource([ThisLaunchFileDir(), "/perception.launch.py"])),
        ]
    )
