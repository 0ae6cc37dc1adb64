"""A study's trials, and the file in the store that keeps them.

Optuna's own storage is not used. A study is rebuilt from this file for each round, so a kill cannot leave it half told.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from harness.errors import InputError, Problem
from harness.store.store import Store
from harness.utils.files import read_json, write_json

FORMAT = 1


@dataclass
class Trial:
    """`scores` has one for each rung that the trial has reached, then the final one. A rung may have none."""

    number: int
    round: int
    point: dict[str, float]
    status: str = "pending"
    scores: list[float | None] = field(default_factory=list)
    # After how many epochs the latest score was taken, and the accuracies then.
    epochs: int = 0
    metrics: dict[str, float] = field(default_factory=dict)
    record: str = ""
    message: str = ""

    @property
    def score(self) -> float | None:
        return self.scores[-1] if self.scores and self.status in ("finished", "pruned") else None

    @property
    def standing(self) -> tuple[int, float]:
        """Scores compare only at one rung, so going further counts first."""
        return (0, 0.0) if self.score is None else (len(self.scores), self.score)


@dataclass(eq=False)
class Ledger:
    """`about` has the `recipe`, the `cell`, the `code`'s key, the readable `definition`, and where it was `used`."""

    path: Path
    about: dict[str, Any]
    trials: list[Trial]

    @classmethod
    def read(cls, path: Path) -> "Ledger":
        try:
            content = read_json(path)
            if content["format"] <= FORMAT:
                return cls(path, dict(content["about"]), [Trial(**fields) for fields in content["trials"]])
        except (ValueError, KeyError, TypeError):
            fix = "Delete it and search again: the runs that the store has are not trained twice."
            raise InputError(Problem(f"the study {path} is damaged", fix)) from None
        raise InputError(Problem(f"the study {path} was written by a later version", "Upgrade bia-harness."))

    def save(self) -> None:
        write_json(self.path, {"format": FORMAT, "about": self.about, "trials": [*map(asdict, self.trials)]})

    @property
    def last_used(self) -> float:
        return max(self.about["used"].values())


def folder_of(store: Store) -> Path:
    return store.folder / "searches"


def readable_ledgers(store: Store) -> Iterator[Ledger]:
    """One study's damaged file must not stop another."""
    for path in sorted(folder_of(store).glob("*.json")):
        try:
            yield Ledger.read(path)
        except InputError:
            continue
