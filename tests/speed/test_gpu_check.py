"""`make gpu-check`, as far as a machine without a GPU can show it."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import distribution

import psutil
import pytest
from packaging.requirements import Requirement

from benchmarks.gpu_check import ROOT
from benchmarks.gpu_check.__main__ import Check
from benchmarks.gpu_check.wheels import EXPECTED
from tests.programs import program, unavailable


def with_dependencies(names):
    found, waiting = {}, [Requirement(name) for name in names]
    while waiting:
        wanted = waiting.pop()
        if (key := (wanted.name, frozenset(wanted.extras))) not in found:
            found[key] = distribution(wanted.name)
            for one in map(Requirement, found[key].requires or ()):
                if not one.marker or any(one.marker.evaluate({"extra": extra}) for extra in ("", *wanted.extras)):
                    waiting.append(one)
    return found.values()


def bare_python(folder):
    """An environment that has links to the packages that are expected of a GPU machine, and nothing else."""
    venv.create(folder, symlinks=True)
    site = folder / os.path.relpath(sysconfig.get_path("purelib"), sys.prefix)
    for package in with_dependencies(EXPECTED):
        for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (site / name).exists():
                (site / name).symlink_to(package.locate_file(name))
    return folder / "bin/python"


def gpu_check(python, folder, *options, **variables):
    options = " ".join([*options, f"--out={folder}/found.json", f"--wheels={folder}/wheels"])
    command = [program("make"), "gpu-check", f"ANY_PYTHON={python}", f"OPTIONS={options}"]
    ended = subprocess.run(command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True)
    return ended, json.loads((folder / "found.json").read_text())


@pytest.mark.slow
def test_it_fails_and_says_why_without_a_gpu(tmp_path):
    ended, found = gpu_check(sys.executable, tmp_path, CUDA_VISIBLE_DEVICES="")
    assert (ended.returncode != 0, found["passed"], "tests" in found) == (True, False, False)
    assert "there is no usable GPU: this machine has no device 'cuda:0'" in ended.stderr


@pytest.mark.slow
def test_the_rehearsal_passes_on_a_bare_torch_with_only_the_small_wheels(tmp_path):
    python = bare_python(tmp_path / "bare")
    ended, found = gpu_check(python, tmp_path, "--rehearse")
    assert (found["passed"], "make gpu-wheels" in ended.stderr) == (False, True)
    fetch = [sys.executable, "-m", "benchmarks.gpu_check.wheels", "--wheels", tmp_path / "wheels"]
    if subprocess.run([*fetch, "--processor", os.uname().machine], cwd=ROOT).returncode:
        unavailable("the wheels cannot be downloaded")
    assert sum(path.stat().st_size for path in (tmp_path / "wheels").iterdir()) < 32 * 2**20
    ended, found = gpu_check(python, tmp_path, "--rehearse")
    assert (ended.returncode, found["passed"], found["rehearsal"]) == (0, True, True), ended.stdout + ended.stderr
    assert found["tests"]["counts"] == {"passed": 8}
    assert [one["value"] < 1e-4 for one in found["benchmark"]["findings"] if one["is_check"]] == [True]
    for name in ("mlflow", "optuna"):
        assert subprocess.run([python, "-c", f"import {name}"], capture_output=True).returncode == 1
        assert name not in " ".join(found["packages"]["wheels"])


@pytest.mark.slow
def test_a_part_that_outlasts_its_time_is_ended(tmp_path):
    before = psutil.Process().children()
    part = Check(tmp_path, tmp_path, is_rehearsal=False).python("timeit", "while True: pass", until=0)
    assert (part["fault"], psutil.Process().children()) == ("it ran out of time", before)
