<?xml version="1.0"?>
<package format="3">
  <name>tf2_msgs</name>
  <version>0.0.1</version>
  <description>The TFMessage type, which the ROS 2 wheels lack.</description>
  <maintainer email="maintainers@defeat-ros.example">The defeat_ros maintainers</maintainer>
  <license>Apache-2.0</license>
  <depend>geometry_msgs</depend>
  <member_of_group>rosidl_interface_packages</member_of_group>
</package>
