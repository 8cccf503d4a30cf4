"""The ROS 2 nodes, and the only place that imports rclpy: convert, call, publish."""
