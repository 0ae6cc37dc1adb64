"""A name on the command line replaces its axis."""

import pytest

from harness.planning.plan import recipe_warnings
from harness.recipe import load_recipe

GRID = {
    "method": [{"name": "cms", "neighbours": 4}, "simgcd"],
    "regularizer": ["bia", {"name": "bia", "rows": "all"}, {"name": "vicreg", "weight": 0.1}],
}


@pytest.mark.parametrize(
    ("overrides", "lost"),
    [
        (["method=cms"], ["method.neighbours"]),
        (["method.name=cms", "regularizer=vicreg"], ["method.neighbours", "regularizer.weight"]),
        (["method=cms", "method.neighbours=6"], []),
        (["method={name: cms, neighbours: 4}"], []),
        (["method=CMS"], ["method.neighbours"]),
        (["regularizer=vicreg", "regularizer.gradient_share=0.1"], []),
        (["regularizer=vicreg", "grid.regularizer.weight=[1, 2]"], []),
        (["method=gcd", "regularizer=bia"], []),
    ],
)
def test_settings_that_are_dropped_with_the_axis_are_warned_of(overrides, lost):
    recipe = load_recipe({"dataset": "digits", "grid": GRID}, overrides)
    warnings = [warning for warning in recipe_warnings(recipe) if "replaces the grid's axis" in warning]
    assert len(warnings) == len(lost)
    assert all(key in warning for key, warning in zip(lost, warnings, strict=True))
