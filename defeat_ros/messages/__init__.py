"""ROS messages to and from arrays: one codec for live topics and for bags, which needs no ROS."""
