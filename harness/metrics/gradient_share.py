"""A regularizer's gradient share: the length of its weighted gradient at the features, over that of the method's."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean

# An epoch's share and a run's mean are logged under these and the regularizer's name.
SHARE, MEAN_SHARE = "gradient_share/", "mean_gradient_share/"
INERT_BELOW, DOMINANT_ABOVE = 0.005, 1.0
ADVICE = "To compare regularizers at one strength, give them the same regularizer.gradient_share, such as 0.1."


def imbalance(share: float) -> str:
    """`inert`, `dominant` or nothing. The slack is for a share that was asked to be at a limit."""
    return "inert" if share < INERT_BELOW * 0.999 else "dominant" if share > DOMINANT_ABOVE * 1.001 else ""


def as_percent(share: float) -> str:
    return f"{100 * share:,.0f}%" if share >= 0.0995 else f"{100 * share:.2g}%" if share >= 1e-6 else "0%"


def mean_shares(epochs: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """From each epoch's metrics."""
    found = defaultdict(list)
    for name, value in (pair for metrics in epochs for pair in metrics.items() if pair[0].startswith(SHARE)):
        found[name].append(value)
    return {name.replace(SHARE, MEAN_SHARE, 1): fmean(values) for name, values in found.items()}
