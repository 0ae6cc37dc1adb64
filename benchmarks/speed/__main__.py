"""Measure the harness beside a plain PyTorch loop, print the ratios beside their targets, and write them as JSON."""

import argparse
import os
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from benchmarks.speed import arithmetic, commands, projection, steps, tables
from benchmarks.speed.sizes import FULL, QUICK, Settings, real_images
from harness.errors import InputError, Problem
from harness.runtime.devices import Machine
from harness.runtime.precision import full_float32
from harness.utils.files import read_json, write_json
from harness.utils.text import count


def parsed_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small models, for which the targets do not hold")
    parser.add_argument("--device", default="auto", help="as for bia run")
    parser.add_argument(
        "--images", type=Path, help="one folder to a class (default: $BIA_DATA/cifar100-6k, or else the digits)"
    )
    parser.add_argument("--only", nargs="+", choices=FULL.parts, metavar="PART", help=", ".join(FULL.parts))
    parser.add_argument("--steps", type=int, help="how many to time (default: 2 on a CPU, and 60 on a GPU)")
    parser.add_argument("--out", type=Path, help="default: build/bench.json, or build/bench-quick.json")
    parser.add_argument("--resume", action="store_true", help="keep what --out holds, and measure the rest")
    arguments = parser.parse_args()
    if arguments.images and not arguments.images.is_dir():
        parser.error(f"--images: {arguments.images} is not a folder")
    if arguments.steps is not None and arguments.steps < 1:
        parser.error("--steps: must be at least 1")
    usual = Path(os.environ.get("BIA_DATA", ""), "cifar100-6k").expanduser()
    arguments.images = arguments.images or (usual if usual.is_dir() else None)
    arguments.out = arguments.out or Path("build", "bench-quick.json" if arguments.quick else "bench.json")
    return arguments


def earlier_measurements(path: Path, conditions: Settings) -> Settings:
    earlier = read_json(path) if path.exists() else {"conditions": conditions, "measured": {}}
    if earlier.get("conditions") != conditions:
        raise InputError(Problem(f"{path} was measured with other settings or versions", "Leave out --resume."))
    return earlier["measured"]


def main(folder: Path) -> None:
    arguments = parsed_arguments()
    size, images = QUICK if arguments.quick else FULL, real_images(arguments.images)
    machine = Machine.choose(arguments.device)
    device, conditions = str(machine.device), machine.environment() | {"step": size.step}
    conditions["grid"] = {"dataset": images} | size.grid
    conditions |= {"steps": arguments.steps} if arguments.steps else {}
    measured = earlier_measurements(arguments.out, conditions) if arguments.resume else {}
    stepping = steps.Steps(size, device, folder, arguments.steps)
    cub = Path(os.environ.get("BIA_DATA", ""), "cub").expanduser().resolve()
    real = stepping.on_real_images(cub if cub.is_dir() and not arguments.quick else None)
    parts = {
        "steps": (stepping.against_the_plain_loop(), steps.step_findings),
        "tables": (tables.whole_epochs(real, device, folder), tables.table_findings),
        "arithmetic": (arithmetic.trunk_speeds(real, device), arithmetic.arithmetic_findings),
        "methods": (stepping.of_other_methods(), steps.method_findings),
        "projection": (
            {"recipes": lambda: projection.project(size, measured["steps"], measured["methods"])},
            lambda projected: projection.projection_findings(projected["recipes"]),
        ),
        "commands": (commands.answers(1 if arguments.quick else 5), commands.answer_findings),
        "grid": (commands.grid(size, images, device), commands.grid_findings),
        "quickstart": (commands.quickstart(device), commands.quickstart_findings),
        "growth": (commands.growth(size, images, device), commands.growth_findings),
    }
    wanted, findings = set(arguments.only or size.parts), []
    wanted |= {"steps", "methods"} if "projection" in wanted else set()

    def write() -> None:
        write_json(
            arguments.out, {"conditions": conditions, "findings": [*map(asdict, findings)], "measured": measured}
        )

    print(f"On {machine.name} with {count(conditions['threads'], 'thread')}, in float32.")
    if arguments.quick:
        print("These models are small, so the targets, which are for `make bench`, are not shown.")
    for part, (measurements, findings_of) in parts.items():
        if part in wanted:
            print(f"\n{part}", flush=True)
            taken = measured.setdefault(part, {})
            for name in [name for name in measurements if name not in taken]:
                taken[name] = measurements[name]()
                write()
            for finding in findings_of(taken):
                print(f"  {finding.line(with_target=not arguments.quick)}", flush=True)
                findings.append(finding)
    write()
    print(f"\nEvery figure is in {arguments.out}.")
    if any(finding.is_check and not finding.is_met for finding in findings):
        sys.exit("error: the harness and the plain loop did not reach the same loss, so these ratios mean nothing")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="bia-bench-") as temporary, full_float32():
        try:
            main(Path(temporary))
        except InputError as error:
            sys.exit("\n".join(f"error: {problem}" for problem in error.problems))
