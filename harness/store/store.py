"""The store's folder, and finding a run's record in it."""

import logging
import time
import uuid
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock

from harness.errors import InputError, Problem
from harness.recipe import Run
from harness.store.plugin_notes import PluginNotes
from harness.store.record import Record
from harness.utils.files import digest, read_json, write_json

log = logging.getLogger(__name__)
FORMAT = 1


class Store:
    """Reading never creates anything; `create` does."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser().resolve()
        self._marker = self.folder / "store.json"
        self._records = self.folder / "records"
        self._warned_of: set[Record] = set()
        if self.folder.is_file():
            raise InputError(Problem(f"the store {self.folder} is a file", "Give --store a folder."))
        if self.exists and (found := self._format()) > FORMAT:
            message = f"the store {self.folder} has format {found}, and this version reads up to {FORMAT}"
            raise InputError(Problem(message, "Upgrade bia-harness."))

    def _format(self) -> int:
        try:
            return int(read_json(self._marker)["format"])
        except (ValueError, KeyError, TypeError):
            fix = "If this is a store, delete that file: `bia run` writes it again. If not, use another --store."
            raise InputError(Problem(f"{self._marker} is damaged, or is not ours", fix)) from None

    @property
    def exists(self) -> bool:
        return self._marker.exists()

    def require(self) -> None:
        if not self.exists:
            fix = "Run a recipe first, or name the store with --store."
            raise InputError(Problem(f"there is no store at {self.folder}", fix))

    def create(self) -> None:
        try:
            self._records.mkdir(parents=True, exist_ok=True)
            if not self.exists:
                write_json(self._marker, {"format": FORMAT})
        except OSError as error:
            raise self.unwritable(error) from None

    def unwritable(self, error: OSError) -> InputError:
        return InputError(Problem(f"cannot write to the store {self.folder}: {error.strerror}"))

    def folders(self) -> list[Record]:
        """Every record, even one whose run.json is damaged."""
        return [Record(path.parent) for path in sorted(self._records.glob("*/run.json"))]

    def records(self) -> list[Record]:
        """One damaged record must not stop the others, so it is left out with a warning."""
        whole = []
        for record in self.folders():
            try:
                whole += [record] if record.description else []
            except InputError as error:
                if record not in self._warned_of:
                    self._warned_of.add(record)
                    log.warning("A run is left out, because %s", error)
        return whole

    def record(self, name: str) -> Record:
        return Record(self._records / name)

    def record_for(self, run: Run, data: dict[str, Any], weights: str) -> Record:
        """The folder for this run on exactly these images and weights, whether or not it exists."""
        notes = self.plugin_notes()
        inputs = [notes.key_of(run), data["fingerprint"], data.get("test_fingerprint"), weights]
        inputs += filter(None, [notes.changed_files(run)])
        return self.record(f"{run.settings_key[:20]}-{digest(inputs)[:12]}")

    def plugin_notes(self) -> PluginNotes:
        return PluginNotes(self.folder, lambda: self._has_older_records)

    @cached_property
    def _has_older_records(self) -> bool:
        return any(not one.is_described or "changed_files" not in one.description for one in self.folders())

    def key_of(self, run: Run) -> str:
        """The key in the run's record. It is the run's own, unless this store knows a plug-in by an older digest."""
        return self.plugin_notes().key_of(run)

    def enrol(
        self,
        run: Run,
        recipe: str,
        data: dict[str, Any],
        weights: str,
        start: Record | None,
        tracker: str = "",
        plugins: Sequence[dict[str, Any]] = (),
    ) -> Record:
        """Make the run's record if it is new, and note where its data and weights were last seen, and where it logs."""
        with FileLock(self.folder / "store.lock"):
            notes = self.plugin_notes()
            record = self.record_for(run, data, weights)
            if record.is_described:
                description = record.description
            else:
                if earlier := record.events():
                    log.warning("%s could not be read, and is written again.", record.folder / "run.json")
                description = {
                    "uid": uuid.uuid4().hex,
                    "key": notes.key_of(run),
                    "changed_files": notes.changed_files(run),
                    "recipe": recipe,
                    "title": str(run),
                    "settings": run.settings,
                    "seed": run.seed,
                    "epochs": run.epochs,
                    "data": data,
                    "weights": weights,
                    "start": start and start.name,
                    "locations": {},
                    "tag": run.tag,
                    "created": earlier[0]["time"] / 1000 if earlier else time.time(),
                }
            seen = {"time": time.time(), "root": run.dataset.root, "weights": run.backbone.weights}
            locations = description["locations"] | {run.location: seen | run.table_places}
            latest = {"locations": locations, "tracker": tracker, "plugins": list(plugins), "is_data_checked": True}
            record.describe(description | latest)
        return record

    def set_aside(self, record: Record, folder: str = "deleted") -> None:
        """Make a run count as not done, and keep its files."""
        target = self.folder / folder / f"{record.name}-{time.time_ns()}"
        target.parent.mkdir(exist_ok=True)
        record.folder.rename(target)

    def match(self, runs: list[Run]) -> list[Record | None]:
        """Each run's record, going by what is recorded: neither data nor weights are opened.

        That is the record last used with the run's paths. Failing that it is the latest with the run's key,
        as after a move, unless the recipe itself sets several paths side by side. Failing that it is one made
        by other code, which the caller can tell by `plugin_notes().is_current`.
        """
        by_settings = defaultdict(list)
        for record in self.records():
            by_settings[record.name.partition("-")[0]].append(record)
        if not by_settings:
            return [None] * len(runs)
        siblings = defaultdict(list)
        for run in runs:
            siblings[run.settings_key].append(run)
        notes = self.plugin_notes()
        return [_best(run, by_settings[run.settings_key[:20]], siblings[run.settings_key], notes) for run in runs]


def _best(run: Run, records: list[Record], siblings: list[Run], notes: PluginNotes) -> Record | None:
    if any(sibling.location != run.location for sibling in siblings):
        records = [record for record in records if run.location in record.description["locations"]]
    others = {notes.key_of(sibling) for sibling in siblings} - {notes.key_of(run)}

    def preference(record: Record) -> tuple[bool, float, float]:
        seen = {place: entry["time"] for place, entry in record.description["locations"].items()}
        return notes.is_current(run, record), seen.get(run.location, 0), max(seen.values())

    return max(
        (record for record in records if record.description["key"] not in others),
        key=preference,
        default=None,
    )
