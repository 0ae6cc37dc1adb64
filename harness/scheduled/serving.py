"""Starting a job at its times, in a container, which has no cron of its own."""

import logging
import signal
import subprocess
import sys
import time
from datetime import datetime
from types import FrameType
from typing import NoReturn

from harness.scheduled.cron import Cron

log = logging.getLogger(__name__)
_LONGEST_SLEEP = 30


def serve(cron: Cron, arguments: list[str]) -> NoReturn:
    """Each turn is a new process, so it runs the code and recipe of that night, and its crash ends nothing else."""
    turn: subprocess.Popen[bytes] | None = None
    stopped_by = 0

    def stop(number: int, _: FrameType | None) -> None:
        nonlocal stopped_by
        stopped_by = number
        if turn is None:
            sys.exit(128 + number)
        turn.send_signal(number)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    while not stopped_by:
        now = datetime.now()
        due = cron.next_after(now).replace(fold=now.fold)  # in the hour that repeats, its first pass is over
        log.info("The next job starts at %s.", f"{due.astimezone():%Y-%m-%d %H:%M %Z}")
        while (left := due.timestamp() - time.time()) > 0:
            time.sleep(min(left, _LONGEST_SLEEP))  # the clock may be set, or the machine may sleep
        # In a session of its own, or Ctrl-C would reach it twice and stop it without saving.
        turn = subprocess.Popen([sys.executable, "-P", "-m", "harness", *arguments], start_new_session=True)
        log.info("The job ended with exit status %d.", turn.wait())
        turn = None
    sys.exit(128 + stopped_by)
