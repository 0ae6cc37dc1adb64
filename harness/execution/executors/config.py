"""The file that `--executor-config` names: what to ask of a cluster for each cohort."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from annotated_types import Le

from harness.bounds import Count, NonNegative, Positive, Whole
from harness.errors import InputError, Problem, collecting, suggest
from harness.recipe.values import Setting
from harness.recipe.yaml_tree import Node, read_file


@dataclass(frozen=True)
class ClusterConfig:
    """`time_limit` is in minutes, and `memory` in bytes."""

    cpus: int | None = None
    gpus: float | None = None
    memory: int | None = None
    env: dict[str, str] = field(default_factory=dict)
    # Slurm's
    partition: str | None = None
    account: str | None = None
    time_limit: int = 240
    requeues: int = 50
    setup: list[str] = field(default_factory=list)
    python: str | None = None
    sbatch: dict[str, str | bool] = field(default_factory=dict)
    # Ray's
    resources: dict[str, float] = field(default_factory=dict)
    autoscaling: bool = False


Reader = Callable[[str, Node], Any]


def _line(key: str, node: Node) -> str:
    if isinstance(node.value, dict | list) or "\n" in node.text.strip():
        raise InputError(node.problem(key, "should be one line of text"))
    return node.text.strip()


def _minutes(key: str, node: Node) -> int:
    text, seconds = _line(key, node).lower(), 0.0
    if found := re.fullmatch(r"(\d+(?:\.\d+)?) *(m|min|minutes?|h|hours?|d|days?)?", text):
        seconds = float(found[1]) * {"m": 60, "h": 3600, "d": 86400}[(found[2] or "m")[0]]
    # Two parts alone are minutes and seconds to Slurm, and hours and minutes to most people: refuse them.
    elif found := re.fullmatch(r"(\d+)-(\d+)(?::(\d+)(?::(\d+))?)?|(\d+):(\d+):(\d+)", text):
        lengths = (86400, 3600, 60, 1, 3600, 60, 1)
        seconds = sum(int(part or 0) * length for part, length in zip(found.groups(), lengths, strict=True))
    if seconds < 180:
        fix = "Write at least 3 minutes, as 90 (minutes), 4h, 04:00:00 or 2-00:00:00."
        raise InputError(node.problem(key, f"cannot be '{node.text}'", fix))
    return math.ceil(seconds / 60)


def _bytes(key: str, node: Node) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) *([MGT])(?:I?B?)", _line(key, node).upper())
    if not found or not float(found[1]):
        raise InputError(node.problem(key, f"cannot be '{node.text}'", "Give an amount with its unit, such as 32G."))
    return round(float(found[1]) * 1024 ** (2 + "MGT".index(found[2])))


def _commands(key: str, node: Node) -> list[str]:
    items = node.value if isinstance(node.value, list) else [node]
    if wrong := [item for item in items if isinstance(item.value, dict | list)]:
        raise InputError(wrong[0].problem(key, "should be shell commands", "Put quotes around a line that has ': '."))
    return [line for item in items for line in item.text.splitlines()]


def _mapping(names: str, read: Reader) -> Reader:
    def read_all(key: str, node: Node) -> dict[str, Any]:
        if not isinstance(node.value, dict):
            raise InputError(node.problem(key, "should be a mapping", f"Write {key}: {{name: value}}."))
        if wrong := [name for name in node.value if not re.fullmatch(names, name)]:
            raise InputError(node.value[wrong[0]].problem(key, f"'{wrong[0]}' cannot be a name here"))
        return {name: read(f"{key}.{name}", item) for name, item in node.value.items()}

    return read_all


def _sbatch_options(key: str, node: Node) -> dict[str, str | bool]:
    def value(key: str, node: Node) -> str | bool:
        return node.value is not False if node.value is None or isinstance(node.value, bool) else _line(key, node)

    given = _mapping(r"(--)?[a-z][\w-]*", value)(key, node)
    options = {name.removeprefix("--").replace("_", "-"): text for name, text in given.items() if text is not False}
    for name in options:
        if name in _OTHER_NAMES or name in _SET_BY_US or name in ("partition", "account", "gpus"):
            fix = "The harness sets it." if name in _SET_BY_US else f"Write '{_OTHER_NAMES.get(name, name)}' above."
            raise InputError(node.problem(f"{key}.{name}", "cannot be given here", fix))
    return options


_SHARED: dict[str, Reader] = {
    "cpus": Setting(Count).read,
    "memory": _bytes,
    "env": _mapping(r"[A-Za-z_][A-Za-z0-9_]*", _line),
}
_READERS: dict[str, dict[str, Reader]] = {
    "local": {},
    "ray": _SHARED
    | {
        "gpus": Setting(Annotated[NonNegative, Le(1)]).read,
        "resources": _mapping(r".+", Setting(Positive).read),
        "autoscaling": Setting(bool).read,
    },
    "slurm": _SHARED
    | dict.fromkeys(("partition", "account", "python"), _line)
    | {
        "gpus": Setting(Annotated[Whole, Le(1)]).read,
        "time_limit": _minutes,
        "requeues": Setting(Whole).read,
        "setup": _commands,
        "sbatch": _sbatch_options,
    },
}
# What sbatch and submitit call the same things.
_OTHER_NAMES = {"time": "time_limit", "timeout-min": "time_limit", "mem": "memory", "mem-gb": "memory"}
_OTHER_NAMES |= {"cpus-per-task": "cpus", "gpus-per-node": "gpus"}
_SET_BY_US = ("array", "dependency", "error", "job-name", "nodes", "ntasks", "ntasks-per-node", "output", "signal")


def read_config(path: str | Path | None, executor: str) -> ClusterConfig:
    """Raises InputError with every mistake that it finds."""
    if path is None:
        return ClusterConfig()
    problems: list[Problem] = []
    root, readers, values = read_file(Path(path).expanduser(), problems), _READERS[executor], {}
    if not isinstance(root.value, dict | None):
        raise InputError(root.problem("", "is not a mapping", "Write lines such as 'partition: gpu'."))
    for written, node in (root.value or {}).items():
        key = written.lower().replace("-", "_")
        with collecting(problems):
            if key not in readers:
                raise InputError(_unknown(written, node, executor))
            if node.value is not None:
                values[key] = readers[key](key, node)
    if problems:
        raise InputError(*problems)
    return ClusterConfig(**values)


def _unknown(key: str, node: Node, executor: str) -> Problem:
    readers = _READERS[executor]
    if owners := [name for name, own in _READERS.items() if key in own]:
        return node.problem(key, f"does not apply to --executor {executor}", f"It is for {' and '.join(owners)}.")
    meant = _OTHER_NAMES.get(key.lstrip("-").replace("_", "-").removeprefix("slurm-"), key)
    fix = suggest(meant, readers) if readers else "The local executor has no settings; add --executor ray or slurm."
    if executor == "slurm" and not fix.startswith("Did"):
        fix += f" Any other option of sbatch goes under sbatch: {{{key}: ...}}."
    return node.problem(key, "unknown key", fix)
