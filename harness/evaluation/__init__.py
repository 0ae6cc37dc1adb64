"""Accuracy, clustering, estimating K and the spectrum of the features."""
