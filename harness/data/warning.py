"""Warnings about data, which is read again for each split of it."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

log = logging.getLogger(__name__)
_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


def warn_once(warning: str) -> None:
    if (warnings := _collected.get()) is None:
        _log_once(warning)
    elif warning not in warnings:
        warnings.append(warning)


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Meanwhile warnings go into the list, and are not logged."""
    warnings: list[str] = []
    token = _collected.set(warnings)
    try:
        yield warnings
    finally:
        _collected.reset(token)


@cache
def _log_once(warning: str) -> None:
    log.warning("%s", warning)


def first_few(words: Sequence[str], most: int = 5) -> str:
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")
