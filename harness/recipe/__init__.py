"""From a YAML recipe to its runs. Nothing here imports torch, except to read a user's plug-in."""

from harness.recipe.loading import Recipe, load_recipe
from harness.recipe.runs import Run

__all__ = ["Recipe", "Run", "load_recipe"]
