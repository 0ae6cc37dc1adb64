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
_TO_PREDICT = "preds?|predict(ions?)?|infer(ence)?|unlabell?ed|submissions?"


def split_in(name: str) -> str | None:
    """Returns "train" or one of `TEST_NAMES` for such names as Training, seg_test, trainLabels and val2017."""
    found = {_SPLITS[word] for word in _words(name) if word in _SPLITS}
    return found.pop() if len(found) == 1 else None


def other_words(name: str) -> list[str]:
    """What a name says besides its split: seg_train goes with seg_test, and `train station` not with `test tube`."""
    return [word for word in _words(name) if word not in _SPLITS]


def is_to_predict(name: str) -> bool:
    return any(re.fullmatch(_TO_PREDICT, word) for word in _words(name))


def _words(name: str) -> list[str]:
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return [*filter(None, (re.sub("(dataset|set|data|images|imgs|labels|split)$", "", word) for word in words))]


def is_test(name: str) -> bool:
    return split_in(name) in TEST_NAMES


def tests_in_order(things: Iterable[Named], name_of: Callable[[Named], str]) -> list[Named]:
    """Returns those that are named as a test split, the most plainly named first."""

    def rank(thing: Named) -> tuple[bool, int]:
        return name_of(thing).lower() not in TEST_NAMES, TEST_NAMES.index(split_in(name_of(thing)))

    return sorted((thing for thing in things if is_test(name_of(thing))), key=rank)
