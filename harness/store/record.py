"""One run's folder in the store."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from harness.errors import InputError, Problem
from harness.store import journal
from harness.store.journal import Event
from harness.utils.files import digest, read_json, replacing, write_json

_DESCRIBED = {"uid", "key", "recipe", "title", "settings", "seed", "epochs", "data", "weights", "start", "locations"}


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
    def file_order(self) -> Path:
        """Where the reader had each image when the first predictions were saved. Renaming files can change that."""
        return self.folder / "order.npy"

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

        Also `tag`, `created` (seconds since 1970), `changed_files` (see `PluginNotes`) and its latest launch's
        `tracker`, `plugins`, `is_data_checked` and `heat_map_classes`, which an older record may lack.
        Results from other code have `imported`: their `recipe`, `file`, `sha256` and `kind`.
        """
        path = self.folder / "run.json"
        with suppress(FileNotFoundError, ValueError):
            if isinstance(found := read_json(path), dict) and found.keys() >= _DESCRIBED:
                return found
        fix = "`bia run` on its recipe writes it again, and keeps what the run has done."
        raise InputError(Problem(f"{path} is {'damaged' if path.exists() else 'missing'}", fix))

    @property
    def is_described(self) -> bool:
        try:
            return bool(self.description)
        except InputError:
            return False

    @property
    def is_from_first_release(self) -> bool:
        """That version read deep and transparent images in other ways, and recorded no backbone's configuration."""
        return "levels" not in self.description["data"]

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
        """For each tracker, latest last: the `run_id` there, its `experiment_id`, and how many events were `sent`.

        A damaged file counts as none, since sending a run again repeats nothing.
        """
        with suppress(FileNotFoundError, ValueError):
            if isinstance(found := read_json(self.folder / "tracking.json"), dict):
                return found
        return {}

    def note_delivery(self, tracker: str, delivery: dict[str, Any] | None) -> None:
        self.keep_ids([delivery["run_id"]] if delivery else [])
        others = {name: earlier for name, earlier in self.deliveries().items() if name != tracker}
        write_json(self.folder / "tracking.json", others | ({tracker: delivery} if delivery else {}))

    def keep_ids(self, more: list[str], first: bool = False) -> None:
        if (ids := list(dict.fromkeys(more + self.ids if first else self.ids + more))) != self._kept_ids():
            with replacing(self.folder / "ids.txt") as partial:
                partial.write_text("".join(f"{one}\n" for one in ids), encoding="ascii")

    @property
    def ids(self) -> list[str]:
        """Every id that a tracker has given the run. The first is the one that the user holds."""
        delivered = [delivery["run_id"] for delivery in reversed(self.deliveries().values())]
        return list(dict.fromkeys(self._kept_ids() + delivered))

    def _kept_ids(self) -> list[str]:
        with suppress(FileNotFoundError, ValueError):
            return re.findall(r"^(\w+)\n", (self.folder / "ids.txt").read_text(encoding="ascii"), re.MULTILINE)
        return []

    @property
    def run_id(self) -> str:
        """The first id that MLflow gave the run; until MLflow has heard of it, the folder's name."""
        return next(iter(self.ids), self.name)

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
