"""What one cohort asks of a cluster, and how it uses it."""

from dataclasses import dataclass

from harness.errors import InputError, Problem
from harness.execution.executors.config import ClusterConfig
from harness.execution.options import Options
from harness.runtime.devices import MOST_LOADERS
from harness.utils.text import count


@dataclass(frozen=True)
class Request:
    cpus: int
    gpus: float
    device: str
    threads: int
    loaders: int

    @classmethod
    def of(cls, options: Options, config: ClusterConfig, has_gpus: bool, cpus_to_a_gpu: int) -> "Request":
        """A worker that was given a GPU and cannot use it fails, and does not train for days on its CPU."""
        device = options.device.lower()
        if device not in ("auto", "cpu", "cuda"):
            raise InputError(Problem(f"cannot be '{device}' on a cluster", "Use auto, cpu or cuda.", "--device"))
        gpus = config.gpus
        if gpus is None:
            gpus = int(device == "cuda" or (device == "auto" and has_gpus))
        if device == "cpu" or (device == "auto" and not gpus):
            cpus = config.cpus or (options.threads or 1) + (options.loaders or 0)
            return cls(cpus, gpus, "cpu", options.threads or cpus, options.loaders or 0)
        cpus = config.cpus or max(min(int(cpus_to_a_gpu * (gpus or 1)), MOST_LOADERS + 1), 1)
        loaders = min(cpus - 1, MOST_LOADERS) if options.loaders is None else options.loaders
        return cls(cpus, gpus, "cuda", options.threads or cpus, loaders)

    def __str__(self) -> str:
        return count(self.cpus, "CPU") + (f" and {self.gpus:g} GPU" if self.gpus else "")
