"""The type of what `harness.load` returns."""

from harness.inference.finished_run import FinishedRun, load

__all__ = ["FinishedRun", "load"]
