"""What keeps one report's LaTeX labels apart from another's in the same paper."""

import re

from harness.recipe import Recipe
from harness.utils.files import digest

# These leave the tables about the same thing, so a paper's references should survive them.
_IMMATERIAL = ("name", "seeds", "report.figures", "report.stale")


def label_prefix(recipe: Recipe) -> str:
    """The recipe's name and tag, and a digest of whatever else tells its reports apart."""
    name = "-".join(filter(None, (recipe.name, recipe.tag)))
    safe = re.sub(r"[^A-Za-z0-9.]+", "-", name).strip("-")[:60]
    rest = [text for text in recipe.overrides if text.partition("=")[0] not in _IMMATERIAL]
    if not recipe.source and recipe.name == "recipe":  # given in Python, with no name of its own
        rest += [*dict.fromkeys(run.cell for run in recipe.runs), repr(recipe.report.against)]
    return safe if safe == name and not rest else f"{safe}-{digest([name, sorted(rest)])[:6]}".lstrip("-")
