"""Training of the keypoint and DeFeat networks from recordings, without labels."""
