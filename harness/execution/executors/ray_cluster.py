"""Cohorts as tasks on a Ray cluster. Ray does the queueing; the harness never starts a cluster."""

import logging
import math
import os
import pickle
import signal
import socket
from concurrent.futures import Future, wait
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from harness.errors import InputError, Problem
from harness.execution.dispatch import Pool
from harness.execution.executors.config import ClusterConfig
from harness.execution.executors.extras import import_extra
from harness.execution.executors.ray_task import run_task
from harness.execution.executors.requests import Request
from harness.execution.options import NO_RAY_ADDRESS, Options
from harness.execution.payload import Packer
from harness.execution.work import Work
from harness.planning.sizing import Capacity
from harness.runtime.faults import WorkerLostError
from harness.utils import progress
from harness.utils.text import count, size

_SECONDS_TO_SAVE = 120


class RayCluster(Pool):
    def __init__(self, options: Options, config: ClusterConfig, packer: Packer) -> None:
        self._ray = import_extra("ray", "ray")
        self._options, self._config, self._packer = options, config, packer
        self._tasks: dict[Future[Any], Any] = {}
        self._is_our_connection = not self._ray.is_initialized()
        if self._is_our_connection:
            self._connect(options.address or os.environ.get("RAY_ADDRESS"))
        try:
            nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
            self._request = self._choose_request(nodes)
            self.capacity = Capacity(options.workers or max(self._places(nodes), 1))
        except BaseException:
            self.close()
            raise
        self.description = f"Ray, with {count(self.capacity.workers, 'worker')} of {self._request}"

    def _connect(self, address: str | None) -> None:
        if not address or address == "local":
            raise InputError(NO_RAY_ADDRESS)
        handler = signal.getsignal(signal.SIGTERM)
        try:
            if address != "auto":  # Ray itself would go on trying for minutes
                place = urlsplit(address if "://" in address else f"//{address}")
                socket.create_connection((place.hostname, place.port or 0), timeout=10).close()
            self._ray.init(address, logging_level=logging.ERROR)
        except Exception as error:  # Ray raises many kinds
            cause = str(error).strip().partition("\n")[0]
            fix = "Check the address, RAY_AUTH_TOKEN, and that this machine has joined the cluster with `ray start`."
            raise InputError(Problem(f"cannot connect to Ray at {address}: {cause}", fix, "--address")) from None
        finally:
            if signal.getsignal(signal.SIGTERM) is not handler:  # Ray's own would exit without saving
                signal.signal(signal.SIGTERM, handler)

    def _choose_request(self, nodes: list[dict[str, float]]) -> Request:
        cores_to_a_gpu = [int(node.get("CPU", 0) // node["GPU"]) for node in nodes if node.get("GPU")]
        has_gpus = bool(cores_to_a_gpu) or self._config.autoscaling
        return Request.of(self._options, self._config, has_gpus, max(min(cores_to_a_gpu, default=8), 1))

    def _places(self, nodes: list[dict[str, float]]) -> int:
        """How many tasks fit at once. Ray would wait for ever for a node that is large enough."""
        wanted = {"CPU": self._request.cpus, "GPU": self._request.gpus, "memory": self._config.memory}
        needs = {name: amount for name, amount in (wanted | self._config.resources).items() if amount}
        places = sum(min(int(node.get(name, 0) / amount + 1e-9) for name, amount in needs.items()) for node in nodes)
        if not places and not self._config.autoscaling:
            most = {name: max(node.get(name, 0) for node in nodes) for name in needs}
            message = f"no node of the Ray cluster has {_listed(needs)}; the most that any has is {_listed(most)}"
            fix = "Ask for less in --executor-config, or set autoscaling: true there if more nodes will join."
            raise InputError(Problem(message, fix))
        return places

    @property
    def slots(self) -> float:
        return self._options.workers or math.inf

    def submit(self, work: Work, advance: progress.Advance) -> Future[bool]:
        request, config = self._request, self._config
        assignment = self._packer.pack(work, request.device, request.threads, request.loaders)
        assignment = replace(assignment, share=request.gpus or 1, host_bytes=config.memory)
        ours = {name: value for name, value in os.environ.items() if name.startswith("BIA_")}
        # Retries are ours, since a cohort that keeps dying must be split. A process that has used a GPU would
        # hold on to it, whichever one its next task was given.
        task = self._ray.remote(max_retries=0, max_calls=int(request.gpus > 0))(run_task).options(
            name=f"bia cohort {work.place}",
            num_cpus=request.cpus,
            num_gpus=request.gpus,
            memory=config.memory,
            resources=config.resources,
        )
        reference = task.remote(pickle.dumps(assignment), ours, config.env)
        outcome: Future[bool] = Future()
        self._tasks[outcome] = reference
        reference.future().add_done_callback(lambda done: _settle(done, outcome))
        return outcome

    def close(self) -> None:
        try:
            unfinished = [outcome for outcome in self._tasks if not outcome.done()]
            for outcome in unfinished:
                self._ray.cancel(self._tasks[outcome])  # the task takes it as Ctrl-C, and saves
            wait(unfinished, _SECONDS_TO_SAVE)
        finally:
            self._tasks.clear()
            if self._is_our_connection:
                self._ray.shutdown()


def _settle(done: Future[Any], outcome: Future[bool]) -> None:
    try:
        result = done.result()
    except BaseException as error:  # a cancelled task's is not an Exception
        last_line = str(error).strip().rpartition("\n")[2]
        result = WorkerLostError(f"{type(error).__name__}: {last_line.partition('. ')[0][:300]}")
    if isinstance(result, Exception):
        outcome.set_exception(result)
    else:
        outcome.set_result(result)


def _listed(amounts: dict[str, float]) -> str:
    return ", ".join(
        f"{name} {size(amount) if name == 'memory' else f'{amount:g}'}" for name, amount in amounts.items()
    )
