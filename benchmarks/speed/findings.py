"""A measured figure beside its target, and the check that makes a ratio mean something."""

import math
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None
    # Whether the ratios mean nothing unless this is met.
    is_check: bool = False

    @property
    def is_met(self) -> bool:
        return (self.at_least is None or self.value >= self.at_least) and (
            self.at_most is None or self.value <= self.at_most
        )

    def line(self, with_target: bool) -> str:
        value = f"{self.value:,.0f}" if abs(self.value) >= 100 else f"{self.value:.3g}"
        line = f"{self.name:<62}{value:>8}{self.unit:<4}"
        bounds = {"≥": self.at_least, "≤": self.at_most}
        target = ", ".join(f"{sign} {bound:g}{self.unit}" for sign, bound in bounds.items() if bound is not None)
        if not (target and (with_target or self.is_check)):
            return line.rstrip()
        return f"{line} {'met   ' if self.is_met else 'MISSED'} {target}"


def same_loss(pairs: Iterable[tuple[float, float]], tolerance: float) -> Finding:
    """For pairs of our loss and the plain loop's. A loss that is not finite misses."""
    differences = [abs(ours / plain - 1) if math.isfinite(ours + plain) else math.inf for ours, plain in pairs]
    name = "Largest relative difference from the plain loop's loss"
    return Finding(name, max(differences), "", at_most=tolerance, is_check=True)
