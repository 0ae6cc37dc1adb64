"""A plug-in that calls `sys.exit` has failed, as one that raises has."""

import signal
import traceback
from collections.abc import Iterator
from contextlib import contextmanager


class ExitError(RuntimeError):
    """Code that the harness had called tried to end the process."""


@contextmanager
def exits_as_errors() -> Iterator[None]:
    """An exit from a signal's handler still ends the process, since that is how Slurm's jobs leave."""
    try:
        yield
    except SystemExit as stop:
        handlers = {getattr(signal.getsignal(number), "__code__", None) for number in signal.valid_signals()}
        frames = [*traceback.walk_tb(stop.__traceback__)]
        if any(frame.f_code in handlers for frame, _ in frames):
            raise
        frame, line = frames[-1]
        raise ExitError(f"sys.exit({stop.code!r}) was called at {frame.f_code.co_filename}:{line}") from stop
