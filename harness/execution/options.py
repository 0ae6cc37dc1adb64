"""Where and how a launch runs. None of this is part of a run's identity."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

from harness.errors import InputError, Problem, suggest
from harness.planning import DEFAULT_MAX_COHORT

EXECUTORS = ("local", "ray", "slurm")
NO_RAY_ADDRESS = Problem(
    "needs the address of a running cluster",
    "Give --address HOST:PORT, or --address auto on a node of the cluster.",
    "--executor ray",
)
_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Flag:
    """This says how the command line shows an option, and the least value that the option takes."""

    help: str
    metavar: str | None = None
    least: int | None = None


@dataclass(frozen=True, kw_only=True)
class Options:
    """The commands and `harness.run` take their shared options from here. Only Slurm's jobs can run without `wait`."""

    device: Annotated[str, Flag("auto, cpu, cuda, cuda:N or mps.")] = "auto"
    threads: Annotated[int | None, Flag("CPU threads.  [default: all cores]", "N", 1)] = None
    max_cohort: Annotated[int, Flag("The most runs that train side by side.", "N", 1)] = DEFAULT_MAX_COHORT
    loaders: Annotated[int | None, Flag("Image-loading processes.  [default: by device]", "N", 0)] = None
    exact: Annotated[bool, Flag("On a GPU, step each run alone and use eigenvalues, as a CPU does. Slower.")] = False
    executor: Annotated[str, Flag("local, ray or slurm.", "NAME")] = "local"
    workers: Annotated[int | None, Flag("Cohorts that train at once.  [default: one for each GPU]", "N", 1)] = None
    address: Annotated[str | None, Flag("The Ray cluster's head.", "HOST:PORT")] = None
    executor_config: Annotated[
        str | Path | None, Flag("What to ask of the cluster: partition, account, time limit...", "FILE")
    ] = None
    wait: bool = True

    def __post_init__(self) -> None:
        problems = [
            Problem(f"must be at least {flag.least}", key=name)
            for name, (_, flag) in _FLAGS.items()
            if flag.least is not None and (value := getattr(self, name)) is not None and value < flag.least
        ]
        if self.executor not in EXECUTORS:
            problems.append(Problem(f"is '{self.executor}'", suggest(self.executor, EXECUTORS), "--executor"))
        elif self.address and self.executor != "ray":
            problems.append(Problem("names a Ray cluster", "Add --executor ray.", "--address"))
        if problems:
            raise InputError(*problems)


_FLAGS = {field.name: get_args(field.type) for field in fields(Options) if get_args(field.type)}


def with_options(
    *names: str, annotate: Callable[[str, Any, Flag], Any] = lambda name, kind, flag: kind
) -> Callable[[_Function], _Function]:
    """Put the named options, or else all of them, in place of the `**options` that ends a function's signature."""

    def decorate(function: _Function) -> _Function:
        signature = inspect.signature(function)
        *own, rest = signature.parameters.values()
        shared = [
            rest.replace(
                name=name,
                kind=rest.KEYWORD_ONLY,
                default=getattr(Options, name),
                annotation=annotate(name, *_FLAGS[name]),
            )
            for name in names or _FLAGS
        ]
        vars(function)["__signature__"] = signature.replace(parameters=[*own, *shared])
        return function

    return decorate
