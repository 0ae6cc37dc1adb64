"""Times a whole report of 2,000 runs of 200 epochs: python benchmarks/report.py

The numbers in the store are made up. The time is that of reading them and writing the report, without MLflow.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from harness.recipe import load_recipe
from harness.reporting.report import write_report
from harness.store.results import read_results
from harness.store.store import Store
from tests.reporting.made_up import fill_store

LIMIT_SECONDS = 60
# 4 data sets × 5 batch sizes × 2 methods × (a baseline + 3 regularizers × 3 weights) × 5 seeds
RECIPE = {
    "train": {"epochs": 200},
    "seeds": [0, 1, 2, 3, 4],
    "grid": {
        "dataset": ["cub", "cars", "aircraft", "cifar100"],
        "method": ["simgcd", "cms"],
        "train.batch_size": [16, 32, 64, 128, 256],
        "regularizer": ["none", "bia", "vicreg", "corinfomax"],
        "regularizer.weight": [0.001, 0.004, 0.016],
    },
}


def measure(folder: Path) -> float:
    recipe, store, out = folder / "large.yaml", folder / "runs", folder / "report"
    recipe.write_text(json.dumps(RECIPE))
    loaded = load_recipe(recipe)
    if not store.exists():
        fill_store(loaded, store)
    started = time.perf_counter()
    write_report(loaded, read_results(loaded.runs, Store(store)), out)
    seconds = time.perf_counter() - started
    tables, figures = (len(list(out.glob(pattern))) for pattern in ("tables/*.tex", "figures/*.pdf"))
    page = (out / "index.html").stat().st_size / 1e6
    print(f"{len(loaded.runs):,} runs: {seconds:.1f} s for {tables} tables, {figures} figures and a {page:.1f} MB page")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the store and the report here, and reuse them")
    kept = parser.parse_args().keep
    with tempfile.TemporaryDirectory() as temporary:
        folder = kept or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        if measure(folder) > LIMIT_SECONDS:
            sys.exit(f"That is over the limit of {LIMIT_SECONDS} s.")


if __name__ == "__main__":
    main()
