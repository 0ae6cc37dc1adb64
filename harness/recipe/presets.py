"""The values that a run starts from: its method's presets, and its data set's."""

from functools import cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from harness.recipe.declarations import MethodFacts


@cache
def dataset_preset(dataset: str) -> dict[str, Any]:
    path = Path(__file__).with_name("preset_files") / "datasets" / f"{dataset}.yaml"
    return YAML(typ="safe", pure=True).load(path) if path.exists() else {}


def preset(method: MethodFacts, dataset: str, task: str = "gcd") -> dict[str, Any]:
    """Each of the method's classes in turn gives its values for any run, for the task and for the data set."""
    values = dict(dataset_preset(dataset))
    for parts in method.presets:
        values |= parts.get("any", {}) | parts.get(task, {}) | dataset_preset(dataset) | parts.get(dataset, {})
    return values
