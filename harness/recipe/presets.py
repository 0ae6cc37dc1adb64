"""The authors' settings for each method and data set."""

from functools import cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML


@cache
def _file(kind: str, name: str) -> dict[str, Any]:
    path = Path(__file__).with_name("preset_files") / kind / f"{name}.yaml"
    return YAML(typ="safe", pure=True).load(path) if path.exists() else {}


@cache
def preset(method: str, dataset: str) -> dict[str, Any]:
    """Dotted settings: the method's for any data, then the data set's own, then the pair's."""
    by_dataset = _file("methods", method)
    return by_dataset.get("any", {}) | _file("datasets", dataset) | by_dataset.get(dataset, {})
