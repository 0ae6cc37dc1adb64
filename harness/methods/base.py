"""The class that every method derives from."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from harness.backbones.backbone import Backbone
from harness.backbones.inputs import Inputs
from harness.backbones.parts import Tail, Trunk
from harness.methods.clusterers import Classifier, KMeans
from harness.methods.given import Batch, Epoch, FinishedStage, Step, Task
from harness.methods.optimizers import Optimizer
from harness.recipe.declarations import Batches, Stage
from harness.runtime.precision import at_least_float32, autocast


class Method(nn.Module):
    """A way to discover categories. Its state dict is a run's weights.

    Its annotated attributes that have a default are its recipe settings, and so are its constructor's arguments.
    A class whose step keeps no state and never branches on a value may say `class Mine(Method, stackable=True)`,
    so that its runs step as one batch on a GPU. Subclasses do not inherit that.
    """

    # Raise it when a fix changes the method's numbers.
    revision: ClassVar[int] = 1
    # Recipe values to start from, under `any`, a task's name or a data set's. They add to those of its bases.
    presets: ClassVar[dict[str, dict[str, Any]]] = {}
    # The values of `dataset.task` that it serves. Where it differs between them, a dict gives each a `Form`.
    tasks: ClassVar[Collection[str]] = ("gcd", "ncd")
    # The recipe keys that it does not read, and that therefore make no other run.
    ignores: ClassVar[tuple[str, ...]] = ()
    # None is for a method that trains nothing.
    trains_on: ClassVar[Batches | None] = Batches()
    # Each stage starts from the one before it, and the method from the last.
    earlier_stages: ClassVar[tuple[Stage, ...]] = ()

    task: Task
    trunk: Trunk
    tail: Tail

    def __init_subclass__(cls, stackable: bool = False, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._is_stackable = stackable  # type: ignore[attr-defined]

    def __init__(self, **settings: Any) -> None:
        if unknown := [name for name in settings if not hasattr(type(self), name)]:
            raise TypeError(f"{type(self).__name__} has no setting '{unknown[0]}'")
        vars(self).update(settings)
        self.__post_init__()

    def __post_init__(self) -> None:
        """The constructor that `@dataclass` writes for a subclass calls this too."""
        super().__init__()

    def check_settings(self, backbone: Backbone, epochs: int, steps_per_epoch: int) -> Iterable[str]:
        """Give any warnings, or raise ValueError to refuse the run. Of its parts, only `trunk` is in place."""
        return ()

    # Its layers

    def build(self) -> None:
        """Make the layers. `task`, `trunk` and `tail` are in place, and the global generators are seeded."""

    def continue_from(self, earlier: FinishedStage) -> None:
        """Take over the weights that both stages have under one name. Nothing else carries over."""
        own = self.state_dict()
        self.load_state_dict(own | {name: value for name, value in earlier.weights.items() if name in own})

    @property
    def feature_dim(self) -> int:
        return self.tail.width

    def autocast(self) -> torch.autocast:
        """The context in which layers follow `train.precision`. Evaluation stays in float32."""
        return autocast(self.task.labels.device, self.task.train.precision if self.training else "fp32")

    def features(self, inputs: Inputs) -> Tensor:
        with self.autocast():
            return at_least_float32(self.tail(inputs))

    # Training. The global generators are seeded before each of these hooks.

    def build_optimizers(self) -> dict[str, Optimizer]:
        """Every trainable parameter must be in one of these. `train` settings override the one called `model`."""
        return {"model": Optimizer()}

    def begin_epoch(self, epoch: Epoch) -> Mapping[str, Any] | None:
        """Return what the epoch's steps need. It is saved with a checkpoint, and comes back as `batch.state`."""
        return None

    def step(self, batch: Batch) -> Step:
        raise NotImplementedError

    def after_step(self, batch: Batch) -> None:
        """The optimiser has just stepped. Update a teacher or a queue here."""

    def steps_after_epoch(self, epoch: int) -> Iterable[Step]:
        """Yield steps to take after the epoch's batches. Each is taken before the next is asked for."""
        return ()

    def end_epoch(self) -> Mapping[str, float] | None:
        """Return any values to log for the epoch."""
        return None

    # Its answer: the largest of its `logits` where it has them, and otherwise clusters of its embeddings.

    def logits(self, features: Tensor) -> Tensor | None:
        """Images × classes, with the known classes first."""
        return None

    def build_classifier(self) -> Classifier:
        return Classifier()

    def embed(self, features: Tensor) -> Tensor:
        """What is clustered."""
        return normalize(features, dim=1)

    def build_clusterer(self) -> KMeans:
        """It is also called before `build`, when the method has its settings but no layers and no task."""
        return KMeans()
