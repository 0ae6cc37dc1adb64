"""How often a comparison without any true effect gets a verdict, with and without allowing for accuracy's steps."""

from collections.abc import Callable

import numpy as np

from harness.reporting.statistics import INCONCLUSIVE, t_test

# Each draws seeds' differences, in images.
Noise = Callable[[np.random.Generator, tuple[int, int]], np.ndarray]
NOISES: dict[str, Noise] = {
    "One image changes, either way": lambda random, shape: random.choice([-1, 1], shape),
    "About 2 images change": lambda random, shape: random.poisson(1, shape) - random.poisson(1, shape),
    "About 10 images change": lambda random, shape: random.poisson(5, shape) - random.poisson(5, shape),
    "Δ has a standard deviation of 30 images": lambda random, shape: random.normal(0, 30, shape).round(),
}
SEEDS = (2, 3, 5, 10)


def verdict_rate(noise: Noise, seeds: int, step: float, trials: int = 20_000) -> float:
    samples = noise(np.random.default_rng(seeds), (trials, seeds)).tolist()
    return sum(test.verdict != INCONCLUSIVE for sample in samples if (test := t_test(sample, step))) / trials


if __name__ == "__main__":
    print(f"| In each seed | {' | '.join(f'{seeds} seeds' for seeds in SEEDS)} |\n|---|{'--:|' * len(SEEDS)}")
    for name, noise in NOISES.items():
        rates = (f"{verdict_rate(noise, seeds, 1):.1%} ({verdict_rate(noise, seeds, 0):.1%})" for seeds in SEEDS)
        print(f"| {name} | {' | '.join(rates)} |")
