"""A regularizer's strength is its `weight` or its `gradient_share`, whichever was written later."""

from typing import Any

from harness.errors import InputError
from harness.recipe.assignments import Assignment
from harness.recipe.catalogue import Choice, value_of
from harness.recipe.components import Component
from harness.recipe.schema import GRADIENT_SHARE, WEIGHT
from harness.recipe.values import common_settings

STRENGTH_KEYS = _WEIGHT_KEY, _SHARE_KEY = f"regularizer.{WEIGHT}", f"regularizer.{GRADIENT_SHARE}"


def is_share(component: Component, values: dict[str, Any]) -> bool:
    return GRADIENT_SHARE not in component.settings and values.get(GRADIENT_SHARE) is not None


def unused_strengths(choice: Choice, assignments: list[Assignment], written: dict[str, Assignment]) -> set[str]:
    """The keys to leave out of a run's settings."""
    if isinstance(choice, Component) and GRADIENT_SHARE in choice.settings:
        return set()
    weight, share = written.get(_WEIGHT_KEY), written.get(_SHARE_KEY)
    if not share or value_of(share, common_settings("regularizer")[GRADIENT_SHARE]) is None:
        return {_SHARE_KEY}
    if not weight:
        return {_WEIGHT_KEY}
    first, second = sorted(map(assignments.index, (weight, share)))
    is_one_mapping = not any(one.is_name or not one.beside_name for one in assignments[first : second + 1])
    if is_one_mapping:
        raise InputError(share.node.problem(_SHARE_KEY, "takes the place of weight, which is given too", "Keep one."))
    return {assignments[first].key}
