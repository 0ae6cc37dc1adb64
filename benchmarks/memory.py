"""Peak memory of a two-run recipe on a tenth of Fashion-MNIST and on all 60,000 training images."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# A small random backbone, so that anything that grows with the images stands out.
RECIPE = {
    "backbone": {"name": "test_vit", "weights": "random", "image_size": 64},
    "method": {"hidden_dim": 128},
    "train": {"epochs": 1, "lr": 0.01},
    "grid": {"regularizer": ["none", "bia"]},
}


def measure(root: Path, per_class: int) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        dataset = {"name": "fashion_mnist", "root": str(root.resolve()), "max_per_class": per_class}
        (folder / "memory.yaml").write_text(json.dumps(RECIPE | {"dataset": dataset}))
        command = [sys.executable, "-m", "harness", "run", "memory.yaml", "--device", "cpu"]
        environment = os.environ | {"BIA_CACHE": str(folder / "cache")}
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("The recipe did not finish.")
        images = json.loads(next(folder.glob("runs/records/*/run.json")).read_text())["data"]["images"]
        cache = sum(path.stat().st_size for path in folder.glob("cache/tokens/*"))
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    seconds = time.perf_counter() - started
    print(f"{images:,} images: peak {peak / 1e6:,.0f} MB, cache on disk {cache / 1e6:,.0f} MB, {seconds:.0f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the folder with the IDX files")
    arguments = parser.parse_args()
    for count in (600, 6000):
        measure(arguments.root, count)
