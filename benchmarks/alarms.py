"""How often `bia compare` raises an alarm on simulated nights, with and without a planted regression.

python benchmarks/alarms.py
"""

from dataclasses import dataclass

import numpy as np

from harness.recipe import Run, load_recipe
from harness.reporting.tags import Edition, Outcome
from harness.scheduled.comparison import REGRESSED, Comparison
from harness.scheduled.limits import Limits

SEED_SD = 2.0


@dataclass(frozen=True)
class Nights:
    """Standard deviations are in points, or for time in shares. Only the first cell gets `fall` and `slowdown`."""

    rerun_sd: float = 0.0
    time_sd: float = 0.0
    fall: float = 0.0
    slowdown: float = 1.0
    # The share of the noise that a seed's cells have in common, since they see the same batches.
    shared: float = 0.5

    def alarm_rate(self, cells: int, seeds: int, trials: int) -> float:
        grid = {"train.lr": [0.01 * (cell + 1) for cell in range(cells)]}
        runs = load_recipe({"dataset": "digits", "seeds": [*range(seeds)], "grid": grid}).runs
        runs, random = sorted(runs, key=lambda run: (run.train.lr, run.seed)), np.random.default_rng(0)

        def noise(sd: float) -> np.ndarray:
            common, own = random.normal(0, sd, seeds), random.normal(0, sd, (cells, seeds))
            return self.shared**0.5 * common + (1 - self.shared) ** 0.5 * own

        alarms = 0
        for _ in range(trials):
            level = 60 + noise((SEED_SD**2 - self.rerun_sd**2) ** 0.5)
            old, new = ([level + noise(self.rerun_sd), 100 * np.exp(noise(self.time_sd))] for _ in range(2))
            new[0][0] -= self.fall
            new[1][0] *= self.slowdown
            alarms += Comparison(_edition(runs, *new), _edition(runs, *old), Limits()).status == REGRESSED
        return alarms / trials


def _edition(runs: list[Run], accuracies: np.ndarray, seconds: np.ndarray) -> Edition:
    edition, values = Edition("", runs, {}), zip(runs, accuracies.flat, seconds.flat, strict=True)
    outcomes = {run: Outcome("finished", metrics={"acc_all": float(a), "seconds": float(s)}) for run, a, s in values}
    vars(edition)["outcomes"] = outcomes
    return edition


CASES = {
    "No change; reruns vary by 0.5 points and 5% of the time": Nights(0.5, 0.05),
    "No change; reruns vary as much as seeds do": Nights(SEED_SD),
    "No change; times vary by 30%": Nights(time_sd=0.3),
    "One cell falls 3 points; reruns vary by 0.5": Nights(0.5, fall=3),
    "One cell falls 10 points; reruns vary as much as seeds do": Nights(SEED_SD, fall=10),
    "One cell takes 1.5 times as long; times vary by 5%": Nights(time_sd=0.05, slowdown=1.5),
}

if __name__ == "__main__":
    for title, nights in CASES.items():
        rates = (nights.alarm_rate(cells=12, seeds=seeds, trials=1000) for seeds in (1, 2, 3, 5))
        print(f"| {title} | {' | '.join(f'{rate:.0%}' for rate in rates)} |", flush=True)
