"""What a run's journal adds up to."""

from dataclasses import dataclass
from typing import Any

from harness.store.journal import Event
from harness.store.record import Record

# The note of a run whose view bank has the first release's crops.
BY_POSITION = {"view_bank_crops": "by position"}


@dataclass(frozen=True)
class History:
    record: Record
    events: list[Event]

    @classmethod
    def of(cls, record: Record) -> "History":
        return cls(record, record.events())

    def all(self, kind: str) -> list[Event]:
        return [entry for entry in self.events if entry["event"] == kind]

    def last(self, kind: str) -> Event | None:
        return next((entry for entry in reversed(self.events) if entry["event"] == kind), None)

    @property
    def epochs_done(self) -> int:
        return max((entry["step"] for entry in self.all("epoch")), default=0)

    @property
    def scores(self) -> dict[str, Event]:
        return {entry["scoring"]: entry for entry in self.all("scored")}

    @property
    def environment(self) -> dict[str, Any]:
        """Where the final weights were trained, or the latest attempt if there are none yet."""
        trained = self.last("trained")
        earlier = self.events[: self.events.index(trained)] if trained else self.events
        return next((entry["environment"] for entry in reversed(earlier) if entry["event"] == "started"), {})

    def status(self, scorings: list[str] | None = None) -> str:
        """`finished` once the run has these scorings, or any if none are named."""
        scores = self.scores
        if all(name in scores for name in scorings) if scorings else scores:
            return "finished"
        if self.last("diverged"):
            return "diverged"
        if (latest := self._latest.get("event")) in ("failed", "pruned"):
            return latest
        return "running" if latest and self.record.is_held() else "pending"

    def status_for(self, wanted: dict[str, str]) -> str:
        """`wanted` is a run's `scorings()`. One that only awaits a further scoring has finished."""
        status = self.status(list(wanted.values()))
        return "finished" if status == "pending" and wanted["known"] in self.scores else status

    @property
    def _latest(self) -> Event:
        return next((entry for entry in reversed(self.events) if entry["event"] != "noted"), {})

    @property
    def notes(self) -> dict[str, Any]:
        return {name: value for entry in self.all("noted") for name, value in entry["notes"].items()}

    @property
    def has_crops_by_position(self) -> bool:
        """Ask this of a run with a view bank. The first release drew every bank so, and noted neither it nor TF32."""
        if "view_bank_checksum" in (notes := self.notes):
            return BY_POSITION.items() <= notes.items()
        has_begun = bool(self.epochs_done) or self.record.checkpoint.exists()
        started = (entry["environment"] for entry in self.all("started"))
        return self.record.is_from_first_release and has_begun and any("tf32" not in one for one in started)

    @property
    def message(self) -> str:
        """Why the latest attempt stopped, if it went wrong."""
        return self._latest.get("message", "")
