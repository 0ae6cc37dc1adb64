"""What a scheduler is to start: a recipe, where it runs, and what it is held against."""

import os
import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from harness.errors import InputError, Problem
from harness.execution.options import NO_RAY_ADDRESS, Options
from harness.recipe import Recipe
from harness.scheduled.limits import PREVIOUS, Limits
from harness.utils.files import DEFAULT_STORE, digest


@dataclass(frozen=True)
class Job:
    """`source` and `overrides` are the words that gave the `recipe`; `usual_folder` is where `bia run` reports."""

    recipe: Recipe
    source: str
    overrides: list[str]
    store: Path
    out: Path | None
    usual_folder: Path
    options: Options
    limits: Limits
    against: str

    @property
    def name(self) -> str:
        """Jobs of one name take turns on a store."""
        return self._named(self.overrides)

    @property
    def printed_name(self) -> str:
        """Installing a job replaces any of the same name, so where it runs and writes counts too."""
        places = [str(self.store), self.out and str(self.out), self.options.device, self.options.executor]
        is_usual = places == [str(DEFAULT_STORE), None, Options.device, Options.executor]
        return self._named([*self.overrides, *([] if is_usual else places)])

    def _named(self, particulars: list[Any]) -> str:
        """Fit for a systemd unit and a Kubernetes object."""
        plain = re.sub(r"[^a-z0-9]+", "-", self.recipe.name.lower())[:40].strip("-")
        mark = digest([self.recipe.name, particulars])[:6] if particulars or plain != self.recipe.name else ""
        return "-".join(filter(None, ("bia", plain, mark)))

    @property
    def folder(self) -> Path:
        """Where the report goes. One job's must not hide another's verdict."""
        if self.out or not self.overrides:
            return self.usual_folder
        return self.usual_folder.with_name(f"{self.usual_folder.name}-{digest(self.overrides)[:6]}")

    def accepting_arguments(self) -> list[str]:
        """What follows `bia` in the command that makes the latest tag the new normal."""
        return ["compare", "--accept", "--store", str(self.store), "--", self.source, *self.overrides]

    def arguments(self) -> list[str]:
        """What follows `bia` in the command that does the job once."""
        values: dict[str, Any] = {"store": None if self.store == DEFAULT_STORE else self.store, "out": self.out}
        for given in (self.options, self.limits):
            values |= {
                one.name: getattr(given, one.name) for one in fields(given) if getattr(given, one.name) != one.default
            }
        values["against"] = None if self.against == PREVIOUS else self.against
        options = []
        for name, value in values.items():
            flag = f"--{name.replace('_', '-')}"
            options += [] if value is None else [flag] if value is True else [flag, str(value)]
        words = [self.source, *self.overrides]
        if any(word.startswith("-") for word in words):
            return ["schedule", "--now", *options, "--", *words]
        return ["schedule", *words, "--now", *options]


def check_options(options: Options, runs_here: bool) -> None:
    """What a launch would refuse on any machine, so that a job does not fail every night."""
    if options.executor == "local":
        devices, fix = r"auto|cpu|mps|cuda(:\d+)?", "Use auto, cpu, cuda, cuda:N or mps."
    else:
        devices, fix = "auto|cpu|cuda", "On a cluster, use auto, cpu or cuda."
    if not re.fullmatch(devices, options.device):
        raise InputError(Problem(f"cannot be '{options.device}'", fix, "--device"))
    if runs_here and options.executor == "ray" and not (options.address or os.environ.get("RAY_ADDRESS")):
        raise InputError(NO_RAY_ADDRESS)
