# An obstacle layer on our clouds. Merge it into your Nav2 parameters, and add defeat_layer to the costmap's plugins.
local_costmap:
  local_costmap:
    ros__parameters:
      defeat_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        max_obstacle_height: 1.5
        observation_sources: obstacles free_space
        obstacles:
          topic: /defeat/depth/obstacles  # Silent without metres, and while the camera is blind.
          data_type: PointCloud2
          marking: true
          clearing: false
          expected_update_rate: 1.0  # Seconds: the costmap stops being current if the cloud stops.
          min_obstacle_height: 0.0  # The ground is already left out.
          max_obstacle_height: 1.5  # Nav2's default of 0 would drop every point.
          obstacle_max_range: 5.0
        free_space:
          topic: /defeat/depth/points
          data_type: PointCloud2
          marking: false
          clearing: true
          expected_update_rate: 1.0
          min_obstacle_height: -1.0  # Nav2 drops lower points before it clears, and the floor must clear.
          max_obstacle_height: 1.5
          raytrace_max_range: 6.0
