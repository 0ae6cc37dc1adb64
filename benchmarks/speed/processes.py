"""Each measurement has a process and a cache of its own, so that its time and peak memory are its own."""

import json
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]


def peak_bytes(usage: resource.struct_rusage) -> int:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def in_own_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """The processes are forked from one that has imported torch and done nothing else."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([function.__module__, "torch._dynamo"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_bytes: int
    output: str


@dataclass(frozen=True)
class Workspace:
    """A folder with an empty store and cache, in which commands run."""

    folder: Path

    def recipe(self, settings: dict[str, Any]) -> str:
        (self.folder / "recipe.yaml").write_text(json.dumps(settings), encoding="utf-8")
        return str(self.folder / "recipe.yaml")

    def python(self, module: str, *arguments: str, status: int = 0) -> Finished:
        environment = os.environ | {"BIA_CACHE": str(self.folder / "cache"), "PYTHONPATH": str(ROOT)}
        environment.pop("MLFLOW_TRACKING_URI", None)
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            started = time.perf_counter()
            process = subprocess.Popen(
                [sys.executable, "-m", module, *arguments],
                cwd=self.folder,
                env=environment,
                stdout=output,
                stderr=errors,
            )
            _, code, usage = os.wait4(process.pid, 0)
            seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(code)
            output.seek(0), errors.seek(0)
            if process.returncode != status:
                sys.exit(f"{module} {' '.join(arguments)} ended with status {process.returncode}:\n{errors.read()}")
            return Finished(seconds, peak_bytes(usage), output.read())


@contextmanager
def workspace() -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory(prefix="bia-bench-") as folder:
        yield Workspace(Path(folder))
