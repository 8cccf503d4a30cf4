# RTAB-Map in RGB-D mode. launch/rtabmap.launch.py adds the topics and the frames.
/**:
  ros__parameters:
    subscribe_rgb: true
    subscribe_depth: true
    odom_frame_id: ""  # Empty: it reads the odom topic, with its covariance, and not TF.
    approx_sync: false  # Colour, depth, calibration and odometry share one stamp.
    qos: 1  # Reliable.
    # RTAB-Map's own parameters are all text. Depth from one camera is least sure far away.
    Grid/RangeMax: "6.0"
    Grid/DepthDecimation: "2"
