"""Scoring against ground truth, and the report."""
