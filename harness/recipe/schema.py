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
    """The data is read from this path. The default is `$BIA_DATA/<name>`."""
    known_classes: Count | Annotated[list[str], MinLen(1)] | None = None
    """Give a number, which takes the first classes, or a list of names. The default is the benchmark's, or half."""
    labelled_fraction: Annotated[float, Gt(0), Le(1)] = 0.5
    """Under GCD, this share of the known classes' images is labelled."""
    split_seed: Seed = 0
    """This seed chooses the labelled images, and any held-out ones. 0 gives the field's standard split."""
    max_per_class: Count | None = None
    """Only this many of each class's first images are kept."""
    label_noise: Fraction = 0.0
    """This share of the labelled images is given a wrong label."""
    imbalance: Annotated[float, Ge(1)] = 1.0
    """Classes are thinned so that the largest kept share is this many times the smallest."""
    task: Literal["gcd", "ncd", "supervised"] = "gcd"
    """The task decides which images are labelled, and which are scored."""
    scored_on: Literal["unlabelled", "test"] = "unlabelled"
    """GCD is scored on the `unlabelled` training images, or on the `test` split as the other tasks are."""
    test_fraction: Annotated[float, Gt(0), Lt(1)] | None = None
    """This share of the images is held out and scored in place of a test split. Data that has none holds out 0.2."""

    @property
    def is_scored_on_test(self) -> bool:
        return self.task != "gcd" or self.scored_on == "test"


@dataclass(frozen=True)
class BackboneSettings:
    name: str = "vit_base_patch16_224.dino"
    """Name a timm ViT, DeiT, EVA or convolutional network, or a Hugging Face ViT, DINOv2 or SigLIP repository."""
    weights: str = "pretrained"
    """The weights are `pretrained`, `random`, or read from this local file or folder."""
    image_size: Count = 224
    """Images are this many pixels on a side. A transformer needs a multiple of its patch size."""
    trainable_blocks: Whole | Literal["all"] = 1
    """This many of the last blocks, or of a convolutional network's stages, train. `all` trains the whole model."""
    features: Literal["cls", "cls_patch"] = "cls"
    """A transformer's feature is its class token with `cls`, or its own pooling if it has none. `cls_patch` joins the
    mean patch token to it."""
    feature_dim: Count | None = None
    """A trained linear layer, which starts orthonormal, maps the feature to this many dimensions."""
    checkpoint_key: str | None = None
    """This names the weights to take from a local file that has several sets, such as `teacher`."""
    lora_rank: Whole = 0
    """The trainable blocks train only updates of this rank to their linear layers (LoRA). 0 turns that off."""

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
    """The regularizer's value is multiplied by this before it is added to the loss."""
    gradient_share: NonNegative | None = None
    """In place of `weight`, each step scales its gradient at the features to this share of the method's own."""
    warmup_epochs: Whole = 0
    """The weight rises linearly from 0 over this many epochs."""
    label: str | None = None
    """Tables show the regularizer under this name."""


