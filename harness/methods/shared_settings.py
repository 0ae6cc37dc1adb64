"""Settings that the harness applies itself. A method gets them by listing these classes among its bases."""

from typing import ClassVar, Literal

from torch import Tensor

from harness.bounds import Count


class NeedsK:
    """For a method that needs the number of classes before it trains, which it reads as `task.classes`."""

    k: Count | Literal["known", "estimated"] = "known"
    """Under GCD, the method trains with this number of classes: the `known` one, a given one or an `estimated` one."""
    k_max: Count = 1000
    """The search for an estimated `k` goes no higher than this."""
    k_estimator: Literal["authors", "spectral"] = "authors"
    """An estimated `k` comes from GCD's search with k-means (ProtoGCD has its own), or from the `spectral` estimate."""


class TriesK(NeedsK):
    """For a method that estimates K by short trainings. A bisection finds the K with the highest `trial_score`."""

    trial_epochs: Count = 3
    """With `k: estimated`, each K that is tried trains afresh for this many of the run's first epochs."""

    def trial_score(self, features: Tensor) -> float:
        """`features` has every training image's, under the evaluation transform."""
        raise NotImplementedError


class ChoosesEpoch:
    """For a method whose authors keep the best epoch, by the rule in harness.scoring.selection that it names."""

    authors_rule: ClassVar[str] = "unlabelled_accuracy"

    selection: Literal["last", "authors"] = "last"
    """With `authors`, the epoch is chosen by their rule, which reads hidden or test labels."""


class AsksForLabels:
    """For a method that calls `task.ask`. Its result is marked, and the images that it asked about are not scored."""

    label_budget: Count = 500
    """The method may ask for the true classes of this many unlabelled images."""
