"""Measure the harness beside a plain PyTorch loop, print the ratios beside their targets, and write them as JSON."""

import argparse
import os
import sys
import tempfile
from dataclasses import asdict
from functools import cache
from pathlib import Path

from benchmarks.speed import commands, projection, steps
from benchmarks.speed.sizes import FULL, QUICK, real_images
from harness.devices import Machine
from harness.errors import InputError
from harness.files import write_json


def parsed_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small models, for which the targets do not hold")
    parser.add_argument("--device", default="auto", help="as for bia run")
    parser.add_argument(
        "--images", type=Path, help="real images, one folder to a class (default: scikit-learn's digits)"
    )
    parser.add_argument("--only", nargs="+", choices=FULL.parts, metavar="PART", help=", ".join(FULL.parts))
    parser.add_argument("--out", type=Path, default=Path("build/bench.json"), help="default: %(default)s")
    arguments = parser.parse_args()
    if arguments.images and not arguments.images.is_dir():
        parser.error(f"--images: {arguments.images} is not a folder")
    if "projection" in (arguments.only or ()) and not {"steps", "methods"} <= set(arguments.only):
        parser.error("--only: projection needs steps and methods")
    return arguments


def main(folder: Path) -> None:
    arguments = parsed_arguments()
    size, images = QUICK if arguments.quick else FULL, real_images(arguments.images)
    machine = Machine.choose(arguments.device)
    device, environment = str(machine.device), machine.environment() | {"cores": os.cpu_count()}
    stepping = cache(lambda: steps.Steps(size, device, folder))
    measured, findings = {}, []
    parts = {
        "steps": (lambda: stepping().against_the_plain_loop(), steps.step_findings),
        "methods": (lambda: stepping().of_other_methods(), steps.method_findings),
        "projection": (
            lambda: projection.project(measured["steps"], measured["methods"]),
            projection.projection_findings,
        ),
        "grid": (lambda: commands.grid(size, images, device), commands.grid_findings),
        "commands": (lambda: commands.answers(1 if arguments.quick else 5), commands.answer_findings),
        "quickstart": (lambda: commands.quickstart(device), commands.quickstart_findings),
        "growth": (lambda: commands.growth(size, images, device), commands.growth_findings),
    }
    print(f"On {machine.name} with {environment['threads']} threads, in float32.")
    if arguments.quick:
        print("These models are small, so the targets, which are for `make bench`, are not shown.")
    for name, (measure, findings_of) in parts.items():
        if name in (arguments.only or size.parts):
            print(f"\n{name}", flush=True)
            measured[name] = measure()
            for finding in findings_of(measured[name]):
                print(f"  {finding.line(with_target=not arguments.quick)}", flush=True)
                findings.append(asdict(finding))
            write_json(arguments.out, {"environment": environment, "findings": findings, "measured": measured})
    if measured.keys() & {"steps", "grid"}:
        print("\nThe harness and the plain loop reached the same losses.")
    print(f"Every figure is in {arguments.out}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="bia-bench-") as temporary:
        try:
            main(Path(temporary))
        except InputError as error:
            sys.exit("\n".join(f"error: {problem}" for problem in error.problems))
