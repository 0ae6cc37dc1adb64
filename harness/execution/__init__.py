"""Launching runs: the checks before training, and handing cohorts to local, Ray or Slurm workers."""
