"""Finding the map's landmarks in each frame, and starting new ones."""
