"""What runs on a Slurm node: train, and when the time is up or the node is wanted, save and queue again."""

import os
import pickle
import shutil
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from harness.execution.executors.slurm_queue import QueueError, squeue
from harness.runtime import stopping
from harness.utils.console import reporting_to_terminal, say

SECONDS_OF_WARNING = 120
# A job that is in a long computation is queued again without saving. Slurm's warning may come a little late.
_SECONDS_TO_SAVE = 80
_WANTS_REQUEUE = 75
# These lines end the job's script, which runs outside any container. They queue again for a job that has no scontrol.
SCRIPT_ENDING = [
    "status=$?",
    f'[ $status = {_WANTS_REQUEUE} ] && [ "$(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%T)" = RUNNING ] &&',
    '  scontrol requeue "$SLURM_JOB_ID"',
    "exit $status",
]


class SlurmJob:
    def __call__(self, assignment: bytes) -> None:
        """It comes pickled, since a warning would kill the job while submitit was still importing torch to read it."""
        from submitit import JobEnvironment

        from harness.execution.remote import FOR_THE_LAUNCHER, carry_out

        warning = JobEnvironment._usr_sig()
        # submitit's own handler queues the job again and exits, wherever it finds the process.
        handler: Any = signal.getsignal(warning)
        has_clients = all(map(shutil.which, ("scontrol", "squeue")))

        def requeue() -> None:
            with suppress(FileNotFoundError):  # raised for scontrol, once submitit has counted this try
                handler(warning, None)
            sys.exit(_WANTS_REQUEUE)

        was_warned = _on_warning(warning, requeue)
        try:
            with reporting_to_terminal():
                carry_out(pickle.loads(assignment))
        except stopping.Stopped:
            signal.alarm(0)
            say("Saved.")
            if was_warned() or not has_clients or _is_still_running():
                requeue()
            sys.exit(128 + signal.SIGTERM)
        except FOR_THE_LAUNCHER as error:
            sys.exit(f"error: {error}")
        finally:
            signal.alarm(0)
            signal.signal(warning, signal.SIG_IGN)

    def checkpoint(self, assignment: bytes) -> Any:
        """submitit's name for "what to queue again". The runs' own checkpoints hold the progress."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, assignment)


def _on_warning(warning: int, give_up: Callable[[], None]) -> Callable[[], bool]:
    """Stop as for SIGTERM. Returns a way to ask whether the warning has come."""
    owner, warned = os.getpid(), False

    def handle(number: int, frame: object) -> None:
        nonlocal warned
        if os.getpid() == owner and not warned:  # and not a forked image loader
            warned = True
            signal.signal(signal.SIGALRM, lambda number, frame: give_up())
            signal.alarm(_SECONDS_TO_SAVE)
            signal.raise_signal(signal.SIGTERM)

    signal.signal(warning, handle)
    return lambda: warned


def _is_still_running() -> bool:
    """After SIGTERM, a job in its grace time before pre-emption is, and one that was cancelled is not."""
    with suppress(QueueError, KeyError):
        return squeue(f"--jobs={os.environ['SLURM_JOB_ID']}", "--format=%T") == ["RUNNING"]
    return False
