"""Which classes the benchmarks use, and in which order."""

from functools import cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML


@cache
def class_list(name: str) -> Any:
    return YAML(typ="safe", pure=True).load(Path(__file__).with_name(f"{name}.yaml"))


def semantic_shift_order(dataset: str) -> list[int]:
    """The known classes, then the hard, medium and easy novel ones."""
    return [index for group in class_list("semantic_shift")[dataset].values() for index in group]
