"""The tools that talk to a running ROS graph."""
