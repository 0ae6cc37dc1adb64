"""Messages and progress on standard error. Results go to standard output."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from harness.utils import progress
from harness.utils.text import duration


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Training goes on when a reader such as `head` has left. Rich would end the process."""
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), self.file.fileno())


errors = _Console(stderr=True, markup=False, highlight=False, emoji=False)
output = _Console(markup=False, highlight=False, emoji=False)
_SECONDS_BETWEEN_LINES = 30


def say(message: str, style: str | None = None) -> None:
    errors.print(message, style=style, soft_wrap=True)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            say(f"warning: {record.getMessage()}", "yellow")
        else:
            say(record.getMessage())


class _Bars:
    """For a terminal."""

    def __init__(self) -> None:
        columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn())
        self.bars = Progress(
            *columns,
            TimeRemainingColumn(),
            console=errors,
            transient=True,
            refresh_per_second=2,
            speed_estimate_period=600,
        )

    @contextmanager
    def __call__(self, description: str, total: float | None) -> Iterator[progress.Advance]:
        bar = self.bars.add_task(description, total=total)
        self.bars.start()
        try:
            yield lambda units: self.bars.advance(bar, units)
        finally:
            self.bars.remove_task(bar)
            if not self.bars.tasks:
                self.bars.stop()


@contextmanager
def _lines(description: str, total: float | None) -> Iterator[progress.Advance]:
    """For a log file: a line now and then for each task that takes a while."""
    done, last_line = 0.0, time.monotonic()
    # The pace is measured from the first finished unit, since a task may open with a long wait for a cache.
    first: tuple[float, float] | None = None

    def advance(units: float) -> None:
        nonlocal done, last_line, first
        done, now = done + units, time.monotonic()
        if not done:
            return
        if first is None:
            first, last_line = (now, done), now
        elif now - last_line >= _SECONDS_BETWEEN_LINES and done > first[1]:
            last_line, elapsed = now, now - first[0]
            if total:
                left = elapsed * max(total - done, 0) / (done - first[1])
                say(f"{description}: {done / total:.0%}, {duration(left)} left")
            else:
                say(f"{description}: {duration(elapsed)} so far")

    yield advance


@contextmanager
def reporting_to_terminal() -> Iterator[None]:
    logger, handler = logging.getLogger("harness"), _Messages()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        with progress.shown_on(_Bars() if errors.is_terminal else _lines):
            yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = True
