"""ORCA's own accuracies. Add them to any run with evaluate.metrics=orca.py:OrcaMetrics."""

from typing import Any

from scipy.optimize import linear_sum_assignment
from sklearn.metrics.cluster import contingency_matrix


class OrcaMetrics:
    """`seen` matches nothing, so it suits only a classifier. `novel` matches the new classes' images afresh."""

    def __call__(self, scored: Any) -> dict[str, float]:
        is_old = scored.truth < scored.known_classes
        counts = contingency_matrix(scored.truth[~is_old], scored.clusters[~is_old])
        novel = counts[linear_sum_assignment(counts, maximize=True)].sum() / counts.sum()
        return {"seen": 100 * (scored.clusters == scored.truth)[is_old].mean(), "novel": 100 * novel}
