"""Cohorts as Slurm jobs, through submitit. Once they are submitted, they need no launcher and no server."""

import logging
import math
import os
import pickle
import re
import shlex
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from filelock import FileLock

from harness.errors import InputError, Problem
from harness.execution.executors.config import ClusterConfig
from harness.execution.executors.extras import import_extra
from harness.execution.executors.requests import Request
from harness.execution.executors.slurm_job import SCRIPT_ENDING, SECONDS_OF_WARNING, SlurmJob
from harness.execution.executors.slurm_queue import QueueError, Submission, queued
from harness.execution.options import Options
from harness.execution.payload import Packer
from harness.execution.work import Executor, Work
from harness.planning.sizing import Capacity
from harness.store.history import History
from harness.store.record import Record
from harness.utils import progress
from harness.utils.text import count

log = logging.getLogger(__name__)
_CPUS_TO_A_GPU = 8
_LONGEST_PAUSE_SECONDS = 60
_FINDING_THE_CLUSTER = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")


class Slurm(Executor):
    def __init__(self, options: Options, config: ClusterConfig, packer: Packer) -> None:
        self._submitit = import_extra("submitit", "slurm")
        if missing := [name for name in ("sbatch", "srun", "squeue") if not shutil.which(name)]:
            fix = "Launch from the cluster's login node."
            raise InputError(Problem(f"needs Slurm's {missing[0]}, which is not on the PATH", fix, "--executor slurm"))
        self._folder = packer.store.folder / "slurm"
        if found := re.search(r"[%\\'\"\n]", str(self._folder)):
            message = f"Slurm cannot write its logs under a path with {found[0]!r} in it"
            raise InputError(Problem(message, "Give --store another folder."))
        self._config, self._packer = config, packer
        self._request = Request.of(options, config, True, _CPUS_TO_A_GPU)
        self.capacity = Capacity(options.workers or 1)
        self.description = f"Slurm, with {self._request} each"

    def train(self, works: list[Work], wait: bool) -> None:
        records = [job.record for work in works for job in work.jobs]
        self._folder.mkdir(exist_ok=True)
        with FileLock(self._folder / "submitting.lock"):
            submissions = self._submit_missing(works, records)
        ids = " ".join(dict.fromkeys(submission.job_id for submission in submissions.values()))
        log.info("Slurm has the jobs %s. `scancel` stops them, and their logs are in %s.", ids, self._folder)
        if wait:
            log.info("Waiting for them. They go on if this command is stopped.")
            _wait(works, submissions)

    def _submit_missing(self, works: list[Work], records: list[Record]) -> dict[Record, Submission]:
        earlier = {record: submission for record in records if (submission := Submission.of(record))}
        try:
            alive = queued(earlier.values())
        except QueueError as error:
            raise InputError(Problem(str(error), "Try again later; nothing was submitted.")) from None
        submissions = {record: submission for record, submission in earlier.items() if submission.job_id in alive}
        if submissions:
            log.info("Slurm already has %s.", count(len(submissions), "run"))
        for work in sorted(works, key=lambda work: bool(work.needs)):
            if jobs := [job for job in work.jobs if job.record not in submissions]:
                work = replace(work.with_only(jobs), waits=True)
                submission = self._submit(
                    work, {submissions[start].job_id for start in work.needs & submissions.keys()}
                )
                for record in work.records:
                    submission.note(record)
                    submissions[record] = submission
        return submissions

    def _submit(self, work: Work, after: set[str]) -> Submission:
        request, config = self._request, self._config
        name = "bia-" + re.sub(r"[^A-Za-z0-9_.]+", "-", work.jobs[0].record.description["recipe"])[:40]
        executor = self._submitit.SlurmExecutor(self._folder / "%j", config.requeues, python=config.python)
        executor.update_parameters(job_name=name, **self._parameters(after))
        assignment = self._packer.pack(work, request.device, request.threads, request.loaders)
        try:
            with _outside_any_allocation():
                job = executor.submit(SlurmJob(), pickle.dumps(assignment))
        except self._submitit.core.utils.FailedJobError as error:
            fix = "Check --executor-config. Jobs that were submitted before this one stay, and are not sent twice."
            raise InputError(Problem(f"Slurm refused a job: {' '.join(str(error).split())}", fix)) from None
        clusters = config.sbatch.get("clusters") or config.sbatch.get("cluster") or os.environ.get("SLURM_CLUSTERS")
        return Submission(job.job_id, name, str(clusters or ""))

    def _parameters(self, after: set[str]) -> dict[str, Any]:
        request, config = self._request, self._config
        # The launcher has fetched the weights, and a node that is offline would wait for the hub.
        variables = {"HF_HUB_OFFLINE": "1"} | config.env
        more: dict[str, Any] = {"requeue": True} | config.sbatch
        gres = [str(more.pop("gres"))] if "gres" in more else []
        names_its_gpu = any(name.startswith("gpus") for name in more) or re.search(r"gpu|mps|shard", "".join(gres))
        if after:
            more |= {"dependency": ":".join(["afterok", *sorted(after)]), "kill-on-invalid-dep": "yes"}
        return {
            "partition": config.partition,
            "account": config.account,
            "time": config.time_limit,
            "cpus_per_task": request.cpus,
            "gres": ",".join([*gres, "gpu:1"] if request.gpus and not names_its_gpu else gres) or None,
            "mem": config.memory and f"{math.ceil(config.memory / 2**20)}M",
            "setup": [*(f"export {name}={shlex.quote(value)}" for name, value in variables.items()), *config.setup],
            "teardown": SCRIPT_ENDING,
            "signal_delay_s": SECONDS_OF_WARNING,
            "srun_args": [f"--cpus-per-task={request.cpus}"],  # since Slurm 22.05, srun does not inherit it
            "stderr_to_stdout": True,
            "wckey": None,
            "additional_parameters": more,
        }

    def close(self) -> None:
        """The jobs are Slurm's now."""


@contextmanager
def _outside_any_allocation() -> Iterator[None]:
    """A launcher under `srun` or `salloc` would hand its own CPU binding and memory to the jobs, which then fail."""
    own = [name for name in os.environ if name.startswith(("SLURM_", "SRUN_")) and name not in _FINDING_THE_CLUSTER]
    hidden = {name: os.environ.pop(name) for name in own} if "SLURM_JOB_ID" in os.environ else {}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _wait(works: list[Work], submissions: dict[Record, Submission]) -> None:
    """By squeue: submitit's own view needs sacct, and without it never learns that a job was killed."""
    jobs = [job for work in works for job in work.jobs]
    done, pause = 0, 1.0
    with progress.task("All cohorts", sum(job.last_epoch for job in jobs)) as advance:
        while True:
            try:
                if not queued(submissions.values()):
                    return
            except QueueError as error:
                log.warning("%s; still waiting.", error)
            saved = sum(min(History.of(job.record).epochs_done, job.last_epoch) for job in jobs)
            advance(saved - done)
            time.sleep(pause)
            done, pause = saved, min(pause * 1.1, _LONGEST_PAUSE_SECONDS)
