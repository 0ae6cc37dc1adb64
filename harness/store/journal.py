"""A run's append-only list of events, one JSON object to a line.

| `event` | Other fields |
|---|---|
| `started` | `environment`: versions, device and threads of this attempt; `cohort`: how many runs it had |
| `epoch` | `step` (epochs finished), `metrics` |
| `trained` | `step`, `metrics`; the final weights are saved |
| `scored` | `step`, `scoring`, `metrics`, `protocol`, `uses_hidden_labels`, and with known K `eigenvalues` |
| `diverged`, `failed`, `pruned` | `message` |
| `noted` | `notes`: what a search says of the run, by name |

Each also has `time`, in milliseconds since 1970. A score may have `heat_maps`: the class in each column of
heat-maps.jpg.
"""

import json
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic_core import from_json

Event = dict[str, Any]


def event(kind: str, **fields: Any) -> Event:
    return {"event": kind, "time": time.time_ns() // 1_000_000, **fields}


def read(path: Path) -> list[Event]:
    """Every whole line. One that a crash cut short was never written."""
    try:
        lines = path.read_bytes().split(b"\n")[:-1]
    except FileNotFoundError:
        return []
    try:
        return from_json(b"[%b]" % b",".join(lines))  # a report may read half a million lines
    except ValueError:
        return [entry for line in lines for entry in _whole(line)]


def _whole(line: bytes) -> list[Event]:
    """After a power cut, some file systems leave zeros where a line was being written."""
    try:
        entry = from_json(line.rpartition(b"\0")[2])
    except ValueError:
        return []
    return [entry] if isinstance(entry, dict) and "event" in entry else []


def append(path: Path, events: Iterable[Event]) -> None:
    """Only the holder of the run's lock may call this."""
    with path.open("ab+") as file:
        file.seek(max(file.tell() - 1, 0))
        if file.read(1) not in (b"", b"\n"):
            file.seek(0)
            file.truncate(file.read().rfind(b"\n") + 1)
        file.write("".join(json.dumps(entry) + "\n" for entry in events).encode())
        file.flush()
        os.fsync(file.fileno())
