"""`bia`, with a stopwatch on each kind of work. It leaves the seconds in stopwatch.json."""

import json
import time
from collections import Counter
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

# The innermost of these is charged, so the trunk's time within an evaluation pass is the trunk's.
WATCHED = {
    "trunk": ["harness.backbones.parts:Trunk.at_depths"],
    "tails": ["harness.training.epoch_steps:Stepper.step"],
    "loading": ["harness.training.loop:CohortLoop._steps", "harness.caches.stored_views:StoredViews.fill"],
    "evaluation": ["harness.training.source:Source.evaluate", "harness.training.source:Source.finish"],
    "checkpoints": ["harness.training.cohort_member:Member._save"],
    "other work in the loop": ["harness.training.loop:CohortLoop.train"],
    "opening the data and weights": ["harness.execution.launching:Launcher.check"],
    "MLflow and the store": ["harness.execution.launching:Launcher.train"],
    "report": ["harness.api.report"],
}


class Stopwatch:
    def __init__(self, synchronize: Callable[[], None]) -> None:
        self.seconds: Counter[str] = Counter()
        self.open: list[str] = []
        self.synchronize, self.since = synchronize, time.perf_counter()

    def charge(self) -> None:
        self.synchronize()
        before, self.since = self.since, time.perf_counter()
        if self.open:
            for_evaluation = self.open[-1] == "trunk" and "evaluation" in self.open
            self.seconds["trunk, for evaluation" if for_evaluation else self.open[-1]] += self.since - before

    def watch(self, kind: str, name: str) -> None:
        path, _, attribute = name.rpartition(".")
        owner = resolve_name(path)
        function = getattr(owner, attribute)

        @wraps(function)
        def watched(*arguments: Any, **keywords: Any) -> Any:
            self.charge()
            self.open.append(kind)
            try:
                return function(*arguments, **keywords)
            finally:
                self.charge()
                self.open.pop()

        setattr(owner, attribute, watched)


def main() -> None:
    import torch

    from harness import cli

    stopwatch = Stopwatch(lambda: torch.cuda.synchronize() if torch.cuda.is_initialized() else None)
    for kind, names in WATCHED.items():
        for name in names:
            stopwatch.watch(kind, name)
    try:
        cli.main()
    finally:
        Path("stopwatch.json").write_text(json.dumps(stopwatch.seconds))


if __name__ == "__main__":
    main()
