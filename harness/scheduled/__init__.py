"""Benchmarks that run again and again: comparing two tags, and the job that a scheduler starts."""
