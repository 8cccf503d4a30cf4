# robot_localization's ekf_node, fusing our twist. Add your wheels and IMU as odom1 and imu0.
# Run perception with odometry.publish_tf: false, so that the filter alone moves the base.
/**:
  ros__parameters:
    frequency: 30.0
    odom_frame: odom
    world_frame: odom
    base_link_frame: base_link
    # Our messages come some tens of milliseconds after their stamp.
    smooth_lagged_data: true
    history_length: 0.5
    odom0: /defeat/odom
    # Position, orientation, velocity, angular velocity, acceleration. The pose only sums the twist up, so it is left out.
    odom0_config: [false, false, false, false, false, false, true, true, true, true, true, true, false, false, false]
    odom0_queue_size: 10
