"""What each kind of plug-in must be."""

import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError

from harness.errors import suggest
from harness.recipe.components import built_in
from harness.recipe.declarations import Batches
from harness.recipe.inspection import APPLIED_BY_THE_HARNESS, derives_from, is_ours, settings_of_class
from harness.recipe.schema import GRADIENT_SHARE
from harness.recipe.tasks import IDLE_SETTINGS
from harness.recipe.values import REQUIRED, Setting, common_settings

# What is wrong with a class, to follow its name, and the fix.
Objection = tuple[str, str] | None
# Nothing reads these members, and a method that relies on one must not train as if it had none.
_REPLACED = {
    **dict.fromkeys(["optimizers", "schedule"], "build_optimizers"),
    **dict.fromkeys(["begin_training", "epoch_state", "resume_epoch"], "begin_epoch"),
    **dict.fromkeys(["cluster", "group", "estimate_k", "predict", "assign", "kmeans_restarts"], "build_clusterer"),
    **dict.fromkeys(["logits_among", "logit_scale"], "build_classifier"),
    **dict.fromkeys(["sampler", "views_before_epoch", "looks_before_training", "keeps_short_batch"], "trains_on"),
    **dict.fromkeys(["trains", "reads_pixels", "reads_maps"], "trains_on"),
    "starts_from": "earlier_stages",
}


@dataclass(frozen=True)
class Kind:
    """`reserved` gives the names that cannot be its settings. The harness fills in the `supplied` arguments."""

    objection: Callable[[Any], Objection]
    reserved: Callable[[Any], set[str]]
    supplied: tuple[str, ...] = ()


def _to_regularizer(definition: type) -> Objection:
    if derives_from(definition, "torch.nn.modules.module"):
        return None
    return "is not a torch module", "Derive it from torch.nn.Module and give it forward(features, context)."


def _to_method(definition: Any) -> Objection:
    if not derives_from(definition, "harness.methods.base"):
        return "is not a method", "Derive it from harness.methods.Method and give it step(batch)."
    if definition.__hash__ is None:
        return (
            "cannot be hashed, as a torch module must",
            "Remove @dataclass: annotated attributes are settings as it is.",
        )
    own = {name for base in definition.__mro__ if not is_ours(base) for name in vars(base)}
    if replaced := sorted(own & _REPLACED.keys() - settings_of_class(definition).keys()):
        return f"has '{replaced[0]}', which the harness does not read", f"Use {_REPLACED[replaced[0]]}, or rename it."
    if len(inspect.signature(definition.begin_epoch).parameters) != 2:
        return "has other arguments than begin_epoch(self, epoch)", "The features are epoch.features."
    if not isinstance(definition.trains_on, Batches | None):
        return "has a trains_on that is not a Batches", 'Write, for example, trains_on = Batches(sampler="shuffled").'
    try:
        TypeAdapter(Batches | None).validate_python(definition.trains_on and asdict(definition.trains_on))
    except ValidationError as error:
        first = error.errors()[0]
        return f"has {first['input']!r} in its trains_on", f"{first['msg']}."
    return None


def _reserved_for_method(definition: Any) -> set[str]:
    inherited = {name for base in definition.__mro__ if is_ours(base) for name in vars(base)} - {"name"}
    return APPLIED_BY_THE_HARNESS - inherited - ({"start_regularizer"} if definition.earlier_stages else set())


def _to_dataset(definition: type) -> Objection:
    if callable(getattr(definition, "read", None)):
        return None
    return "has no read method", "Give it read(self, root), which yields pairs of an image and its class."


def _to_metric(definition: type) -> Objection:
    if not any("__call__" in vars(base) for base in definition.__mro__):
        return "cannot be called", "Give it __call__(self, scored), which returns a number."
    if any(setting.default is REQUIRED for setting in settings_of_class(definition).values()):
        return "needs arguments, and a metric is given none", "Give each a default."
    return None


def presets_objection(definition: type, own: dict[str, Setting]) -> Objection:
    """Only the class's own are checked, since it may have fixed a setting that its parent's presets give."""
    known = {f"method.{name}": setting for name, setting in own.items()}
    known |= {f"{part}.{name}": one for part in ("backbone", "train") for name, one in common_settings(part).items()}
    known |= {f"dataset.{name}": common_settings("dataset")[name] for name in ("labelled_fraction", "known_classes")}
    for place, values in vars(definition).get("presets", {}).items():
        if place not in (places := ["any", *IDLE_SETTINGS, *built_in("dataset")]):
            return f"has presets for '{place}', which is neither a task nor a data set", suggest(str(place), places)
        if not isinstance(values, dict):
            return f"has the preset '{place}', which is not a mapping", 'Write presets = {"any": {"train.lr": 0.01}}.'
        for key, value in values.items():
            if key not in known:
                return f"has a preset for '{key}', which is not one of its settings", suggest(key, known)
            try:
                known[key].adapter.validate_python(value)
            except ValidationError as error:
                return f"has the preset {key}: {value!r}", f"{error.errors()[0]['msg']}."
    return None


KINDS = {
    "regularizer": Kind(
        _to_regularizer,
        # A class that has a `gradient_share` of its own keeps it.
        lambda _: {"name", "terms", *common_settings("regularizer")} - {GRADIENT_SHARE},
        ("feature_dim", "num_classes"),
    ),
    "method": Kind(_to_method, _reserved_for_method),
    "dataset": Kind(_to_dataset, lambda _: {"name", *common_settings("dataset")}),
    "metric": Kind(_to_metric, lambda _: set()),
}
