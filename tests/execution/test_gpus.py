"""Choosing and using a GPU. The driver's and torch's answers about it are simulated."""

import logging
import os
import random
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch

from harness import InputError
from harness.execution import fitting
from harness.execution.launching import enrol
from harness.execution.resources import Resources
from harness.recipe import load_recipe
from harness.runtime import nvidia
from harness.runtime.devices import Machine
from harness.runtime.gpus import Gpus
from harness.runtime.random_state import reseed, restored_afterwards
from harness.store.store import Store
from harness.training.job import Job
from tests.tiny import TINY, train

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]
OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12020). Please update your GPU driver."
NVIDIA_SMI = """#!/bin/sh
case $1 in
--list-gpus) echo 'GPU 0: A100 (UUID: GPU-aa11)'; echo '  MIG 1g.10gb     Device  0: (UUID: MIG-cc33)' ;;
*) echo '0, GPU-aa11, 81920'; echo '1, GPU-ab22, 24576' ;;
esac
"""
QUICK = {"train.epochs": 1, "dataset.max_per_class": 7, "evaluate.restarts": 1}


@pytest.fixture
def machine_with(monkeypatch, tmp_path, caplog):
    """The machine has no GPU until it is given these compute capabilities."""
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(nvidia, "_DEVICE_FILES", tmp_path)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(logging.getLogger("harness"), "propagate", True)

    def give(*capabilities, failure=None, builds=CUDA_13, is_built=True):
        def init():
            if failure:
                raise RuntimeError(failure)

        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: is_built)
        monkeypatch.setattr(torch.cuda, "init", init)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: builds)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda name: "Tesla")
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda name: capabilities[int(name[-1])])

    give(failure="Found no NVIDIA driver")
    return give


def install_nvidia_smi(folder):
    (folder / "nvidia-smi").write_text(NVIDIA_SMI)
    (folder / "nvidia-smi").chmod(0o755)


def assert_explained(words, caplog):
    for name in ("cuda", "cuda:0"):
        with pytest.raises(InputError, match=f"(?s)--device: .*{words}"):
            Machine.choose(name)
    assert (Machine.choose("cpu").device.type, caplog.text) == ("cpu", "")
    assert Machine.choose("auto").device.type == "cpu"
    assert ("The CPU is used instead" in caplog.text, words in caplog.text) == (True, True)


def test_a_driver_that_is_too_old_is_named(machine_with, caplog):
    machine_with((8, 0), failure=OLD_DRIVER)
    assert_explained("too old", caplog)
    assert "whl/cu126" in caplog.text


def test_a_gpu_that_torch_has_no_kernels_for_is_named(machine_with, caplog):
    machine_with((7, 0))
    assert_explained("compute capability 7.0", caplog)


def test_a_torch_without_cuda_is_named_beside_a_gpu(machine_with, caplog, tmp_path):
    machine_with(is_built=False)
    install_nvidia_smi(tmp_path)
    assert_explained("built without CUDA", caplog)


def test_a_container_that_has_the_gpu_and_not_its_driver_is_told(machine_with, caplog, tmp_path):
    (tmp_path / "nvidia0").touch()
    assert_explained("no NVIDIA driver", caplog)


@pytest.mark.parametrize("hidden", [None, "", "-1"])
def test_nothing_is_said_where_there_is_no_gpu_or_it_was_hidden(hidden, machine_with, monkeypatch, caplog, tmp_path):
    if hidden is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", hidden)
        (tmp_path / "nvidia0").touch()
    assert (Machine.choose().device.type, caplog.text) == ("cpu", "")
    with pytest.raises(InputError, match="no device 'cuda:0'"):
        Machine.choose("cuda")


def test_an_old_gpu_beside_a_good_one_is_left_out_with_a_warning(machine_with, caplog):
    machine_with((6, 1), (8, 9))
    assert (str(Machine.choose("cuda:1").device), caplog.text) == ("cuda:1", "")
    assert (str(Machine.choose().device), "That GPU is left out" in caplog.text) == ("cuda:1", True)


@pytest.mark.parametrize(
    ("capability", "builds", "is_usable"),
    [
        ((8, 9), CUDA_13, True),
        ((12, 1), CUDA_13, True),
        ((7, 2), CUDA_13, False),
        ((12, 0), ["sm_80", "sm_90a"], False),
        ((12, 0), ["sm_90", "compute_90"], True),
        ((9, 4), ["gfx90a", "gfx942"], True),
    ],
)
def test_a_gpu_needs_its_generations_code_or_earlier_ptx(capability, builds, is_usable, machine_with):
    machine_with(capability, builds=builds)
    assert Gpus.find().usable == ["cuda:0"] * is_usable


