from glob import glob

from setuptools import find_packages, setup

NODES = ["perception", "keypoints", "depth", "features", "odometry"]
# Beside ROS, pip sees Ubuntu's packages and keeps any that is new enough, although it may bring NumPy 2. So each
# library that is compiled against NumPy starts at a release that works with NumPy 2 as well as 1.
REPORT = ["contourpy>=1.2.1", "jinja2>=3.1", "matplotlib>=3.9"]
SFM = ["h5py>=3.11", "pycolmap>=4.0; platform_machine != 'aarch64'"]
ONNX = ["onnx>=1.17", "onnxscript>=0.5"]
TRAIN = ["tensorboard>=2.18", "trimesh>=4.6", *REPORT]
VIDEO = ["av>=14"]
DEPTH = ["transformers>=4.56"]

setup(
    name="defeat_ros",
    version="0.3.0",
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
        "numba>=0.60",
        "numpy>=1.24",
        "opencv-python-headless>=4.10.0.84",
        "openvino>=2025.3",
        "pillow>=10",
        "pydantic>=2.6",
        "pyyaml>=6",
        "rosbags>=0.11",
        "safetensors>=0.4",
        "scipy>=1.13",
        "threadpoolctl>=3.1",
        "torch>=2.5.0a0",  # JetPack's builds are numbered as pre-releases.
        "tqdm>=4.60",
    ],
    extras_require={
        "report": REPORT,
        "train": TRAIN,
        "sfm": SFM,
        "export": [*ONNX, "torch>=2.9"],
        "video": VIDEO,
        "depth": DEPTH,
        # Community wheels of ROS 2 Kilted, for machines without ROS. Never install them over a distribution.
        "ros-wheels": ["ros-rclpy[fastrtps]==9.1.2", "ros-common-interfaces==5.5.1"],
        "test": [
            "pytest>=8",
            "pytest-xdist>=3.5",
            "mcap>=1.1",
            "hypothesis>=6.100",
            "kornia>=0.8",
            *TRAIN,
            *SFM,
            *ONNX,
            *VIDEO,
            *DEPTH,
        ],
        "dev": [
            "ruff>=0.17,<0.18",
            "import-linter>=2.5",
            "mypy>=2.5,<2.6",
            "colcon-core",
            "colcon-bash",
            "colcon-package-selection",
            "colcon-python-setup-py",
            "colcon-ros",
            "colcon-test-result",
            "setuptools<80",
            "uv>=0.8",
        ],
    },
    entry_points={
        "console_scripts": [
            "defeat = defeat_ros.cli.main:main",
            "play = defeat_ros.tools.live.player:main",
            *(f"{name} = defeat_ros.nodes.main:{name}" for name in NODES),
        ]
    },
)
