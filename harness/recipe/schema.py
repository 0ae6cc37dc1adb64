"""The settings that every recipe may give. A method, regularizer or data set adds its own.

A default here is part of every stored key, which leaves out the settings that have it. So a default never
changes: give users a different starting value through a preset.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, Le, Lt, MinLen

from harness.bounds import Count, Fraction, NonNegative, Positive, ProperFraction, Seed, Whole
from harness.recipe.declarations import Augmentation, Sampler


@dataclass(frozen=True)
class DatasetSettings:
    root: str | None = None
    """Where the data lies; by default `$BIA_DATA/<name>`."""
    known_classes: Count | Annotated[list[str], MinLen(1)] | None = None
    """A count, which takes the first classes, or a list of names. By default the benchmark's, or half."""
    labelled_fraction: Annotated[float, Gt(0), Le(1)] = 0.5
    """Under GCD, the share of known-class images that are labelled."""
    split_seed: Seed = 0
    """Chooses the labelled images, and any held-out share. 0 gives the field's split."""
    max_per_class: Count | None = None
    """Keep only each class's first images."""
    label_noise: Fraction = 0.0
    """The share of labels that are wrong."""
    imbalance: Annotated[float, Ge(1)] = 1.0
    """The ratio of the largest class's kept share to the smallest's."""
    task: Literal["gcd", "ncd", "supervised"] = "gcd"
    """Which images are labelled, and which are scored."""
    test_fraction: Annotated[float, Gt(0), Lt(1)] | None = None
    """Outside GCD, score on this share of the training images. By default the test split, or 0.2 without one."""


@dataclass(frozen=True)
class BackboneSettings:
    name: str = "vit_base_patch16_224.dino"
    """A timm ViT, DeiT, EVA or convolutional network, or a Hugging Face ViT or DINOv2 repository."""
    weights: str = "pretrained"
    """`pretrained`, `random`, or a local file or folder."""
    image_size: Count = 224
    """For a transformer, a multiple of the patch size."""
    trainable_blocks: Whole | Literal["all"] = 1
    """How many of the last blocks, or of a convolutional network's stages, train. `all` trains the whole model."""
    features: Literal["cls", "cls_patch"] = "cls"
    """`cls_patch` joins a transformer's mean patch token to its class token."""
    feature_dim: Count | None = None
    """Add a trained linear map to this many values; it starts orthonormal."""
    checkpoint_key: str | None = None
    """Which weights to take from a local file that has several sets, such as `teacher`."""
    lora_rank: Whole = 0
    """The trainable blocks stay frozen, and their linear layers train updates of this rank (LoRA). 0 turns it off."""

    @property
    def weights_file(self) -> str | None:
        return None if self.weights in NAMED_WEIGHTS else self.weights

    @property
    def tail_blocks(self) -> int | None:
        """How many of a transformer's blocks each run has to itself; None if it has the whole model.

        With nothing to train the tail is still the last block, and so shares the usual caches.
        """
        return None if self.trainable_blocks == "all" else max(self.trainable_blocks, 1)


@dataclass(frozen=True)
class RegularizerSettings:
    weight: NonNegative = 0.004
    """Its factor in the loss."""
    warmup_epochs: Whole = 0
    """The weight rises linearly from 0 over this many epochs."""
    label: str | None = None
    """Its name in tables."""


