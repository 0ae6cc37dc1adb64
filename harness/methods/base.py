"""What the training loop and the scorer ask of a method."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from harness.backbones.backbone import Backbone
from harness.backbones.inputs import Inputs
from harness.backbones.parts import Tail, Trunk
from harness.errors import Problem
from harness.evaluation.estimate_k import estimate_k_by_kmeans
from harness.evaluation.kmeans import kmeans
from harness.methods.optimising import cosine_rate, set_rate, sgd
from harness.precision import at_least_float32, autocast
from harness.recipe.schema import EvaluateSettings, TrainSettings

# The classes that some images are known to come from.
Among = Literal["all", "old", "new"]


@dataclass(frozen=True, eq=False)
class Task:
    """All that a method is told. `labels` has −1 for unlabelled images; `classes` is the K to work with."""

    labels: Tensor
    known_classes: int
    classes: int
    train: TrainSettings
    seed: int
    steps_per_epoch: int
    kind: str = "gcd"
    # Only for a method that has opted in to it, and whose result is marked: see `reads_file_order`.
    file_order: Tensor | None = None

    @property
    def new_classes(self) -> int:
        return self.classes - self.known_classes


@dataclass(frozen=True, eq=False)
class Batch:
    """`inputs` has the first view of every image, then the second. `step` counts within the epoch.

    `unlabelled` has the places of the unlabelled images. Finding them from `labels` would wait for the device.
    """

    inputs: Inputs
    labels: Tensor
    indices: Tensor
    epoch: int
    step: int
    unlabelled: Tensor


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
    """A method's constructor arguments are its own recipe settings, and its state dict is a run's weights.

    For a user's own method, `build`, `step`, `embed`, `logits`, `features`, `feature_dim` and the `task`'s
    `known_classes` and `classes` are public. The other members may change.
    """

    revision: ClassVar[int] = 1
    trains: ClassVar[bool] = True
    # The values of `dataset.task` that it has a form for, and the facts that differ in its GCD form.
    tasks: ClassVar[tuple[str, ...]] = ("gcd", "ncd")
    under_gcd: ClassVar[dict[str, Any]] = {}
    # The common settings that it does not read.
    ignores: ClassVar[tuple[str, ...]] = ()
    sampler: ClassVar[str] = "half_labelled"
    keeps_short_batch: ClassVar[bool] = False
    # Whether its step keeps no state and can be mapped over several runs' weights: see training/stacking.py.
    stacks: ClassVar[bool] = False
    # Whether its step's outputs include `projections`. A user's method is not asked: its first step shows that.
    has_projections: ClassVar[bool] = True
    # Whether it reads the backbone's spatial map, of which it then gets heat maps.
    reads_maps: ClassVar[bool] = False
    # Whether `begin_training` is given every image's feature under the evaluation transform.
    looks_before_training: ClassVar[bool] = False
    # Whether `features` is given pixels in place of the trunk's output.
    reads_pixels: ClassVar[bool] = False
    # Before each epoch, `begin_epoch` is given the features of this many training views of every image.
    views_before_epoch: ClassVar[int] = 0
    # The method whose finished run this one continues, and the settings that it must share with that run.
    starts_from: ClassVar[str | None] = None
    inherits: ClassVar[tuple[str, ...]] = ()
    # The settings that reach that run too, unless `method.start` gives it its own.
    passes_down: ClassVar[tuple[str, ...]] = ()
    # Whether it is only a preparation for another method, under whose row tables then show it.
    is_pretraining: ClassVar[bool] = False
    # The `evaluate` settings that it reads.
    scoring_options: ClassVar[tuple[str, ...]] = ("k_max", "restarts")
    # For a result's protocol: what `cluster` and `group` do, and how it predicts where it has `logits`.
    clusters_by: ClassVar[str] = "k-means"
    groups_by: ClassVar[str] = "k-means"
    predicts_by: ClassVar[str] = "largest logit"
    kmeans_restarts: ClassVar[int] = 10
    # What `logits` are divided by before a softmax gives a prediction's confidence.
    logit_scale: ClassVar[float] = 1.0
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
    def feature_dim(self) -> int:
        return self.tail.width

    @property
    def reads_file_order(self) -> bool:
        return False

    def misfits(self, backbone: Backbone) -> list[Problem]:
        """Why it cannot train on this backbone. It is asked before it is attached, as for `warnings`."""
        return []

    def warnings(self, backbone: Backbone, epochs: int, steps_per_epoch: int) -> list[str]:
        return []

    def continue_from(self, first_stage: dict[str, Tensor]) -> None:
        """Take over the weights that both stages have. Nothing else carries over."""
        self.load_state_dict(self.state_dict() | first_stage)

    def autocast(self) -> torch.autocast:
        return autocast(self.task.labels.device, self.task.train.precision if self.training else "fp32")

    def features(self, inputs: Inputs) -> Tensor:
        with self.autocast():
            return at_least_float32(self.tail(inputs))

    def optimizers(self) -> dict[str, torch.optim.Optimizer]:
        return {"model": sgd(self.parameters(), self.task.train)}

    def schedule(self, optimizers: dict[str, torch.optim.Optimizer], epoch: int, step: int) -> None:
        set_rate(optimizers["model"], cosine_rate(self.task.train, epoch))

    def begin_training(self, features: Tensor) -> None:
        """`features` is images × d. What is made of it must go into the weights."""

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

    def logits(self, features: Tensor) -> Tensor | None:
        """Images × classes, the old ones first, for a method that classifies. None for one that clusters."""
        return None

    def logits_among(self, features: Tensor, among: Among) -> Tensor | None:
        logits, known = self.logits(features), self.task.known_classes
        return None if logits is None else {"all": logits, "old": logits[:, :known], "new": logits[:, known:]}[among]

    def logits_of_heads(self, features: Tensor) -> list[Tensor]:
        """Where `logits` chooses one of several heads, each one's."""
        return []

    def group(self, embeddings: Tensor, k: int, options: EvaluateSettings, quick: bool = False) -> Tensor:
        """Clusters of any images, without labels. `quick` asks for a cheaper form, for the training curves."""
        return kmeans(embeddings, k, seed=self.task.seed, restarts=self._restarts(options, quick))

    def _restarts(self, options: EvaluateSettings, quick: bool) -> int:
        return 1 if quick else options.restarts or self.kmeans_restarts

    def cluster(self, embeddings: Tensor, k: int, options: EvaluateSettings, quick: bool = False) -> Tensor:
        """Clusters of all the training images, for which it may use their visible labels."""
        return self.group(embeddings, k, options, quick)

    def predict(self, features: Tensor, options: EvaluateSettings, quick: bool = False) -> Tensor:
        """GCD's answer: a class or cluster for every training image."""
        if (logits := self.logits(features)) is not None:
            return logits.argmax(1)
        return self.cluster(self.embed(features), self.task.classes, options, quick)

    def assign(self, features: Tensor, among: Among, k: int, options: EvaluateSettings, quick: bool = False) -> Tensor:
        """NCD's answer: a class or cluster for images that come without labels, from `k` classes."""
        if (logits := self.logits_among(features, among)) is not None:
            return logits.argmax(1)
        return self.group(self.embed(features), k, options, quick)

    def estimate_k(self, embeddings: Tensor, options: EvaluateSettings) -> int:
        task = self.task
        return estimate_k_by_kmeans(embeddings, task.labels, task.known_classes, k_max=options.k_max)
