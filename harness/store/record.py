"""One run's folder in the store."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from harness.files import digest, read_json, write_json
from harness.store import journal
from harness.store.journal import Event


@dataclass(frozen=True)
class Record:
    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint.pt"

    @property
    def weights(self) -> Path:
        return self.folder / "weights.pt"

    @property
    def traceback(self) -> Path:
        return self.folder / "error.txt"

    @property
    def groups(self) -> Path:
        return self.folder / "groups.pt"

    @property
    def heat_maps(self) -> Path:
        return self.folder / "heat-maps.jpg"

    @property
    def _journal(self) -> Path:
        return self.folder / "journal.jsonl"

    def predictions(self, scoring: str) -> Path:
        return self.folder / f"predictions-{digest(scoring)[:8]}.npy"

    @cached_property
    def description(self) -> dict[str, Any]:
        """`uid`, `key`, `recipe`, `title`, `settings`, `seed`, `epochs`, `data`, `weights`, `start`, `locations`.

        Also `tag`, `created` (seconds since 1970) and its latest launch's `tracker` and `plugins`, which an older
        record may lack.
        """
        return read_json(self.folder / "run.json")

    def describe(self, description: dict[str, Any]) -> None:
        write_json(self.folder / "run.json", description)
        vars(self)["description"] = description

    @property
    def start(self) -> "Record | None":
        """The record of the run that this one continues."""
        name = self.description["start"]
        return Record(self.folder.with_name(name)) if name else None

    def events(self) -> list[Event]:
        return journal.read(self._journal)

    def journal_size(self) -> int:
        return self._journal.stat().st_size if self._journal.exists() else 0

    def append(self, *events: Event) -> None:
        journal.append(self._journal, events)

    def note_failure(self, message: str) -> None:
        self.append(journal.event("failed", message=message))

    def deliveries(self) -> dict[str, dict[str, Any]]:
        """For each tracker, latest last: the `run_id` there, its `experiment_id`, and how many events were `sent`."""
        path = self.folder / "tracking.json"
        return read_json(path) if path.exists() else {}

    def note_delivery(self, tracker: str, delivery: dict[str, Any] | None) -> None:
        others = {name: earlier for name, earlier in self.deliveries().items() if name != tracker}
        write_json(self.folder / "tracking.json", others | ({tracker: delivery} if delivery else {}))

    @property
    def run_id(self) -> str:
        """MLflow's id for the run; until MLflow has heard of it, the folder's name."""
        return next((delivery["run_id"] for delivery in reversed(self.deliveries().values())), self.name)

    def lock(self) -> BaseFileLock:
        """Held by whoever trains or scores the run. The system frees it when that process dies."""
        return FileLock(self.folder / "lock")

    def is_held(self) -> bool:
        try:
            with self.lock().acquire(blocking=False):
                return False
        except Timeout:
            return True
        except OSError:
            return False  # a store that may only be read
