"""A run: one fully resolved set of settings with one seed, and the keys that identify it."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from harness.recipe.components import Component, built_in
from harness.recipe.declarations import Batches
from harness.recipe.imported import imported_method, imported_settings
from harness.recipe.plugins.plugin import Plugin
from harness.recipe.schema import (
    GRADIENT_SHARE,
    HOLD_OUT,
    NO_REGULARIZER,
    OBJECTIVE_ORACLE,
    REGULARIZER_PLACEMENT,
    RUN_KEYS,
    SECTIONS,
    START,
    WEIGHT,
    BackboneSettings,
    DatasetSettings,
    EvaluateSettings,
    HoldOut,
    TrainSettings,
)
from harness.recipe.tasks import under_task
from harness.recipe.values import common_settings
from harness.utils.files import digest

# These say where things lie, how they are shown, or how the first stage, which has its own key, is made.
_NOT_IN_KEY = ("dataset.root", "evaluate.", "regularizer.", *RUN_KEYS, START, "method.start_regularizer")


@dataclass(frozen=True)
class Term:
    """One regularizer of a run, with its constructor's arguments. Its weight may be a gradient share."""

    component: Component
    weight: float
    warmup_epochs: int
    arguments: dict[str, Any]
    is_share: bool = False

    @property
    def settings(self) -> dict[str, Any]:
        strength = GRADIENT_SHARE if self.is_share else WEIGHT
        return {strength: self.weight, "warmup_epochs": self.warmup_epochs} | self.arguments

    @property
    def identity(self) -> dict[str, Any]:
        settings = common_settings("regularizer") | self.component.settings
        changed = {key: value for key, value in self.settings.items() if value != settings[key].default}
        return {"name": self.component.portable_name} | changed


def logged_names(terms: Iterable[Term]) -> list[str]:
    """Terms of one name are numbered."""
    names = [term.component.portable_name for term in terms]
    return [name if names.count(name) == 1 else f"{name}_{place + 1}" for place, name in enumerate(names)]


