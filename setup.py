from glob import glob

from setuptools import find_packages, setup

NODES = ["perception", "keypoints", "depth", "features", "odometry"]
REPORT = ["jinja2>=3.0", "matplotlib>=3.6"]
SFM = ["h5py>=3.8", "pycolmap>=4.0"]
EXPORT = ["onnx>=1.17", "onnxscript>=0.5", "torch>=2.9"]
TRAIN = ["tensorboard>=2.14", "torch>=2.9", *REPORT]

setup(
    name="defeat_ros",
    version="0.2.0",
    description="Monocular perception for ROS 2: DISK keypoints, DeFeat-Net depth and dense features, and ego-motion.",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=[*find_packages(include=["defeat_ros*"]), "defeat_train"],
    package_dir={"defeat_train": "train"},
    package_data={"defeat_ros": ["py.typed", "weights/*", "evaluation/*.html", "nodes/*.xml"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/defeat_ros"]),
        ("share/defeat_ros", ["package.xml"]),
        ("share/defeat_ros/launch", glob("launch/*.py")),
        ("share/defeat_ros/config", glob("config/*")),
    ],
    install_requires=[
        "backports.zstd>=1; python_version < '3.14'",
        "huggingface_hub>=0.25",
        "lz4>=4",
        "numpy>=1.24",
        "opencv-python-headless>=4.8",
        "openvino>=2025.3",
        "pillow>=10",
        "pydantic>=2.6",
        "pyyaml>=6",
        "rosbags>=0.11",
        "safetensors>=0.4",
        "scipy>=1.10",
        "threadpoolctl>=3.1",
        "torch>=2.6",
        "tqdm>=4.60",
    ],
    extras_require={
        "report": REPORT,
        "train": TRAIN,
        "sfm": SFM,
        "export": EXPORT,
        # Community wheels of ROS 2 Kilted, for machines without ROS. Never install them over a distribution.
        "ros-wheels": ["ros-rclpy[fastrtps]==9.1.2", "ros-common-interfaces==5.5.1"],
        "test": [
            "pytest>=8",
            "pytest-xdist>=3.5",
            "mcap>=1.1",
            "hypothesis>=6.100",
            "kornia>=0.10",
            "opencv-python-headless>=4.10",
            *TRAIN,
            *SFM,
            *EXPORT,
        ],
        "dev": [
            "ruff>=0.17,<0.18",
            "mypy>=2.5,<2.6",
            "colcon-core",
            "colcon-bash",
            "colcon-package-selection",
            "colcon-python-setup-py",
            "colcon-ros",
            "colcon-test-result",
            "setuptools<80",
        ],
    },
    entry_points={
        "console_scripts": [
            "defeat = defeat_ros.cli.main:main",
            "play = defeat_ros.nodes.player:main",
            *(f"{name} = defeat_ros.nodes.main:{name}" for name in NODES),
        ]
    },
)
