"""Tuning each cell of a grid with the same budget, and confirming the winners. The only code that knows Optuna."""
