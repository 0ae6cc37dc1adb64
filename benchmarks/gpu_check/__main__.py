"""Run the CUDA tests and the step benchmark, offline and in under eight minutes, and write one JSON file."""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from benchmarks.gpu_check import ROOT, WHEELS

Part = dict[str, Any]
# Each part is stopped this many seconds after the check began, and is then given a little longer to write what it has.
_TESTS_END, _BENCHMARK_END, _SECONDS_TO_STOP = 270, 455, 15
_MOST_TEST_PROCESSES = 12
# The median of these is beyond what the loaders fetch ahead.
_STEPS = 30
_TEST_FILES = ("tests/training/test_accelerators.py", "tests/training/test_on_cuda.py")
_REHEARSED = "kmeans or (simgcd and (fp32 or resumes)) or repeats or digits"


class Check:
    """A rehearsal has the CPU, a few of the tests and small models, and no limit of time."""

    def __init__(self, folder: Path, wheels: Path, is_rehearsal: bool) -> None:
        self.folder, self.wheels, self.is_rehearsal = folder, wheels, is_rehearsal
        self.device, self.started = "cpu" if is_rehearsal else "cuda", time.monotonic()
        paths = [str(ROOT), str(folder / "site"), *filter(None, [os.environ.get("PYTHONPATH")])]
        self.variables = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "PYTHONUNBUFFERED": "1"}
        self.variables |= {"HF_HUB_OFFLINE": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "BIA_TEST_GPU": self.device}
        self.variables.pop("BIA_DATA", None)  # or the benchmark would take CUB, and want real weights

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def python(self, *arguments: str | Path, until: float = _TESTS_END, **variables: str) -> Part:
        """The part's `fault` is empty if it ended well and in time."""
        began, fault = self.seconds, ""
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            options = {"stdout": output, "stderr": output, "cwd": ROOT, "env": self.variables | variables}
            process = subprocess.Popen([sys.executable, "-m", *arguments], start_new_session=True, **options)
            try:
                if status := process.wait(None if self.is_rehearsal else max(until - began, 0)):
                    fault = f"it ended with status {status}"
            except subprocess.TimeoutExpired:
                fault = "it ran out of time"
                os.killpg(process.pid, signal.SIGINT)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_SECONDS_TO_STOP)
            finally:
                with suppress(ProcessLookupError):  # and whatever it started
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            output.seek(0)
            return {"fault": fault, "seconds": round(self.seconds - began, 1), "output": output.read()[-8000:]}

    def packages(self) -> Part:
        """They go into a temporary folder, and leave the machine's own as they are."""
        if not (wheels := sorted(self.wheels.glob("*.whl"))):
            return {"fault": "", "seconds": 0, "output": "No wheels were brought, so the installed packages are used."}
        options = ["--quiet", "--no-index", "--no-deps", "--target", self.folder / "site"]
        return self.python("pip", "install", *options, *wheels) | {"wheels": [path.name for path in wheels]}

    def machine(self) -> Part:
        part = self.python("benchmarks.gpu_check.probe", self.device)
        last_line = part["output"].strip().rpartition("\n")[2]
        if not part["fault"]:
            found = next(line for line in part["output"].splitlines() if line.startswith('{"versions"'))
            return part | json.loads(found) | {"output": ""}
        if last_line.startswith("ModuleNotFoundError"):
            return part | {"fault": f"{last_line}. Bring what `make gpu-wheels` downloads, or install '.[dev]'."}
        return part | {"fault": f"there is no usable GPU: {last_line or part['fault']}"}

    def tests(self) -> Part:
        report, processes = self.folder / "tests.xml", min(os.cpu_count() or 1, _MOST_TEST_PROCESSES)
        options = ["-m", "cuda", "--quiet", "--tb=short", "-p", "no:cacheprovider", f"--junitxml={report}"]
        options += ["-p", "xdist.plugin", f"--basetemp={self.folder / 'tests'}"]
        options += ["-n", "1", "-k", _REHEARSED] if self.is_rehearsal else ["-n", str(processes)]
        part = self.python("pytest", *options, *_TEST_FILES, OMP_NUM_THREADS="1")
        cases = [_case(one) for one in ElementTree.parse(report).iter("testcase")] if report.exists() else []
        counts = Counter(case["outcome"] for case in cases)
        if not part["fault"] and (not counts["passed"] or (counts["skipped"] and not self.is_rehearsal)):
            part["fault"] = "tests were skipped"
        return part | {"counts": counts, "cases": cases}

    def benchmark(self) -> Part:
        report = self.folder / "bench.json"
        options = ["--device", self.device, "--out", report, "--only", "steps", "tables"]
        options += ["--quick"] if self.is_rehearsal else ["arithmetic", "--steps", str(_STEPS)]
        part = self.python("benchmarks.speed", *options, until=_BENCHMARK_END)
        return part | (json.loads(report.read_text(encoding="utf-8")) if report.exists() else {})


def _case(element: ElementTree.Element) -> Part:
    case = {"name": element.get("name"), "outcome": "passed", "seconds": float(element.get("time", 0))}
    for child in element:
        if child.tag in ("failure", "error", "skipped"):
            case |= {"outcome": child.tag, "message": (child.text or "")[-4000:]}
    # A test that was interrupted is listed without a name.
    return case if case["name"] else case | {"outcome": "interrupted"}


def main(folder: Path) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="on the CPU, with small models; it measures no GPU")
    parser.add_argument("--wheels", type=Path, default=WHEELS, help=f"from make gpu-wheels (default: {WHEELS.name})")
    parser.add_argument("--out", type=Path, default=Path("build/gpu-check.json"), help="default: %(default)s")
    arguments = parser.parse_args()
    check = Check(folder, arguments.wheels.absolute(), arguments.rehearse)
    found: Part = {"passed": False, "rehearsal": arguments.rehearse}
    faults = []

    def write() -> None:
        arguments.out.parent.mkdir(parents=True, exist_ok=True)
        arguments.out.write_text(json.dumps(found | {"seconds": round(check.seconds, 1)}, indent=1), encoding="utf-8")

    write()
    for name in ("packages", "machine", "tests", "benchmark"):
        print(f"{name}:", flush=True)
        part = found[name] = getattr(check, name)()
        print(part.get("device") or part["output"].strip() or "ready", flush=True)
        faults += [f"error: {name}: {part['fault']}"] if part["fault"] else []
        found["passed"] = name == "benchmark" and not faults
        write()
        if faults and name in ("packages", "machine"):
            break
    print(f"\nEverything is in {arguments.out}, after {check.seconds:.0f} s.", flush=True)
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # so that the running part is ended
    with tempfile.TemporaryDirectory(prefix="bia-gpu-check-") as temporary:
        main(Path(temporary))