@dataclass(frozen=True)
class TrainSettings:
    epochs: Count = 200
    """Of each stage."""
    batch_size: Annotated[int, Ge(2)] = 128
    """Images, each in two views."""
    lr: Positive = 0.1
    """The peak learning rate."""
    lr_floor_ratio: Fraction = 0.001
    """A cosine schedule ends at this share of `lr`."""
    momentum: ProperFraction = 0.9
    """This is SGD's momentum, or AdamW's first beta."""
    weight_decay: NonNegative = 5e-5
    """Of the method's optimiser."""
    precision: Literal["fp32", "bf16", "fp16"] = "fp32"
    """Losses and evaluation stay in float32. Most CPUs are slower in half precision."""
    flip: bool = True
    """Whether training views are flipped at random."""
    view_bank: Whole = 0
    """Train from this many fixed views of each image, 2 or more; 0 for fresh ones."""
    profile: bool = False
    """Train each run alone, and measure its time and memory."""
    augmentation: Augmentation = "crop"
    """`crop` resizes the shorter side to 8/7 of the size, crops and mirrors; `crop_upend` also flips upside down;
    `strong` is a resized crop with both flips, colour jitter, greyscale and blur; `small_crop` does the same to a
    part with 5 to 40% of the image's area."""
    views: Annotated[list[Augmentation], MinLen(1)] | None = None
    """Each view's own augmentation, such as `[crop, strong]`. By default the method chooses."""
    sampler: Sampler | None = None
    """How an epoch's images are drawn. `half_labelled` and `mostly_labelled` draw with replacement, `shuffled` takes
    every image once, and `labelled` every labelled one. By default the method chooses."""
    optimizer: Literal["sgd", "adamw"] | None = None
    """The model's optimiser. By default the method chooses, and most choose SGD."""
    schedule: Literal["cosine", "linear", "constant"] | None = None
    """How the learning rate falls from `lr`. By default the method chooses, and most choose the cosine."""
    warmup_epochs: Whole | None = None
    """The learning rate rises from its floor over this many epochs. By default the method chooses."""
    max_grad_norm: Positive | None = None
    """The model's gradient is scaled down to this length where it is longer. By default the method chooses."""


@dataclass(frozen=True)
class EvaluateSettings:
    every: Whole = 10
    """Epochs between points of the accuracy curves; 0 for none. The last epoch is always scored."""
    k: Literal["known", "estimated", "both"] = "known"
    """Under GCD, `estimated` and `both` add scores with an estimated number of classes."""
    k_max: Count = 1000
    """The upper end of the search for an estimated K."""
    restarts: Count | None = None
    """Of k-means; by default the method's."""
    mean_shift: Literal["in_place", "synchronous"] = "in_place"
    """How CMS updates its embeddings at inference."""
    metrics: list[str] | None = None
    """Metrics of your own, each as `file.py:Class`. Adding one scores finished runs without training them again."""


@dataclass(frozen=True)
class HoldOut:
    """The shares of the known classes, and of the other classes' labelled images, whose labels are set aside."""

    classes: float
    images: float
    label_noise: float
    seed: int
    # An unusual way of scoring makes another trial, since its scores at the rungs cannot be taken again.
    scoring: str = ""


# The names of users' own metrics begin with this.
OWN_METRIC = "metric/"
NAMED_WEIGHTS = ("pretrained", "random")
DEFAULT_METHOD = "simgcd"
NO_REGULARIZER = "none"
Vary = list[Literal["split", "view_bank"]]
Objective = Literal["held_out", "oracle"]
OBJECTIVE_HELD_OUT: Objective = "held_out"
OBJECTIVE_ORACLE: Objective = "oracle"
# Settings outside the sections. A run has the last two only where they are written, as in a search's best.yaml.
RUN_KEYS: dict[str, Any] = {"vary": Vary, "tuned": list[str], "tuned_by": Objective}

SECTIONS: dict[str, type | None] = {
    "dataset": DatasetSettings,
    "backbone": BackboneSettings,
    "method": None,
    "regularizer": RegularizerSettings,
    "train": TrainSettings,
    "evaluate": EvaluateSettings,
}
NAMED_SECTIONS = ("dataset", "backbone", "method", "regularizer")
# Settings under this prefix are for the run that a method starts from.
START = "method.start."
START_METHOD = f"{START}method.name"
# Settings under this prefix are those of `HoldOut`. Only a search's trials have them; a recipe cannot write them.
HOLD_OUT = "dataset.hold_out."
# A method's settings that say where the regularizer acts. A baseline has none of them.
REGULARIZER_PLACEMENT = ("method.start_regularizer", "method.regularize_in")
