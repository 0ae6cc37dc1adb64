"""Which Slurm job was given a run, and what has become of it."""

import os
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from harness.store.record import Record
from harness.store.store import Store
from harness.utils.files import read_json, write_json

_FILE = "slurm.json"


class QueueError(OSError):
    """squeue is not here, or gave no answer."""


@dataclass(frozen=True)
class Submission:
    """`clusters` is empty for the cluster that this machine belongs to."""

    job_id: str
    name: str
    clusters: str = ""

    @classmethod
    def of(cls, record: Record) -> "Submission | None":
        try:
            noted = read_json(record.folder / _FILE)
        except (FileNotFoundError, ValueError):  # the run's lock still keeps a second job from training it too
            return None
        # A job trains in the folder that it was given, and not in a copy.
        is_here = noted["folder"] == str(record.folder)
        return cls(noted["job_id"], noted["name"], noted.get("clusters", "")) if is_here else None

    def note(self, record: Record) -> None:
        write_json(record.folder / _FILE, vars(self) | {"folder": str(record.folder)})

    def log(self, store: Path) -> Path:
        return store / "slurm" / self.job_id / f"{self.job_id}_0_log.out"


def queued(submissions: Iterable[Submission]) -> dict[str, str]:
    """The state of each of these jobs that has not ended, by its id."""
    wanted = set(submissions)
    states: dict[str, str] = {}
    for clusters in {submission.clusters for submission in wanted}:
        # By name, since squeue fails for an id that Slurm has forgotten, and ids are used again.
        names = ",".join({submission.name for submission in wanted})
        lines = squeue(f"--name={names}", "--format=%i %j %T", *([f"--clusters={clusters}"] if clusters else []))
        jobs = (line.split() for line in lines if line.strip() and not line.startswith("CLUSTER:"))
        states |= {job_id: state for job_id, name, state in jobs if Submission(job_id, name, clusters) in wanted}
    return states


def waiting_in_slurm(store: Store) -> set[Record]:
    """Between two stretches a job holds no lock. Where Slurm cannot be asked, any unfinished run may be waiting."""
    unfinished = (record for record in store.records() if record.checkpoint.exists() and not record.weights.exists())
    submissions = {record: submission for record in unfinished if (submission := Submission.of(record))}
    try:
        alive = queued(submissions.values())
    except QueueError:
        return set(submissions)
    return {record for record, submission in submissions.items() if submission.job_id in alive}


def squeue(*arguments: str) -> list[str]:
    # A user's SQUEUE_STATES or SQUEUE_PARTITION would hide jobs.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    command = ["squeue", "--noheader", "--all", *arguments]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=60, env=environment)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise QueueError(f"squeue gave no answer: {error}") from None
    if answer.returncode:
        raise QueueError(f"squeue failed: {answer.stderr.strip()}")
    return answer.stdout.splitlines()
