"""Ending a command that was cut off, and that the user can simply give again."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from harness.runtime.stopping import Stopped
from harness.utils.console import say


@contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as stop:
        say("Stopped. The same command resumes from what was saved.")
        raise typer.Exit(128 + (stop.signal_number if isinstance(stop, Stopped) else signal.SIGINT)) from None
