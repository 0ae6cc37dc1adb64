"""A worker process. Assignments come on standard input, and messages and results go back on standard output."""

import logging
import os
import pickle
import queue
import signal
import sys
import threading
from contextlib import suppress
from typing import Any, BinaryIO


class _Launcher(logging.Handler):
    """Takes over both pipes, so that what a plug-in prints or reads cannot mix with them."""

    def __init__(self) -> None:
        super().__init__()
        self._input: BinaryIO = os.fdopen(os.dup(0), "rb")
        self._output = os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self.assignments: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen(self) -> None:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                self.assignments.put(pickle.load(self._input))
        # The launcher has died or hung up: save and stop. On Windows, os.kill would run no handler.
        if sys.platform == "win32":
            signal.raise_signal(signal.SIGTERM)
        else:
            os.kill(os.getpid(), signal.SIGTERM)

    def send(self, kind: str, content: object) -> None:
        with suppress(BrokenPipeError), open(self._output, "wb", closefd=False) as pipe:
            pickle.dump((kind, content), pipe)

    def emit(self, record: logging.LogRecord) -> None:
        self.send("log", (record.levelno, record.getMessage()))


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # until there is something to save
    launcher, logger = _Launcher(), logging.getLogger("harness")
    logger.addHandler(launcher)
    logger.setLevel(logging.INFO)
    from harness.execution.remote import FOR_THE_LAUNCHER, carry_out

    threading.Thread(target=launcher.listen, daemon=True).start()
    while True:
        assignment = launcher.assignments.get()
        try:
            launcher.send("result", carry_out(assignment))
        except FOR_THE_LAUNCHER as error:
            launcher.send("error", error)
        except KeyboardInterrupt:
            sys.stdout.flush()
            os._exit(128 + signal.SIGTERM)  # an orderly exit would wait for the thread that reads the pipe


if __name__ == "__main__":
    main()
