"""Sorting images that have no ground truth."""
