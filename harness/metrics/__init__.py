"""Clustering accuracy, and the spectrum of the features."""
