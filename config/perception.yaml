# A parameter file to copy. It serves `params_file:=` and `defeat ... --config` alike.
# docs/settings.md lists every setting.
/**:
  ros__parameters:
    model: auto
    device: auto
    keypoints:
      max: 2048
    odometry:
      method: refined
    scale:
      camera_height: 0.0  # Metres from the ground to the camera. 0 means unknown.
