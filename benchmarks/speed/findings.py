"""A measured figure beside its target, and the check that makes a ratio mean something."""

import math
import sys
from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    def line(self, with_target: bool) -> str:
        value = f"{self.value:,.0f}" if abs(self.value) >= 100 else f"{self.value:.3g}"
        line = f"{self.name:<62}{value:>8}{self.unit:<4}"
        bounds = {"≥": self.at_least, "≤": self.at_most}
        target = ", ".join(f"{sign} {bound:g}{self.unit}" for sign, bound in bounds.items() if bound is not None)
        if not (with_target and target):
            return line.rstrip()
        met = (self.at_least is None or self.value >= self.at_least) and (
            self.at_most is None or self.value <= self.at_most
        )
        return f"{line} {'met   ' if met else 'MISSED'} {target}"


def check_same_loss(name: str, ours: list[float], plain: list[float], tolerance: float) -> None:
    if not all(math.isclose(one, other, rel_tol=tolerance) for one, other in zip(ours, plain, strict=True)):
        sys.exit(f"{name} did not reach the plain loop's losses, so no ratio is given: {ours} against {plain}")
