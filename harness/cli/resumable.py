"""Ending a command that was cut off, and that the user can simply give again."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from harness.console import say
from harness.faults import DiskFullError
from harness.stopping import Stopped


@contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except Stopped as stop:
        say("Saved and stopped. The same command resumes.")
        raise typer.Exit(128 + stop.signal_number) from None
    except KeyboardInterrupt:
        say("Stopped. The same command resumes from the last checkpoints.")
        raise typer.Exit(128 + signal.SIGINT) from None
    except DiskFullError as error:
        say(f"error: {error}", "red")
        raise typer.Exit(1) from None
