"""The authors' settings for each method and data set."""

from functools import cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML


@cache
def _file(kind: str, name: str) -> dict[str, Any]:
    path = Path(__file__).with_name("preset_files") / kind / f"{name}.yaml"
    return YAML(typ="safe", pure=True).load(path) if path.exists() else {}


def dataset_preset(dataset: str) -> dict[str, Any]:
    return _file("datasets", dataset)


@cache
def preset(method: str, dataset: str, task: str = "gcd") -> dict[str, Any]:
    """Dotted settings: those of the method that it is `like`, its own, the task's, the data set's, the pair's."""
    parts = _file("methods", method)
    inherited = preset(parts["like"], dataset, task) if "like" in parts else {}
    return inherited | parts.get("any", {}) | parts.get(task, {}) | dataset_preset(dataset) | parts.get(dataset, {})