@pytest.mark.parametrize(
    ("visible", "expected"),
    [
        (None, [80 * 2**30, 24 * 2**30]),
        ("1, 0", [24 * 2**30, 80 * 2**30]),
        ("GPU-ab", [24 * 2**30]),
        ("MIG-cc33", [10e9]),
        ("0,-1,1", [80 * 2**30]),
        ("GPU-a", []),
        ("", []),
    ],
)
def test_the_visible_gpus_are_those_that_cuda_would_take(visible, expected, machine_with, monkeypatch, tmp_path):
    install_nvidia_smi(tmp_path)
    if visible is not None:
        monkeypatch.setitem(os.environ, "CUDA_VISIBLE_DEVICES", visible)
    assert nvidia.gpu_memories() == expected


@pytest.mark.parametrize(
    ("error", "words"),
    [(torch.OutOfMemoryError("CUDA out of memory"), "does not fit in memory"), (RuntimeError("busy"), "used: busy")],
)
def test_a_backbone_that_cannot_be_moved_fails_with_that_cause(error, words, monkeypatch, tmp_path):
    def refuse(model, device):
        raise error

    monkeypatch.setattr("timm.models.VisionTransformer.to", refuse)
    (result,) = train(tmp_path, QUICK)
    assert (result.status, words in result.message) == ("failed", True), result.message


def test_the_commands_own_process_cuts_a_cohort_to_what_is_free(monkeypatch, tmp_path):
    monkeypatch.setattr(fitting, "usable_memory", lambda device: 1)
    results = train(tmp_path, QUICK | {"grid.train.lr": [0.01, 0.02]})
    assert [result.status for result in results] == ["finished"] * 2
    started = [entry for one in Store(tmp_path).records() for entry in one.events() if entry["event"] == "started"]
    assert [entry["cohort"] for entry in started] == [1, 1]


@pytest.mark.parametrize(
    ("method", "host_bytes", "sizes"), [("simgcd", None, [8]), ("simgcd", 6e9, [4, 4]), ("cms", 6e9, [2] * 4)]
)
def test_beside_a_gpu_a_cohort_is_cut_to_main_memory(method, host_bytes, sizes, monkeypatch, tmp_path):
    """With two million images, a run's features take 0.5 GB for each view."""
    recipe = load_recipe(TINY, {"method.name": method, "grid.train.lr": [rate / 100 for rate in range(1, 9)]})
    resources, store = Resources(Machine.choose("cpu")), Store(tmp_path)
    store.create()
    jobs = [Job([run], record) for run, record in enrol(recipe, store, resources).items()]
    resources.machine = Machine(torch.device("cuda"))
    monkeypatch.setattr(resources, "split", lambda run: SimpleNamespace(truth=range(2_000_000)))
    for name in ("usable_memory", "device_memory", "host_memory"):
        monkeypatch.setattr(fitting, name, lambda *device: 80e9)
    assert [*map(len, fitting.fitted(jobs, resources, host_bytes=host_bytes))] == sizes


@pytest.mark.parametrize("device", ["cuda:1", "mps"])
def test_only_the_runs_own_generators_are_seeded_and_all_are_put_back(device, monkeypatch):
    states = dict.fromkeys(["cuda:0", "cuda:1", "mps"], "the caller's")
    current = []
    monkeypatch.setattr(torch.cuda, "device", lambda one: current.append(str(one)) or nullcontext())
    monkeypatch.setattr(torch.cuda, "manual_seed", lambda seed: states.update({current[-1]: seed}))
    monkeypatch.setattr(torch.cuda, "manual_seed_all", lambda seed: states.update({"cuda:0": seed, "cuda:1": seed}))
    monkeypatch.setattr(torch.mps, "manual_seed", lambda seed: states.update(mps=seed))
    for module in (torch.cuda, torch.mps):
        monkeypatch.setattr(module, "get_rng_state", lambda one: states[str(one)])
        monkeypatch.setattr(module, "set_rng_state", lambda state, one: states.update({str(one): state}))
    before = random.getstate(), torch.get_rng_state().tolist()
    with restored_afterwards(torch.device(device)):
        reseed(torch.device(device), 0, "step")
        assert [name for name, state in states.items() if state != "the caller's"] == [device]
    assert (set(states.values()), (random.getstate(), torch.get_rng_state().tolist())) == ({"the caller's"}, before)
