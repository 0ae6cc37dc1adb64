"""Progress of long loops. Any layer may report it; only the console draws it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Advance = Callable[[float], None]
Display = Callable[[str, float | None], AbstractContextManager[Advance]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


@contextmanager
def shown_on(display: Display) -> Iterator[None]:
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


@contextmanager
def task(description: str, total: float | None) -> Iterator[Advance]:
    """Open a task of `total` units (None if unknown), and yield the function that adds finished units."""
    display = _display.get()
    if display is None:
        yield lambda units: None
    else:
        with display(description, total) as advance:
            yield advance
