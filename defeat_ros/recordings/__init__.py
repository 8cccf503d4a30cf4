"""Bags, videos and image folders in; bags and other files out."""