@dataclass(frozen=True, eq=False)
class Run:
    """`settings` has a dotted key for each setting that applies. `start` is the run that it continues.

    A `tag` makes a separate run with the same settings, and so the same result on the same code and machine.
    `plugins` has its `dataset` or `method` where that is a user's own, and `metrics` the user's metrics.
    Results from other code have the name of the recipe that they were `imported_into`.
    Its `variant` has the settings that tell it from the other runs of a sweep, and is only for messages and names.
    """

    settings: dict[str, Any]
    seed: int
    terms: tuple[Term, ...] = ()
    start: "Run | None" = None
    overridden_presets: dict[str, Any] = field(default_factory=dict)
    tag: str = ""
    plugins: Mapping[str, Plugin] = field(default_factory=dict)
    metrics: tuple[Plugin, ...] = ()
    imported_into: str = ""
    variant: str = ""

    @property
    def stages(self) -> "list[Run]":
        """The runs that lead up to it, and itself."""
        return [*self.start.stages, self] if self.start else [self]

    @property
    def starts_from_pretraining(self) -> bool:
        stage = self.method.declared.start
        return bool(stage and stage.is_pretraining)

    def tagged(self, tag: str) -> "Run":
        return replace(self, tag=tag, start=self.start and self.start.tagged(tag))

    def seeded(self, seed: int) -> "Run":
        return replace(self, seed=seed, start=self.start and self.start.seeded(seed))

    def as_imported(self, name: str, recipe: str) -> "Run":
        """The result of other code, under the method `name`, on this run's data and seed."""
        plugins = {kind: plugin for kind, plugin in self.plugins.items() if kind == "dataset"}
        settings = imported_settings(self.settings, name)
        return Run(settings, self.seed, plugins=plugins, metrics=self.metrics, imported_into=recipe)

    def section(self, name: str) -> dict[str, Any]:
        prefix = f"{name}."
        return {key.removeprefix(prefix): value for key, value in self.settings.items() if key.startswith(prefix)}

    def nested_settings(self) -> dict[str, Any]:
        """The settings in the shape of a recipe, with the seed."""
        sections = {name: values for name in SECTIONS if (values := self.section(name))}
        return sections | {key: self.settings[key] for key in RUN_KEYS if key in self.settings} | {"seed": self.seed}

    def _typed(self, name: str) -> Any:
        schema: Any = SECTIONS[name]
        return schema(**{key: value for key, value in self.section(name).items() if key in common_settings(name)})

    @cached_property
    def dataset(self) -> DatasetSettings:
        return self._typed("dataset")

    @cached_property
    def backbone(self) -> BackboneSettings:
        return self._typed("backbone")

    @cached_property
    def train(self) -> TrainSettings:
        return self._typed("train")

    @cached_property
    def evaluate(self) -> EvaluateSettings:
        return self._typed("evaluate")

    @property
    def reader(self) -> Component:
        return self._component("dataset")

    @property
    def method(self) -> Component:
        if self.imported_into:
            return imported_method(self.settings["method.name"])
        return under_task(self._component("method"), self.dataset.task)

    def _component(self, kind: str) -> Component:
        return self.plugins.get(kind) or built_in(kind)[self.settings[f"{kind}.name"]]

    @property
    def all_plugins(self) -> list[Plugin]:
        """Of every kind, in any of its stages."""
        return [*(plugin for plugin, _ in self.plugin_uses), *self.metrics]

    @property
    def plugin_uses(self) -> list[tuple[Plugin, dict[str, Any]]]:
        """Each plug-in that shapes its training, with its arguments."""
        uses = [(plugin, run.arguments(kind)) for run in self.stages for kind, plugin in run.plugins.items()]
        terms = (term for run in self.stages for term in run.terms)
        return uses + [(term.component, term.arguments) for term in terms if isinstance(term.component, Plugin)]

    def arguments(self, section: str) -> dict[str, Any]:
        """The own settings of the run's `dataset` or `method`."""
        component = self.reader if section == "dataset" else self.method
        return {name: value for name, value in self.section(section).items() if name in component.settings}

    @property
    def regularizer_name(self) -> str:
        return "+".join(term.component.portable_name for term in self.terms) or NO_REGULARIZER

    @property
    def epochs(self) -> int:
        return self.train.epochs if self.method.declared.trains_on else 0

    @cached_property
    def batches(self) -> Batches:
        """What it trains on: the method's choice, with the recipe's in its place where there is one."""
        declared = self.method.declared.trains_on or Batches()
        return replace(declared, sampler=self.train.sampler or declared.sampler)

    @cached_property
    def augmentations(self) -> tuple[str, ...]:
        """Each training view's."""
        return tuple(self.train.views or (view or self.train.augmentation for view in self.batches.views))

    @property
    def reads_pixels(self) -> bool:
        return self.batches.reads == "pixels"

    @property
    def views_before_epoch(self) -> int:
        """How many views of every image the pass before each epoch takes. A pass that is made once counts as none."""
        wanted = self.batches.before_epoch
        return max(wanted.views, 1) if wanted and not wanted.once else 0

    def steps_per_epoch(self, images: int, labelled: int) -> int:
        """A last batch of one image is never kept, since batch norm cannot train on it."""
        whole, left = divmod(labelled if self.batches.sampler == "labelled" else images, self.train.batch_size)
        return whole + (self.batches.keeps_short_batch and left > 1)

    @property
    def banked_views(self) -> int:
        """A method that reads pixels cannot use the bank, although the run that it starts from may."""
        return 0 if self.reads_pixels else self.train.view_bank

    @property
    def shares_views(self) -> bool:
        """A method that reads pixels has views of its own, although the run that it starts from may not."""
        return self.train.shared_views and bool(self.epochs) and not self.reads_pixels

    @property
    def bank_contents(self) -> list[tuple[str, int]]:
        """The augmentation and number of each banked view."""
        return [(kind, view) for kind in dict.fromkeys(self.augmentations) for view in range(self.banked_views)]

    @property
    def selection_rule(self) -> str | None:
        """The authors' rule for choosing an epoch, where the recipe opts in to it."""
        return self.method.declared.authors_rule if self.settings.get("method.selection") == "authors" else None

    @property
    def label_budget(self) -> int:
        """How many hidden labels its method may ask for."""
        return self.settings["method.label_budget"] if self.method.declared.asks_for_labels else 0

    @property
    def tries_k(self) -> bool:
        """Whether short trainings estimate the K that it trains with."""
        is_asked = (self.settings.get("method.k"), self.settings.get("method.k_estimator")) == ("estimated", "authors")
        return self.method.declared.tries_k and is_asked

    @property
    def hold_out(self) -> HoldOut | None:
        """Set for a search's trial, which is scored on labels that it was not given, and never on hidden ones."""
        values = self.section(HOLD_OUT.removesuffix("."))
        return HoldOut(**values) if values else None

    @property
    def tuned(self) -> list[str]:
        """The settings that were chosen for each cell apart, so that twins may differ in them."""
        return self.settings.get("tuned", [])

    @property
    def is_tuned_by_oracle(self) -> bool:
        return self.settings.get("tuned_by") == OBJECTIVE_ORACLE

    @property
    def split_seed(self) -> int:
        return self.dataset.split_seed + (self.seed if "split" in self.settings["vary"] else 0)

    @property
    def bank_seed(self) -> int:
        return self.seed if "view_bank" in self.settings["vary"] and self.banked_views else 0

    @property
    def location(self) -> str:
        """Where the data and the weights lie, which the key leaves out."""
        return " and ".join(filter(None, (self.dataset.root, *self.table_places.values(), self.backbone.weights_file)))

    @property
    def table_places(self) -> dict[str, str | None]:
        """Where a table's images lie, and a movable pile. A plug-in's settings of those names are like any other."""
        names = ["images"] * ("dataset.images" in self.settings) + ["unlabelled"] * bool(
            self.settings.get("dataset.movable")
        )
        return {} if "dataset" in self.plugins else {name: self.settings[f"dataset.{name}"] for name in names}

    @cached_property
    def settings_key(self) -> str:
        """A hash of what is trained. Defaults are left out, so that a setting added later changes no key."""
        values = self.settings | {"dataset.split_seed": self.split_seed}
        values |= {f"{kind}.name": f"plug-in {plugin.portable_name}" for kind, plugin in self.plugins.items()}
        values |= {f"dataset.{name}": None for name in self.table_places}
        if self.backbone.weights_file:
            values["backbone.weights"] = "file"
        defaults = {f"dataset.{name}": setting.default for name, setting in self.reader.settings.items()}
        defaults |= {f"method.{name}": setting.default for name, setting in self.method.settings.items()}
        defaults |= {
            f"{section}.{name}": setting.default
            for section in SECTIONS
            for name, setting in common_settings(section).items()
        }
        identity = {
            key: value
            for key, value in values.items()
            if not key.startswith(_NOT_IN_KEY) and (key not in defaults or value != defaults[key])
        }
        extras = {
            "bank_seed": self.bank_seed,
            "terms": [term.identity for term in self.terms],
            "start": self.start and self.start.settings_key,
            "tag": self.tag,
            "imported_into": self.imported_into,
        }
        return digest(identity | {"seed": self.seed} | {key: value for key, value in extras.items() if value})

    @cached_property
    def key(self) -> str:
        """`settings_key` with the code's revisions and any plug-in's source."""
        return self.key_with(lambda component: component.code)

    def key_with(self, code_of: Callable[[Component], Any]) -> str:
        code = [*map(code_of, (self.reader, self.method, *(term.component for term in self.terms)))]
        return digest([self.settings_key, code, self.start and self.start.key_with(code_of)])

    @cached_property
    def cell(self) -> str:
        """Equal for the runs that differ only in seed."""
        return digest([self.settings, self.start and self.start.cell])

    @cached_property
    def twin_group(self) -> str:
        """Equal for the cells that differ only in regularizer: a baseline and its twins."""
        return digest(self.untuned(self.tuned, without=("regularizer.", *REGULARIZER_PLACEMENT)))

    def untuned(self, tuned: list[str], without: tuple[str, ...] = ()) -> list[Any]:
        """The settings of each stage, less the `tuned` ones and those that begin with one of `without`."""
        # What a search chose for the first stage may be written for one cell and inherited by another.
        left_out = (*without, START) if tuned else without
        own = {key: value for key, value in self.settings.items() if not (key in tuned or key.startswith(left_out))}
        return [own, self.start and self.start.untuned([key.removeprefix(START) for key in tuned], without)]

    def scorings(self) -> dict[str, str]:
        """For each kind of K, and each metric of the user's, a name that differs whenever the way of scoring does."""
        options = [
            f"{name}={value}"
            for name, value in self.section("evaluate").items()
            if name not in ("every", "k", "metrics") and value != common_settings("evaluate")[name].default
        ]
        options += [OBJECTIVE_ORACLE] * self.is_tuned_by_oracle  # its scores are recorded apart, with their mark
        names = {"known": " ".join(["known", *(option for option in options if not option.startswith("k_"))])}
        if self.evaluate.k != "known":
            names["estimated"] = " ".join(["estimated", *options])
        for metric in self.metrics:
            names[f"metric {metric.portable_name}"] = (
                f"metric {metric.portable_name} {metric.code[:12]} of {names['known']}"
            )
        return names

    def with_scoring(self, name: str) -> "Run":
        """The run under the `evaluate` settings that one of its `scorings()` stands for."""
        settings, named = common_settings("evaluate"), dict(re.findall(r"(\w+)=(\S+)", name))
        values = {key: setting.default for key, setting in settings.items()}
        values |= {key: settings[key].adapter.validate_python(text, strict=False) for key, text in named.items()}
        return replace(self, settings=self.settings | {f"evaluate.{key}": value for key, value in values.items()})

    @property
    def combination(self) -> str:
        how = "(imported)" if self.imported_into else self.regularizer_name
        return f"{self.reader.portable_name} {self.method.portable_name} {how}"

    def __str__(self) -> str:
        return f"{self.combination} seed {self.seed}" + f" with {self.variant}" * bool(self.variant)


def pretrainings(runs: Iterable[Run]) -> set[str]:
    """The cells that only prepare for one of these runs. One with a twin that does not is part of a comparison."""
    every = list(runs)
    starts = {run.start.cell: run.start for run in every if run.start and run.starts_from_pretraining}
    compared = {run.twin_group for run in every if run.cell not in starts}
    return {cell for cell, run in starts.items() if run.twin_group not in compared}
