"""What the training loop gives a method's hooks, and what a step gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from harness.backbones.inputs import Inputs
from harness.recipe.schema import TrainSettings
from harness.runtime.randomness import derived_seed

# The privileged facts that a task can disclose. A result is marked with those that its method read.
CLASSES, FILE_ORDER, EARLIER_TRUE_K = "classes", "file order", "the true K, to an earlier stage"


@dataclass(frozen=True, eq=False)
class Task:
    """All that a method is told. `labels` has one for each training image, and −1 where it is unlabelled."""

    labels: Tensor
    known_classes: int
    _classes: int
    train: TrainSettings
    seed: int
    steps_per_epoch: int
    kind: str = "gcd"
    _file_order: Tensor | None = None
    disclosed: set[str] = field(default_factory=set)
    # The images whose labels it has asked for.
    asked: set[int] = field(default_factory=set)
    _views: Callable[[Sequence[int], int, int], Inputs] | None = None
    _oracle: Callable[[set[int], Sequence[int]], Tensor] | None = None

    @property
    def classes(self) -> int:
        """The K to work with. A method that reads it counts as trained with that K."""
        self.disclosed.add(CLASSES)
        return self._classes

    @property
    def new_classes(self) -> int:
        return self.classes - self.known_classes

    def seed_for(self, *purpose: str | int) -> int:
        """A seed that follows from the run's seed and this purpose alone."""
        return derived_seed(self.seed, *purpose)

    def views(self, indices: Sequence[int], count: int = 2, *, purpose: tuple[str | int, ...] = ()) -> Inputs:
        """Training views of the images that a method chooses, in a batch's order of rows. No other run shares them.

        With a `count` of 0 they are under the evaluation transform. Another `purpose` gives other views.
        """
        if self._views is None:
            raise ValueError("a method can ask for views only while it trains")
        return self._views(indices, count, self.seed_for("chosen views", *purpose))

    def ask(self, indices: Sequence[int]) -> Tensor:
        """The true classes of these images, within the `label_budget` of a method that derives from AsksForLabels."""
        if self._oracle is None:
            raise ValueError("only a method that derives from AsksForLabels can ask for labels, and while it trains")
        return self._oracle(self.asked, indices).to(self.labels.device)

    def file_order(self) -> Tensor | None:
        """Each image's place among the files, which leaks its class. Asking marks the result as using hidden labels.

        It is None for a finished run that was loaded without its data.
        """
        self.disclosed.add(FILE_ORDER)
        return self._file_order


@dataclass(frozen=True, eq=False)
class Epoch:
    """An epoch that is about to begin. `index` counts from 0."""

    index: int
    _features: Tensor | None = None

    @property
    def features(self) -> Tensor:
        """Views × images × d, from the pass that the method asks for."""
        if self._features is None:
            raise ValueError(
                f"epoch {self.index} has no features. Ask for them with trains_on = Batches(before_epoch=Pass())."
            )
        return self._features


@dataclass(frozen=True, eq=False)
class Batch:
    """One step's images, which are the run's own to change. `step` counts within the epoch.

    `inputs` has the first view of every image, then the second, and so on. `unlabelled` has the places of the
    unlabelled images, since finding them from `labels` would wait for a GPU. `state` is what `begin_epoch` returned.
    """

    inputs: Inputs
    labels: Tensor
    indices: Tensor
    epoch: int
    step: int
    unlabelled: Tensor
    state: Mapping[str, Any] = field(default_factory=dict)

    def view(self, number: int) -> Inputs:
        """One view of every image."""
        return Inputs(self.inputs.values.split(len(self.labels))[number])


@dataclass(frozen=True, eq=False)
class Step:
    """One step's forward pass.

    Attributes:
        loss: What is minimised, without the regularizer.
        terms: Values to log, by name.
        features: What a regularizer acts on, with the batch's rows: every image's first view, then its second.
        outputs: `projections` and `logits`, where the method has them, for regularizers that read those.
        optimizer: The name of the optimiser that takes this step, or the names of several.
        regularized: Whether the regularizer acts in this step.
    """

    loss: Tensor
    terms: dict[str, Tensor]
    features: Tensor
    outputs: dict[str, Tensor] = field(default_factory=dict)
    optimizer: str | tuple[str, ...] = "model"
    regularized: bool = True


@dataclass(frozen=True, eq=False)
class FinishedStage:
    """The run that a method starts from. Calling `clusters` gives that run's answer for every training image."""

    weights: dict[str, Any]
    clusters: Callable[[], Tensor]
