"""Time and peak memory of Ward clustering, and its speed and partitions beside SciPy's.

    python benchmarks/ward.py [--large 50000] [--compared 20000] [--device cuda]

Each measurement has a process of its own, and its peak is that whole process's resident memory.
SciPy needs about 8N² bytes: 3.2 GB at 20,000 points.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, ward

from harness.clustering.ward import ward_tree
from harness.metrics.accuracy import matched_accuracy

CUTS = (2, 10, 100, 200, 1000)


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_gb: float
    cuts: dict[int, np.ndarray]


def features(points: int, options: argparse.Namespace) -> np.ndarray:
    """Unit float32 vectors around 100 class centres."""
    random = np.random.default_rng(0)
    centres = random.standard_normal((100, options.width), dtype=np.float32)
    x = options.spread * random.standard_normal((points, options.width), dtype=np.float32)
    x += centres[random.integers(len(centres), size=points)]
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def measure(library: str, points: int, options: argparse.Namespace) -> Measurement:
    x, ks = features(points, options), [k for k in CUTS if k <= points]
    start = time.perf_counter()
    if library == "scipy":
        linkage = ward(x)
        cuts = {k: fcluster(linkage, k, "maxclust") for k in ks}
    else:
        tree = ward_tree(torch.from_numpy(x).to(options.device))
        cuts = {k: tree.cut(k).cpu().numpy() for k in ks}
    seconds = time.perf_counter() - start
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return Measurement(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e9, cuts)


def measure_in_child(library: str, points: int, options: argparse.Namespace) -> Measurement:
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as child:
        result = child.submit(measure, library, points, options).result()
    size = f"{points:,} × {options.width}"
    print(f"{library:8}{size:>14}{result.seconds:9.1f} s{result.peak_gb:7.2f} GB", flush=True)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--large", type=int, default=50_000, help="points for the memory figure")
    parser.add_argument("--compared", type=int, default=20_000, help="points for the comparison with SciPy")
    parser.add_argument("--width", type=int, default=256, help="values in each point")
    parser.add_argument("--spread", type=float, default=1.5, help="noise over signal; 1e-5 nearly coincides")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()

    print(f"device {options.device}, {torch.get_num_threads()} thread(s)")
    measure_in_child("harness", options.large, options)
    ours, theirs = (measure_in_child(library, options.compared, options) for library in ("harness", "scipy"))
    print(f"{theirs.seconds / ours.seconds:.1f}× SciPy's speed")
    for k, clusters in ours.cuts.items():
        print(f"K = {k}: {matched_accuracy(theirs.cuts[k], clusters):.3%} of points in SciPy's cluster")


if __name__ == "__main__":
    main()
