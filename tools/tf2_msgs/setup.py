"""Builds tf2_msgs/msg/TFMessage for the ROS 2 wheels. Never install this over a ROS distribution."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import ament_package
from setuptools import Distribution, setup
from setuptools.command.build_py import build_py


class Generate(build_py):
    def run(self):
        prefix = Path(ament_package.__file__).parents[4]
        environment = {**os.environ, "AMENT_PREFIX_PATH": str(prefix)}
        with tempfile.TemporaryDirectory() as folder:
            build, install = Path(folder, "build"), Path(folder, "install")
            options = {
                "CMAKE_PREFIX_PATH": prefix,
                "CMAKE_INSTALL_PREFIX": install,
                "Python3_EXECUTABLE": sys.executable,
            }
            configure = ["-S", ".", "-B", build, *(f"-D{name}={value}" for name, value in options.items())]
            for arguments in (configure, ["--build", build, "--target", "install", "--parallel", "2"]):
                subprocess.run(["cmake", *arguments], check=True, env=environment)
            shutil.copytree(
                next(install.glob("**/*-packages/tf2_msgs")), Path(self.build_lib, "tf2_msgs"), dirs_exist_ok=True
            )
            # The wheels put every folder of this pattern on the library path.
            libraries = Path(self.build_lib, "ros_tf2_msgs.libs")
            libraries.mkdir(exist_ok=True)
            for library in install.glob("lib/*.so"):
                shutil.copy(library, libraries)


class Compiled(Distribution):
    def has_ext_modules(self):
        return True

    def has_pure_modules(self):
        return True


setup(name="defeat-ros-tf2-msgs", version="0.0.1", packages=[], cmdclass={"build_py": Generate}, distclass=Compiled)
