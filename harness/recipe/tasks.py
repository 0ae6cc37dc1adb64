"""What `dataset.task` means for a run's method and settings."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from harness.recipe.components import Component, built_in

# The settings that say nothing under a task.
IDLE_SETTINGS = {
    "gcd": ("dataset.test_fraction",),
    "ncd": ("dataset.labelled_fraction",),
    "supervised": ("dataset.labelled_fraction", "dataset.known_classes"),
}
# Those that need every image's class.
SPLIT_SETTINGS = tuple(
    f"dataset.{name}" for name in ("known_classes", "labelled_fraction", "max_per_class", "imbalance")
)


@cache
def under_task(method: Component, task: str) -> Component:
    """The method in the form that it takes for this task. With nothing to discover, that is its first stage."""
    if task == "supervised" and method.facts["starts_from"]:
        first = built_in("method")[method.facts["starts_from"]]
        return replace(first, name=method.name, facts=first.facts | {"title": method.title})
    if task == "gcd" and method.facts["under_gcd"]:
        return replace(method, facts=method.facts | method.facts["under_gcd"])
    return method


def method_misfit(method: Component, task: str) -> tuple[str, str] | None:
    """A message and its fix, if the method has no form for the task."""
    if task in method.facts["tasks"]:
        return None
    others = [one.name for one in built_in("method").values() if task in one.facts["tasks"]]
    fix = f"Set dataset.task: {' or '.join(method.facts['tasks'])}, or use one of {', '.join(others)}."
    return f"{method.portable_name} has no form for the task '{task}'", fix


def unknown_k_keys(settings: dict[str, Any]) -> Iterator[str]:
    """The settings that would estimate or change K, under a task that gives it."""
    if settings["dataset.task"] != "gcd":
        yield from (key for key in ("evaluate.k", "method.k") if settings.get(key, "known") != "known")
