"""What one image is worth in an accuracy, which is the least by which two scores can differ."""

import math
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any

Metrics = Mapping[str, float]


def accuracy_step(metric: str, data: Mapping[str, Any], runs: Sequence[Metrics]) -> float:
    """In points, for runs on data with this summary. A balanced accuracy is given the step of All."""
    unlabelled = data["images"] - data["labelled"]
    if metric == "acc_new_task_aware":
        return 100 / _with_a_class(unlabelled, (run[metric] for run in runs if metric in run))
    _, part, *protocol = metric.split("_", 2)
    names = ["_".join(["acc", one, *protocol]) for one in ("all", "old", "new")]
    most = data.get("test_images", unlabelled)
    images = _with_a_class(most, (run[names[0]] for run in runs if names[0] in run))
    if part in ("old", "new"):
        old = _old_images(images, ([run[name] for name in names] for run in runs if run.keys() >= {*names}))
        images = images if old is None else old if part == "old" else images - old
    return 100 / images


def _with_a_class(most: int, accuracies: Iterable[float]) -> int:
    """Images whose class is unknown are not scored. The accuracies' denominators then tell how many are."""
    most, shares = max(most, 1), [accuracy / 100 for accuracy in accuracies if math.isfinite(accuracy)]
    if all(_is_whole(share * most) for share in shares):
        return most
    images = math.lcm(*(Fraction(share).limit_denominator(most).denominator for share in shares))
    return images if images < most and all(_is_whole(share * images) for share in shares) else most


def _old_images(images: int, scores: Iterable[list[float]]) -> int | None:
    """A record does not count them, but All is the mean of Old and New weighted by their images."""
    counts = (images * (on_all - on_new) / (on_old - on_new) for on_all, on_old, on_new in scores if on_old != on_new)
    return next((round(count) for count in counts if _is_whole(count) and 0 < round(count) < images), None)


def _is_whole(number: float) -> bool:
    return abs(math.remainder(number, 1)) < 1e-6
