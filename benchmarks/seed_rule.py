"""How often an interval covers the true Δ when seeds are added: by Stein's rule, and until the usual one is narrow."""

import numpy as np

from harness.reporting.statistics import Difference, pairs_for_width, t_test

SIMULATIONS, WIDTH, MAX_SEEDS = 20_000, 1.5, 20


def by_steins_rule(deltas: list[float], first: int) -> Difference:
    seeds = pairs_for_width(t_test(deltas[:first]).spread, first, WIDTH)
    return t_test(deltas[:seeds], first=deltas[:first])


def until_narrow(deltas: list[float], first: int) -> Difference:
    for seeds in range(first, len(deltas) + 1):
        if (test := t_test(deltas[:seeds])).high - test.low < WIDTH:
            break
    return test


def main() -> None:
    print("| First seeds | Stein's rule | Its seeds, on average | Until the ordinary interval is narrow | Its seeds |")
    print("|--:|--:|--:|--:|--:|")
    for first in (2, 3, 5):
        draws, row = np.random.default_rng(first).normal(size=(SIMULATIONS, MAX_SEEDS)).tolist(), [str(first)]
        for rule in (by_steins_rule, until_narrow):
            tests = [rule(deltas, first) for deltas in draws]
            row += [
                f"{np.mean([one.low <= 0 <= one.high for one in tests]):.1%}",
                f"{np.mean([one.n for one in tests]):.1f}",
            ]
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
