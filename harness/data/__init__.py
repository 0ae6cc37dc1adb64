"""Readers, splits, and the stream of views."""
