"""Recording in a run's journal which view bank and evaluation cache it read."""

import logging

from harness.store.history import BY_POSITION, History
from harness.store.journal import event
from harness.store.record import Record

log = logging.getLogger(__name__)


def note_bank(record: Record, bank: dict[str, str], is_resumed: bool, crops_by_position: bool = False) -> None:
    """A run that is resumed on another bank lists both."""
    before = History.of(record).notes
    notes = {f"view_bank_{name}": value for name, value in bank.items()}
    if is_resumed and ("view_bank_checksum" in before or not crops_by_position):
        earlier = {name: before.get(name, "unrecorded") for name in notes}
        if earlier["view_bank_checksum"].endswith(bank["checksum"]):
            return
        log.warning(
            "%s began on another view bank than this one, so it will not end exactly as an unbroken run would.",
            record.description["title"],
        )
        notes = {name: f"{earlier[name]}, then {value}" for name, value in notes.items()}
    notes |= BY_POSITION if crops_by_position else {}
    if not notes.items() <= before.items():
        record.append(event("noted", notes=notes))


def note_evaluation_cache(record: Record, makers: set[str]) -> None:
    """Those of earlier attempts stay listed."""
    before = {*filter(None, History.of(record).notes.get("evaluation_cache_made_by", "").split("; "))}
    if not makers <= before:
        record.append(event("noted", notes={"evaluation_cache_made_by": "; ".join(sorted(makers | before))}))
