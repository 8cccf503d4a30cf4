PYTHON ?= python3
BIN := .venv/bin
COMMA := ,
PIP := $(BIN)/pip install --quiet
# With ROS sourced, its rclpy is used. Without, ROS 2 comes as wheels, which exist only for x86-64.
ROS_WHEELS := $(if $(ROS_DISTRO),,$(filter x86_64,$(shell uname -m)))
EXTRAS := train,sfm$(if $(ROS_WHEELS),$(COMMA)ros-wheels)
# The environment sees the system's packages if ROS or a PyTorch, such as JetPack's, is among them.
SYSTEM = $(ROS_DISTRO)$(shell $(PYTHON) -c "import importlib.util as u; print(u.find_spec('torch') or '')")
# The system's colcon needs this setuptools, and numba cannot be imported beside an older coverage.
BESIDE_SYSTEM := "setuptools<80" "coverage>=7.6.1"
# A requirement, such as torch==2.9.1, in place of the one that tools/choose_torch.py gives.
TORCH ?=

DEVICE ?= cuda
RESULTS ?= gpu_bench
# The Python of the machine that `make wheels` is for.
WHEELS_FOR ?= --python-version 3.12 --platform manylinux2014_x86_64

JAZZY := .venv/jazzy
BAGS ?= $(wildcard ../shared/bags/train/*)
TRAIN := $(BIN)/defeat train $(BAGS) --overwrite
PICTURES_DIR ?= ../shared/pictures/train
DRIVES ?= $(wildcard ../shared/bags/train/kitti_*)
PRETRAIN := $(BIN)/python -m defeat_train.pretrain --pictures $(PICTURES_DIR) --meshes build/meshes --work build/depth \
	--drives $(DRIVES)
PICTURES := astronaut brick camera chelsea coffee coins grass gravel ihc rocket text

.PHONY: demo test test-jazzy lint install develop gpu wheels weights depth-weights
demo: install
	$(BIN)/defeat demo --out demo_output --overwrite

test: develop
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal

test-jazzy: develop $(JAZZY)/installed
	$(JAZZY)/bin/python -m pytest --numprocesses 2 --dist worksteal test/test_nodes.py test/test_ros_habits.py

# Runs on a bare checkout, with the packages of $(PYTHON) and no network. A part that fails does not stop the others.
gpu:
	PYTHON="$(PYTHON)" DEVICE="$(DEVICE)" tools/gpu.sh "$(RESULTS)" $(FRAMES)

# For `make gpu` on a machine that lacks pydantic and has no network.
wheels:
	rm -rf wheels
	$(PYTHON) -m pip download --quiet --only-binary :all: $(WHEELS_FOR) --dest wheels pydantic

# The shipped keypoints and DeFeat-Net, from nothing.
weights: install
	$(BIN)/pip install --quiet --no-deps --upgrade --target build/skimage scikit-image
	mkdir -p build/pictures && cp $(foreach name,$(PICTURES),build/skimage/skimage/data/$(name).*) build/pictures
	$(TRAIN) --networks keypoints --new lite --pictures build/pictures --minutes 38 --out build/keypoints
	$(TRAIN) --networks defeat --new lite --rendered 60 --minutes 55 --model build/keypoints --out build/first
	$(TRAIN) --networks defeat --rate 1.5 --rendered 60 --minutes 49 --model build/first --out build/second
	cp build/second/*.safetensors defeat_ros/weights

# The shipped depth networks. The meshes are Debian's.
depth-weights: install
	mkdir -p build/meshes && cd build/meshes && apt-get download sweethome3d-furniture sweethome3d
	for package in build/meshes/*.deb; do dpkg -x $$package build/meshes; done
	$(PRETRAIN) --minutes 10 draft
	$(PRETRAIN) --minutes 65 teacher
	$(PRETRAIN) --minutes 53 base
	$(PRETRAIN) --minutes 63 lite
	cp build/depth/base/depth_*.safetensors build/depth/lite/depth_lite.safetensors defeat_ros/weights

lint: develop
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# What a robot needs.
install: .venv/installed
	$(BIN)/python -m defeat_ros.networks.hub

.venv/installed: setup.py
	$(PYTHON) -m venv $(if $(SYSTEM),--system-site-packages) .venv
	touch .venv/COLCON_IGNORE
	$(PIP) --upgrade pip
	$(if $(TORCH),echo "$(TORCH)",$(BIN)/python tools/choose_torch.py) > .venv/torch.txt
	$(PIP) --requirement .venv/torch.txt --editable ".[$(EXTRAS)]" $(if $(SYSTEM),$(BESIDE_SYSTEM))
	$(if $(ROS_WHEELS),$(PIP) ./tools/tf2_msgs)
	touch $@

develop: install .venv/developing
.venv/developing: .venv/installed
	$(PIP) --requirement .venv/torch.txt --editable ".[test,dev]"
	touch $@

# Jazzy's wheels, in front of the other libraries of .venv.
$(JAZZY)/installed: .venv/developing
	$(PYTHON) -m venv --without-pip $(JAZZY)
	$(BIN)/pip --python $(JAZZY) install --quiet --requirement tools/jazzy.txt
	$(BIN)/pip --python $(JAZZY) install --quiet --no-build-isolation ./tools/tf2_msgs
	echo "import site; site.addsitedir('$$(echo $(abspath .venv)/lib/*/site-packages)')" > $$(echo $(JAZZY)/lib/*/site-packages)/venv.pth
	touch $@
