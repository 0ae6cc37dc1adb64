"""Compare ways of choosing without labels. $BIA_DATA must hold cub and cifar100-6k."""

import argparse
from pathlib import Path

from benchmarks.choosing import objectives, piles
from benchmarks.choosing.sources import PARTS

REPORTS = {"piles": piles.report, "objectives": objectives.report}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("benchmark", choices=REPORTS)
parser.add_argument("part", choices=PARTS, help="ideas were chosen on the first, and are reported on the second")
parser.add_argument("folder", type=Path, help="for the images, features and trials")
arguments = parser.parse_args()
arguments.folder.mkdir(parents=True, exist_ok=True)
REPORTS[arguments.benchmark](arguments.part, arguments.folder)
