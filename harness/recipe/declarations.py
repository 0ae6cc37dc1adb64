"""What a method declares about itself as plain data, which recipes, plans and cohorts read without torch."""

from dataclasses import dataclass, field
from typing import Any, Literal

Sampler = Literal["half_labelled", "mostly_labelled", "shuffled", "labelled"]
Augmentation = Literal["crop", "crop_upend", "crop_turn", "strong", "small_crop"]


@dataclass(frozen=True)
class Pass:
    """A pass over all training images before each epoch. One pass serves every run of a cohort that asks for it.

    Attributes:
        views: How many training views of each image to take. With 0 it takes the evaluation transform.
        once: Whether the pass is made before the first epoch only.
    """

    views: int = 0
    once: bool = False


@dataclass(frozen=True)
class Batches:
    """What a method trains on. Runs share a pass through the trunk where these agree.

    Attributes:
        sampler: How an epoch's images are drawn. `train.sampler` overrides it.
        views: Each view's augmentation, where None stands for `train.augmentation`. `train.views` overrides it.
        reads: The trunk's `tokens`; the last spatial `maps`, which also gives heat maps; or `pixels`, for a method
            that changes them and then calls `self.trunk` itself. That method shares only the decoding.
        keeps_short_batch: Whether an epoch's last batch is used although it is short.
        before_epoch: The pass whose features `begin_epoch` is given.
    """

    sampler: Sampler = "half_labelled"
    views: tuple[Augmentation | None, ...] = (None, None)
    reads: Literal["tokens", "maps", "pixels"] = "tokens"
    keeps_short_batch: bool = False
    before_epoch: Pass | None = None


@dataclass(frozen=True)
class Stage:
    """A run that must finish before a method's own begins. It has its own key, so that many runs can share it.

    Attributes:
        method: A method's class, or a built-in one's name. A recipe can choose another with `method.start.method`.
        shares: The settings that both stages must agree on, such as the width of a layer that carries over.
        passes: The settings that reach the earlier stage too, unless `method.start` gives it its own.
        is_pretraining: Whether the stage only prepares for the next, so that tables give it no row of its own.
    """

    method: Any
    shares: tuple[str, ...] = ()
    passes: tuple[str, ...] = ()
    is_pretraining: bool = False


@dataclass(frozen=True)
class Form:
    """How a method differs under one value of `dataset.task`. `ignores` adds to the method's own."""

    title: str | None = None
    trains_on: Batches | None = None
    ignores: tuple[str, ...] = ()


@dataclass(frozen=True)
class MethodFacts:
    """All that a method's class declares. `start` is its last earlier stage, whose `method` is a component.

    `presets` has those of each of its classes, the most basic first. `built_in_base` names the nearest built-in one.
    """

    trains_on: Batches | None = None
    start: Stage | None = None
    tasks: dict[str, Form] = field(default_factory=dict)
    ignores: tuple[str, ...] = ()
    presets: tuple[dict[str, dict[str, Any]], ...] = ()
    authors_rule: str | None = None
    scoring_options: tuple[str, ...] = ()
    is_stackable: bool = False
    built_in_base: str = ""
    asks_for_labels: bool = False
    tries_k: bool = False
