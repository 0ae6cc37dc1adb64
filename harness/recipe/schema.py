"""The settings that every recipe may give. A method, regularizer or data set adds its own.

A default here is part of every stored key, which leaves out the settings that have it. So a default never
changes: give users a different starting value through a preset.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, Le, Lt, MinLen

from harness.bounds import Count, Fraction, NonNegative, Positive, ProperFraction, Seed, Whole


@dataclass(frozen=True)
class DatasetSettings:
    root: str | None = None
    known_classes: Count | Annotated[list[str], MinLen(1)] | None = None
    labelled_fraction: Annotated[float, Gt(0), Le(1)] = 0.5
    split_seed: Seed = 0
    max_per_class: Count | None = None
    label_noise: Fraction = 0.0
    imbalance: Annotated[float, Ge(1)] = 1.0
    task: Literal["gcd", "ncd", "supervised"] = "gcd"
    test_fraction: Annotated[float, Gt(0), Lt(1)] | None = None


@dataclass(frozen=True)
class BackboneSettings:
    name: str = "vit_base_patch16_224.dino"
    weights: str = "pretrained"
    image_size: Count = 224
    trainable_blocks: Whole | Literal["all"] = 1
    features: Literal["cls", "cls_patch"] = "cls"
    feature_dim: Count | None = None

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
    warmup_epochs: Whole = 0
    label: str | None = None


@dataclass(frozen=True)
class TrainSettings:
    epochs: Count = 200
    batch_size: Annotated[int, Ge(2)] = 128
    lr: Positive = 0.1
    lr_floor_ratio: Fraction = 0.001
    momentum: ProperFraction = 0.9
    weight_decay: NonNegative = 5e-5
    precision: Literal["fp32", "bf16", "fp16"] = "fp32"
    flip: bool = True
    view_bank: Whole = 0
    profile: bool = False
    augmentation: Literal["crop", "crop_upend", "strong"] = "crop"


@dataclass(frozen=True)
class EvaluateSettings:
    every: Whole = 10
    k: Literal["known", "estimated", "both"] = "known"
    k_max: Count = 1000
    restarts: Count | None = None
    mean_shift: Literal["in_place", "synchronous"] = "in_place"


@dataclass(frozen=True)
class HoldOut:
    """The shares of the known classes, and of the other classes' labelled images, whose labels are set aside."""

    classes: float
    images: float
    label_noise: float
    seed: int
    # An unusual way of scoring makes another trial, since its scores at the rungs cannot be taken again.
    scoring: str = ""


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
# Settings under this prefix are those of `HoldOut`. Only a search's trials have them; a recipe cannot write them.
HOLD_OUT = "dataset.hold_out."
# A method's settings that say where the regularizer acts. A baseline has none of them.
REGULARIZER_PLACEMENT = ("method.start_regularizer", "method.regularize_in")