@dataclass(frozen=True)
class TrainSettings:
    epochs: Count = 200
    """Each stage trains for this many epochs."""
    batch_size: Annotated[int, Ge(2)] = 128
    """A batch has this many images. Most methods take two views of each."""
    lr: Positive = 0.1
    """This is the peak learning rate."""
    lr_floor_ratio: Fraction = 0.001
    """The learning rate's floor is this share of `lr`. A warm-up starts there, and a falling schedule ends there."""
    momentum: ProperFraction = 0.9
    """This is SGD's momentum, or AdamW's first beta."""
    weight_decay: NonNegative = 5e-5
    """This is the weight decay of the method's optimiser."""
    precision: Literal["fp32", "bf16", "fp16"] = "fp32"
    """The model trains in this precision, but losses and evaluation stay in float32. `bf16` is faster on some CPUs
    and slower on others, and `bia plan` suggests it where it pays."""
    flip: bool = True
    """Training views are flipped at random, unless this is false."""
    view_bank: Whole = 0
    """Training draws on this many cached views of each image, which must be 2 or more. 0 makes fresh views."""
    shared_views: bool = False
    """All runs on this data and backbone draw from one pool of fresh views, whatever their seed or method."""
    refresh: Annotated[float, Gt(0), Le(1)] = 1.0
    """With `shared_views`, this share of the images gets new views in each epoch. The others keep theirs."""
    window: Count = 8192
    """With `shared_views`, the pool holds at most this many images. An epoch goes through more in several windows."""
    profile: bool = False
    """Each run trains alone, and its time and memory are measured."""
    augmentation: Augmentation = "crop"
    """`crop` resizes the shorter side to 8/7 of the size, crops and mirrors; `crop_upend` also flips upside down;
    `crop_turn` also rotates by up to 15°; `strong` is a resized crop with both flips, colour jitter, greyscale and
    blur; `small_crop` does the same to a part with 5 to 40% of the image's area."""
    views: Annotated[list[Augmentation], MinLen(1)] | None = None
    """This lists an augmentation for each view, such as `[crop, strong]`. By default the method chooses."""
    sampler: Sampler | None = None
    """This draws an epoch's images. `half_labelled` and `mostly_labelled` draw with replacement, `shuffled` takes
    every image once, and `labelled` every labelled one. By default the method chooses."""
    optimizer: Literal["sgd", "adamw"] | None = None
    """This optimiser trains the model. By default the method chooses, and most choose SGD."""
    schedule: Literal["cosine", "linear", "constant"] | None = None
    """The learning rate follows this schedule from `lr`. By default the method chooses, and most choose `cosine`."""
    warmup_epochs: Whole | None = None
    """The learning rate rises from its floor over this many epochs. By default the method chooses."""
    max_grad_norm: Positive | None = None
    """The model's gradient is clipped to this norm. By default the method chooses."""


@dataclass(frozen=True)
class EvaluateSettings:
    every: Whole = 10
    """The accuracy curves get a point every so many epochs, or none with 0. The last epoch is always scored."""
    k: Literal["known", "estimated", "both"] = "known"
    """Under GCD, `estimated` and `both` add scores with an estimated number of classes."""
    k_max: Count = 1000
    """The search for an estimated K goes no higher than this."""
    restarts: Count | None = None
    """k-means is restarted this many times. By default the method chooses."""
    mean_shift: Literal["in_place", "synchronous"] = "in_place"
    """At inference, CMS updates its embeddings `in_place`, as its authors do, or all at once with `synchronous`."""
    metrics: list[str] | None = None
    """List your own metrics as `file.py:Class`. Adding one scores finished runs without training them again."""
    k_estimator: Literal["authors", "spectral"] = "authors"
    """K is estimated as the method's authors do it, or by the more accurate `spectral` estimate."""


@dataclass(frozen=True)
class HoldOut:
    """The shares of the known classes, and of the other classes' labelled images, whose labels are set aside."""

    classes: float
    images: float
    label_noise: float
    seed: int
    # An unusual way of scoring makes another trial, since its scores at the rungs cannot be taken again.
    scoring: str = ""

    @property
    def is_empty(self) -> bool:
        """Such a trial has all the visible labels, and is scored by its cohesion."""
        return not (self.classes or self.images)


# A regularizer's strength is given by one of these.
WEIGHT, GRADIENT_SHARE = "weight", "gradient_share"
# The names of users' own metrics begin with this.
OWN_METRIC = "metric/"
COHESION = "cohesion"
NAMED_WEIGHTS = ("pretrained", "random")
DEFAULT_METHOD = "simgcd"
NO_REGULARIZER = "none"
Vary = list[Literal["split", "view_bank"]]
Objective = Literal["neighbours", "held_out", "oracle"]
OBJECTIVE_NEIGHBOURS: Objective = "neighbours"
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
