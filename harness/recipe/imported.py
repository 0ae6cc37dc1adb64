"""The runs that stand for results from other code."""

from functools import cache

from harness.recipe.components import Component
from harness.recipe.schema import NO_REGULARIZER

# Only an imported run has this setting. A recipe cannot write it.
IMPORTED = "imported"
# What an imported run takes over from a run of its recipe. Nothing is known of how it was trained.
_TAKEN_OVER = ("backbone.name", "backbone.weights", "backbone.checkpoint_key", "evaluate.k", "evaluate.metrics", "vary")


def marked(name: str) -> str:
    return f"{name} (imported)"


@cache
def imported_method(name: str) -> Component:
    """Its title carries the mark, which therefore shows in every table, figure and sentence."""
    return Component(name, "Results from other code.", {}, {"title": marked(name)}, "", "")


def imported_settings(like: dict[str, object], name: str) -> dict[str, object]:
    kept = {key: value for key, value in like.items() if key.startswith("dataset.") or key in _TAKEN_OVER}
    return kept | {"method.name": name, "regularizer.name": NO_REGULARIZER, IMPORTED: True}
