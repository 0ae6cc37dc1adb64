"""Telling from the name of a folder, a table or a cell which split it stands for."""

import re
from collections.abc import Callable, Iterable
from typing import TypeVar

Named = TypeVar("Named")
# What people call a test split. An earlier one wins.
TEST_NAMES = ("test", "val", "valid", "validation")
_SPLITS = {"training": "train", "testing": "test", "eval": "val", "evaluation": "val", "dev": "val"} | {
    name: name for name in ("train", *TEST_NAMES)
}


def split_in(name: str) -> str | None:
    """Returns "train" or one of `TEST_NAMES` for such names as Training, seg_test, trainLabels and val2017."""
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    found = {_SPLITS.get(re.sub("(set|data|images|labels)$", "", word)) for word in words} - {None}
    return found.pop() if len(found) == 1 else None


def is_test(name: str) -> bool:
    return split_in(name) in TEST_NAMES


def tests_in_order(things: Iterable[Named], name_of: Callable[[Named], str]) -> list[Named]:
    """Returns those that are named as a test split, the most plainly named first."""

    def rank(thing: Named) -> tuple[bool, int]:
        return name_of(thing).lower() not in TEST_NAMES, TEST_NAMES.index(split_in(name_of(thing)))

    return sorted((thing for thing in things if is_test(name_of(thing))), key=rank)
