"""The parts of `defeat bench` that need no ROS."""
