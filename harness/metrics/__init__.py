"""Measures of a clustering, of the features' spectrum, and of a regularizer's strength."""
