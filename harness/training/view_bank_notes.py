"""Recording in a run's journal which view bank it read."""

import logging

from harness.store.history import History
from harness.store.journal import event
from harness.store.record import Record

log = logging.getLogger(__name__)


def note_bank(record: Record, bank: dict[str, str], is_resumed: bool) -> None:
    """A run that is resumed on another bank lists both."""
    before = History.of(record).notes
    notes = {f"view_bank_{name}": value for name, value in bank.items()}
    if is_resumed:
        earlier = {name: before.get(name, "unrecorded") for name in notes}
        if earlier["view_bank_checksum"].endswith(bank["checksum"]):
            return
        log.warning(
            "%s began on another view bank than this one, so it will not end exactly as an unbroken run would.",
            record.description["title"],
        )
        notes = {name: f"{earlier[name]}, then {value}" for name, value in notes.items()}
    if not notes.items() <= before.items():
        record.append(event("noted", notes=notes))
