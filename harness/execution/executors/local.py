"""Training on this machine."""

import logging
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch

from harness.execution.device_health import device_memory
from harness.execution.dispatch import Pool
from harness.execution.fitting import fitted
from harness.execution.options import Options
from harness.execution.payload import Assignment, Packer
from harness.execution.resources import Resources
from harness.execution.work import Work
from harness.execution.worker import train_cohort
from harness.planning.memory import host_memory
from harness.planning.sizing import Capacity
from harness.runtime.devices import Machine, usable_cores
from harness.runtime.faults import DeviceTakenError, WorkerLostError
from harness.runtime.gpus import Gpus
from harness.utils import progress
from harness.utils.text import count

log = logging.getLogger(__name__)


def local_executor(options: Options, resources: Resources, packer: Packer) -> Pool:
    devices = [resources.machine.device]
    if devices[0].type == "cuda" and ":" not in options.device:
        devices = [*map(torch.device, Gpus.find().usable)]
    if len(devices) == 1 and options.workers is None:
        return ThisProcess(resources)
    return Processes(devices, options, resources.machine, packer)


class ThisProcess(Pool):
    """With one device there is nothing to gain from starting another process."""

    is_local = True

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self.description = resources.machine.name
        self.capacity = Capacity(1, device_memory(resources.machine.device))

    def submit(self, work: Work, advance: progress.Advance) -> Future[bool]:
        done: Future[bool] = Future()
        pieces = fitted(work.jobs, self._resources)
        with progress.task(str(work), 1.0) as advance_own:

            def advance_both(share: float) -> None:
                advance_own(share / len(pieces))
                advance(share / len(pieces))

            trained = [train_cohort(jobs, self._resources, advance_both, work.waits) for jobs in pieces]
        done.set_result(all(trained))
        return done

    def close(self) -> None:
        """Nothing else is running."""


class Processes(Pool):
    """Workers take the devices in turn, and share the cores equally."""

    is_local = True

    def __init__(self, devices: list[torch.device], options: Options, machine: Machine, packer: Packer) -> None:
        self.capacity = Capacity.of([*map(device_memory, devices)], options.workers)
        workers = self.capacity.workers
        self.description = f"{machine.name}, with {count(workers, 'worker')}"
        self._packer = packer
        self._threads = options.threads or max(torch.get_num_threads() // workers, 1)
        self._loaders = options.loaders
        if self._loaders is None and machine.loaders:
            self._loaders = min(max(usable_cores() // workers - 1, 1), machine.loaders)
        self._workers = [_Worker(str(devices[place % len(devices)])) for place in range(workers)]
        self._idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._listeners = ThreadPoolExecutor(workers, "worker")
        self._retiring = threading.Lock()

    @property
    def slots(self) -> float:
        return len(self._workers)

    def submit(self, work: Work, advance: progress.Advance) -> Future[bool]:
        worker = self._idle.get()
        assignment = self._packer.pack(work, worker.device, self._threads, self._loaders)
        workers = len(self._workers)
        assignment = replace(assignment, may_decline=workers > 1, host_bytes=host_memory() / workers, has_room=True)
        log.info("%s, in process %d on %s.", work, worker.start(), worker.device)
        return self._listeners.submit(self._carry_out, worker, assignment)

    def _carry_out(self, worker: "_Worker", assignment: Assignment) -> bool:
        try:
            return worker.carry_out(assignment)
        except DeviceTakenError as error:
            with self._retiring:
                if len(self._workers) > 1:  # the last one tries all the same
                    log.warning("%s, so its worker is not used.", error)
                    self._workers.remove(worker)
                    worker.end()
            raise
        except WorkerLostError:
            worker.end()
            raise
        finally:
            if worker in self._workers:
                self._idle.put(worker)

    def close(self) -> None:
        started = [worker.process for worker in self._workers if worker.process]
        try:
            for process in started:
                if sys.platform == "win32" and process.stdin:  # where `terminate` would leave no time to save
                    process.stdin.close()
                else:
                    process.terminate()
            for process in started:
                process.wait()
        finally:  # at a second Ctrl-C
            for process in started:
                process.kill()
            self._listeners.shutdown()


class _Worker:
    """Not multiprocessing's, which would run the caller's script again in each process."""

    def __init__(self, device: str) -> None:
        self.device = device
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> int:
        if self.process is None or self.process.poll() is not None:
            command = [sys.executable, "-P", "-m", "harness.execution.executors.local_worker"]
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        return self.process.pid

    def end(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def carry_out(self, assignment: Assignment) -> bool:
        process: Any = self.process
        with suppress(BrokenPipeError):
            process.stdin.write(pickle.dumps(assignment))
            process.stdin.flush()
        while True:
            try:
                kind, content = pickle.load(process.stdout)
            except (EOFError, pickle.UnpicklingError):
                raise WorkerLostError(_ending(process.wait())) from None
            if kind == "result":
                return content
            if kind == "error":
                raise content
            log.log(content[0], "%s", content[1])


def _ending(status: int) -> str:
    return f"exit status {status}" if status >= 0 else (signal.strsignal(-status) or f"signal {-status}").lower()
