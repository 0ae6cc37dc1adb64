"""Sorting things into groups, and finding what differs within them."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """Groups in the order of their first items."""
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def varying(groups: Iterable[Sequence[Mapping[str, Any]]], count_absent: bool = False) -> list[str]:
    """The keys that take more than one value within some group."""
    return list(
        dict.fromkeys(
            key
            for group in groups
            for key in dict.fromkeys(key for member in group for key in member)
            if len({member.get(key) for member in group if count_absent or key in member}) > 1
        )
    )


def even_parts(items: Sequence[Item], most: int) -> list[Sequence[Item]]:
    """The fewest consecutive parts of at most `most` items, so sized that the last is not a stray."""
    if not items:
        return []
    size = -(-len(items) // -(-len(items) // most))
    return [items[start : start + size] for start in range(0, len(items), size)]
