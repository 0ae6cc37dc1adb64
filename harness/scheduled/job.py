"""What a scheduler is to start: a recipe, where it runs, and what it is held against."""

import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from harness.execution.options import Options
from harness.files import digest
from harness.recipe import Recipe
from harness.scheduled.limits import PREVIOUS, Limits

DEFAULT_STORE = Path("runs")


@dataclass(frozen=True)
class Job:
    """`source` and `overrides` are the words that gave the `recipe`; `folder` is where its report goes."""

    recipe: Recipe
    source: str
    overrides: list[str]
    store: Path
    out: Path | None
    folder: Path
    options: Options
    limits: Limits
    against: str

    @property
    def name(self) -> str:
        """Fit for a systemd unit and a Kubernetes object. Jobs that differ in their overrides differ in name."""
        plain = re.sub(r"[^a-z0-9]+", "-", self.recipe.name.lower())[:40].strip("-")
        is_exact = plain == self.recipe.name and not self.overrides
        mark = "" if is_exact else digest([self.recipe.name, self.overrides])[:6]
        return "-".join(filter(None, ("bia", plain, mark)))

    def arguments(self) -> list[str]:
        """What follows `bia` in the command that does the job once."""
        values: dict[str, Any] = {"store": None if self.store == DEFAULT_STORE else self.store, "out": self.out}
        for given in (self.options, self.limits):
            values |= {
                one.name: getattr(given, one.name) for one in fields(given) if getattr(given, one.name) != one.default
            }
        values.pop("wait", None)  # a job always waits
        values["against"] = None if self.against == PREVIOUS else self.against
        options = []
        for name, value in values.items():
            flag = f"--{name.replace('_', '-')}"
            options += [] if value is None else [flag] if value is True else [flag, str(value)]
        words = [self.source, *self.overrides]
        if any(word.startswith("-") for word in words):
            return ["schedule", "--now", *options, "--", *words]
        return ["schedule", *words, "--now", *options]
