"""Describe the device as JSON, once it has computed something, or say why it cannot be used."""

import json
import sys

import torch

from harness.errors import InputError
from harness.execution.device_health import device_memory
from harness.runtime.devices import Machine

if __name__ == "__main__":
    try:
        machine = Machine.choose(sys.argv[1])
    except InputError as error:
        sys.exit(" ".join(f"{problem.message}. {problem.fix}" for problem in error.problems))
    with machine.computing():
        torch.ones(8, 8, device=machine.device).square().sum().item()
        more = {"cuda": torch.version.cuda, "memory_bytes": device_memory(machine.device), "loaders": machine.loaders}
        print(json.dumps(machine.environment() | more))
