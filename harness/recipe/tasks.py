"""What `dataset.task` means for a run's method and settings."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from harness.recipe.components import Component, built_in
from harness.recipe.declarations import Form

# The settings that say nothing under a task.
IDLE_SETTINGS = {
    "gcd": (),
    "ncd": ("dataset.labelled_fraction", "dataset.scored_on"),
    "supervised": ("dataset.labelled_fraction", "dataset.scored_on", "dataset.known_classes"),
}
# Those that need every image's class.
SPLIT_SETTINGS = tuple(
    f"dataset.{name}" for name in ("known_classes", "labelled_fraction", "max_per_class", "imbalance", "scored_on")
)


def is_idle(key: str, task: str, settings: dict[str, Any]) -> bool:
    """`settings` are those that have been resolved before this key."""
    if key == "dataset.test_fraction":
        return task == "gcd" and settings.get("dataset.scored_on") != "test"
    return key in IDLE_SETTINGS[task]


@cache
def under_task(method: Component, task: str) -> Component:
    """The method in the form that it takes for this task. With nothing to discover, that is its first stage."""
    declared = method.declared
    if task == "supervised" and declared.start:
        first = declared.start.method
        return replace(first, name=method.name, facts=first.facts | {"title": method.title})
    if (form := declared.tasks.get(task, Form())) == Form():
        return method
    changed = replace(declared, trains_on=form.trains_on or declared.trains_on, ignores=declared.ignores + form.ignores)
    return replace(method, facts=method.facts | {"title": form.title or method.title}, declared=changed)


def method_misfit(method: Component, task: str) -> tuple[str, str] | None:
    """A message and its fix, if the method has no form for the task."""
    if task in method.declared.tasks:
        return None
    others = [one.name for one in built_in("method").values() if task in one.declared.tasks]
    fix = f"Set dataset.task: {' or '.join(method.declared.tasks)}, or use one of {', '.join(others)}."
    return f"{method.portable_name} has no form for the task '{task}'", fix


def unknown_k_misfits(settings: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    """The settings that would estimate or change K where it is given, each with a message and its fix."""
    task, keys = settings["dataset.task"], ("evaluate.k", "method.k")
    for key in (key for key in keys if settings.get(key, "known") != "known"):
        if task != "gcd":
            yield key, f"the task '{task}' gives the number of classes", "Remove this key, or set dataset.task: gcd."
        elif key == "evaluate.k" and settings.get("dataset.scored_on") == "test":
            fix = "Remove this key, or set dataset.scored_on: unlabelled."
            yield key, "estimates K among the training images, and this run is scored on the test split", fix
