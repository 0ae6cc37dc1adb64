"""Where cohorts train: in this process, in processes beside it, on Ray or on Slurm."""
