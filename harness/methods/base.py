"""What the training loop and the scorer ask of a method."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from harness.backbones.inputs import Inputs
from harness.backbones.parts import Tail, Trunk
from harness.evaluation.estimate_k import estimate_k_by_kmeans
from harness.methods.optimising import cosine_rate, set_rate, sgd
from harness.precision import at_least_float32, autocast
from harness.recipe.schema import EvaluateSettings, TrainSettings


@dataclass(frozen=True, eq=False)
class Task:
    """All that a method is told. `labels` has −1 for unlabelled images; `classes` is the K to work with."""

    labels: Tensor
    known_classes: int
    classes: int
    train: TrainSettings
    seed: int
    # Only for a method that has opted in to it, and whose result is marked: see `reads_file_order`.
    file_order: Tensor | None = None

    @property
    def steps_per_epoch(self) -> int:
        return len(self.labels) // self.train.batch_size


@dataclass(frozen=True, eq=False)
class Batch:
    """`inputs` has the first view of every image, then the second. `step` counts within the epoch.

    `unlabelled` has the places of the unlabelled images, where the loop has found them without asking the device.
    """

    inputs: Inputs
    labels: Tensor
    indices: Tensor
    epoch: int
    step: int
    unlabelled: Tensor | None = None


@dataclass(frozen=True, eq=False)
class Step:
    """One step's forward pass. `features` and `outputs` have the batch's rows; `terms` are unweighted."""

    loss: Tensor
    terms: dict[str, Tensor]
    features: Tensor
    outputs: dict[str, Tensor] = field(default_factory=dict)
    optimizer: str = "model"
    regularized: bool = True


@dataclass(kw_only=True, eq=False, repr=False)
class Method(nn.Module):
    """A method's fields are its own recipe settings, and its state dict is a run's weights."""

    revision: ClassVar[int] = 1
    trains: ClassVar[bool] = True
    sampler: ClassVar[str] = "half_labelled"
    # Whether `features` is given pixels in place of the trunk's output.
    reads_pixels: ClassVar[bool] = False
    # Before each epoch, `begin_epoch` is given the features of this many training views of every image.
    views_before_epoch: ClassVar[int] = 0
    # The method whose finished run this one continues, and the settings that it must share with that run.
    starts_from: ClassVar[str | None] = None
    inherits: ClassVar[tuple[str, ...]] = ()
    # The `evaluate` settings that it reads.
    scoring_options: ClassVar[tuple[str, ...]] = ()
    # For a result's protocol: what `cluster` does, and what `predict` does if that differs.
    clusters_by: ClassVar[str] = ""
    predicts_by: ClassVar[str | None] = None
    # Its authors' rule for choosing an epoch, from harness.scoring.selection.
    authors_rule: ClassVar[str | None] = None

    def __post_init__(self) -> None:
        super().__init__()

    def attach(self, task: Task, trunk: Trunk, tail: Tail) -> None:
        self.task, self.trunk, self.tail = task, trunk, tail
        self.build()

    def build(self) -> None:
        """Make the head, drawing from torch's global generator, which the caller has seeded."""

    @property
    def reads_file_order(self) -> bool:
        return False

    def warnings(self, steps_per_epoch: int) -> list[str]:
        return []

    def autocast(self) -> torch.autocast:
        return autocast(self.task.labels.device, self.task.train.precision if self.training else "fp32")

    def features(self, inputs: Inputs) -> Tensor:
        with self.autocast():
            return at_least_float32(self.tail(inputs))

    def optimizers(self) -> dict[str, torch.optim.Optimizer]:
        return {"model": sgd(self.parameters(), self.task.train)}

    def schedule(self, optimizers: dict[str, torch.optim.Optimizer], epoch: int, step: int) -> None:
        set_rate(optimizers["model"], cosine_rate(self.task.train, epoch))

    def begin_epoch(self, epoch: int, features: Tensor) -> None:
        """`features` is views × images × d. What is kept from it must last one epoch only."""

    def epoch_state(self) -> dict[str, Any]:
        """What `begin_epoch` kept, as tensors and lists of them, for a run that is stopped within the epoch."""
        return {}

    def resume_epoch(self, state: dict[str, Any]) -> None:
        """In place of `begin_epoch`."""

    def end_epoch(self) -> None:
        """Free what `begin_epoch` kept."""

    def step(self, batch: Batch) -> Step:
        raise NotImplementedError

    def embed(self, features: Tensor) -> Tensor:
        """What is clustered."""
        return normalize(features, dim=1)

    def cluster(self, embeddings: Tensor, k: int, options: EvaluateSettings, quick: bool = False) -> Tensor:
        """A cluster for every training image. `quick` asks for a cheaper form, for the training curves."""
        raise NotImplementedError

    def predict(self, features: Tensor, options: EvaluateSettings, quick: bool = False) -> Tensor:
        return self.cluster(self.embed(features), self.task.classes, options, quick)

    def estimate_k(self, embeddings: Tensor, options: EvaluateSettings) -> int:
        task = self.task
        return estimate_k_by_kmeans(embeddings, task.labels, task.known_classes, k_max=options.k_max)
