"""Where and how a launch runs. None of this is part of a run's identity."""

from dataclasses import dataclass
from pathlib import Path

from harness.errors import InputError, Problem, suggest
from harness.planning import DEFAULT_MAX_COHORT

EXECUTORS = ("local", "ray", "slurm")
NO_RAY_ADDRESS = Problem(
    "needs the address of a running cluster",
    "Give --address HOST:PORT, or --address auto on a node of the cluster.",
    "--executor ray",
)
_LEAST = {"threads": 1, "max_cohort": 1, "loaders": 0, "workers": 1}


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of `bia run`, under the same names. Only Slurm's jobs can be left without `wait`ing."""

    device: str = "auto"
    threads: int | None = None
    max_cohort: int = DEFAULT_MAX_COHORT
    loaders: int | None = None
    exact: bool = False
    executor: str = "local"
    workers: int | None = None
    address: str | None = None
    executor_config: str | Path | None = None
    wait: bool = True

    def __post_init__(self) -> None:
        problems = [
            Problem(f"must be at least {least}", key=name)
            for name, least in _LEAST.items()
            if (value := getattr(self, name)) is not None and value < least
        ]
        if self.executor not in EXECUTORS:
            problems.append(Problem(f"is '{self.executor}'", suggest(self.executor, EXECUTORS), "--executor"))
        elif self.address and self.executor != "ray":
            problems.append(Problem("names a Ray cluster", "Add --executor ray.", "--address"))
        if problems:
            raise InputError(*problems)
