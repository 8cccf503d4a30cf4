"""The timeline of the images, TF and wheel odometry."""
