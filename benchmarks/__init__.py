"""Measurements of the harness. With this file, no stray `benchmarks` folder of an installed package can hide them."""
