"""Ctrl-C and SIGTERM, put off until the runs can be saved."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_requested: int | None = None


class Stopped(KeyboardInterrupt):
    """The process was asked to stop, and has saved what it could."""

    def __init__(self, signal_number: int = signal.SIGINT) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


def request(signal_number: int = signal.SIGTERM) -> None:
    """Stop at the next `check`. Any thread may ask."""
    global _requested
    _requested = signal_number


def check() -> None:
    """Call this wherever every run is between two steps."""
    global _requested
    if _requested is not None:
        number, _requested = _requested, None
        raise Stopped(number)


@contextmanager
def at_once() -> Iterator[None]:
    """SIGTERM acts as Ctrl-C does, so that `finally` blocks run."""

    def stop(number: int) -> None:
        raise Stopped(number)

    with _handling(stop):
        yield


@contextmanager
def deferred() -> Iterator[None]:
    """A signal waits for the next `check`. A second Ctrl-C does not wait; schedulers repeat SIGTERM, so that does."""
    interrupts = 0

    def stop(number: int) -> None:
        nonlocal interrupts
        interrupts += number == signal.SIGINT
        if interrupts > 1:
            raise KeyboardInterrupt  # and not Stopped, since a run may be halfway through a step
        request(number)

    global _requested
    try:
        with _handling(stop):
            yield
    except KeyboardInterrupt:
        _requested = None  # it has been obeyed, and must not stop the next launch
        raise
    check()


def leave_signals_to_parent(_: int = 0) -> None:
    """For an image loader. Terminals and schedulers signal every process, and its death would break the last step."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":
        parent = os.getppid()

        def obey_parent() -> None:
            while signal.sigwaitinfo({signal.SIGTERM}).si_pid != parent:
                pass
            os._exit(0)

        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        threading.Thread(target=obey_parent, daemon=True).start()


@contextmanager
def _handling(stop: Callable[[int], None]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    owner = os.getpid()

    def handle(number: int, frame: object) -> None:
        if os.getpid() == owner:  # and not a forked image loader
            stop(number)

    earlier = {number: signal.signal(number, handle) for number in _SIGNALS}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
