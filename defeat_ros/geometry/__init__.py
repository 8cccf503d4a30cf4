"""Camera models, rigid motion and warping."""
