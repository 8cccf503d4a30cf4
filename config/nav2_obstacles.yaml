# An obstacle layer on our cloud. Merge it into your Nav2 parameters, and add defeat_layer to the costmap's plugins.
local_costmap:
  local_costmap:
    ros__parameters:
      defeat_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        max_obstacle_height: 1.5
        observation_sources: camera
        camera:
          topic: /defeat/depth/points  # Silent while there are no metres.
          data_type: PointCloud2
          marking: true
          clearing: true
          expected_update_rate: 0.5  # Seconds: the costmap stops being current if the cloud stops.
          min_obstacle_height: 0.25  # Above the error of the floor's height.
          max_obstacle_height: 1.5  # Nav2's default of 0 would drop every point.
          obstacle_max_range: 5.0
          raytrace_max_range: 6.0
