"""Start monocular perception on one camera. `ros2 launch defeat_ros perception.launch.py -s` lists the arguments."""

import os

from ament_index_python.packages import get_package_share_directory
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

CONFIG = os.path.join(get_package_share_directory("defeat_ros"), "config")
ARGUMENTS = {
    "image": ("", "The image or video topic. Empty: the only camera there is."),
    "model": ("", "auto, base, lite, a model folder, or a DeFeat-Net checkpoint."),
    "device": ("", "auto, cpu, cuda or cuda:N."),
    "camera_height": ("", "Metres from the ground to the camera, which gives depth and odometry in metres."),
    "params_file": ("", "A ROS parameter file. The arguments above win over it."),
    "namespace": ("defeat", "The namespace of the nodes and their topics."),
    "tf_namespace": ("", "The namespace of the robot's tf and tf_static, if it has one."),
    "use_sim_time": ("false", "Follow /clock. A bag turns this on."),
    "bag": ("", "A bag to play once the nodes are ready."),
    "rate": ("1.0", "The speed at which the bag plays."),
    "record": ("", "With a bag: a new folder to record the outputs into. All then stops at the bag's end."),
    "rviz": ("false", "Open rviz with our layout."),
    "split": ("false", "One process for each stage."),
}
SETTINGS = {"image": "camera.topic", "model": "model", "device": "device", "camera_height": "scale.camera_height"}


def nodes(context):
    given = {name: LaunchConfiguration(name).perform(context) for name in ARGUMENTS}
    on = {name: IfCondition(LaunchConfiguration(name)).evaluate(context) for name in ("use_sim_time", "rviz", "split")}
    sim_time = {"use_sim_time": True} if on["use_sim_time"] or given["bag"] else {}
    # rcl lets a later value replace the parameter file's only if it has the same type, or names the node more exactly.
    chosen = {
        setting: ParameterValue(LaunchConfiguration(name), value_type=float if name == "camera_height" else str)
        for name, setting in SETTINGS.items()
        if given[name]
    }
    parameters = [each for each in (os.path.expanduser(given["params_file"]), chosen, sim_time) if each]
    if given["params_file"] and not os.path.isfile(parameters[0]):
        raise RuntimeError(f"there is no parameter file {parameters[0]}")

    tf_names = ("tf", "tf_static") if given["tf_namespace"] else ()
    remappings = [(f"/{name}", os.path.join("/", given["tf_namespace"], name)) for name in tf_names]

    def start(executable, namespace=given["namespace"], **more):
        return Node(
            package="defeat_ros",
            executable=executable,
            name=executable,
            namespace=namespace,
            output="screen",
            remappings=remappings,
            **more,
        )

    # Split, the odometry node publishes the keypoints and depth, once it has given them their scale.
    inner = f"{given['namespace']}/stage"
    stages = (
        [("keypoints", inner), ("depth", inner), ("features",), ("odometry",)] if on["split"] else [("perception",)]
    )
    actions = [start(*stage, parameters=parameters, on_exit=Shutdown()) for stage in stages]
    if given["bag"]:
        arguments = [f"--rate={given['rate']}", *[f"--record={given['record']}"] * bool(given["record"])]
        ending = {"on_exit": Shutdown()} if given["record"] else {}
        actions.append(
            start("play", arguments=[*arguments, os.path.abspath(os.path.expanduser(given["bag"]))], **ending)
        )
    if on["rviz"]:
        layout = ["-d", os.path.join(CONFIG, "perception.rviz")]
        actions.append(
            Node(
                package="rviz2",
                executable="rviz2",
                namespace=given["namespace"],
                arguments=layout,
                remappings=remappings,
                parameters=[sim_time],
            )
        )
    return actions


def generate_launch_description():
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=nodes)])
