"""From one grid point's assignments to a run's settings: later beats earlier, over the preset."""

import os
from collections.abc import Iterator, Set
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.errors import InputError, Problem, collecting
from harness.recipe.assignments import Assignment, flatten, likely_key
from harness.recipe.catalogue import (
    TERMS,
    Choice,
    choice_name,
    chosen,
    metrics_named,
    settings_of,
    value_of,
    with_chosen_start,
)
from harness.recipe.components import Component, built_in
from harness.recipe.plugins.plugin import Plugin
from harness.recipe.presets import dataset_preset, preset
from harness.recipe.runs import Run, Term
from harness.recipe.schema import (
    DEFAULT_METHOD,
    GRADIENT_SHARE,
    NAMED_WEIGHTS,
    NO_REGULARIZER,
    REGULARIZER_PLACEMENT,
    RUN_KEYS,
    SECTIONS,
    START,
    START_METHOD,
    WEIGHT,
    BackboneSettings,
)
from harness.recipe.strength import is_share, unused_strengths
from harness.recipe.tasks import SPLIT_SETTINGS, is_idle, method_misfit, under_task, unknown_k_misfits
from harness.recipe.values import REQUIRED, Setting, common_settings
from harness.recipe.yaml_tree import Node

RUN_SETTINGS = {key: Setting(annotation) for key, annotation in RUN_KEYS.items()}
_ONLY_FOR_TRAINING = (
    "train.",
    "backbone.trainable_blocks",
    "backbone.feature_dim",
    "backbone.lora_rank",
    "evaluate.every",
)
_SCORING_OPTIONS = ("k_max", "restarts", "mean_shift")


class Resolver:
    """Resolves grid points, and notes which assignments took effect in some run.

    `floating` assignments, from dotted axes and the command line, apply to whichever component has that
    setting. Any other belongs to the component that was named when it was written.
    """

    def __init__(self, floating: set[Assignment]) -> None:
        self.floating = floating
        self.applied: set[Assignment] = set()

    def resolve(self, assignments: list[Assignment], is_earlier_stage: bool = False) -> Run:
        """The point's run for seed 0."""
        choices, written = self._in_force(assignments)
        reader, method = choices["dataset"], choices["method"]
        assert isinstance(reader, Component)
        assert isinstance(method, Component)
        plugins = {one.kind: one for one in (reader, method) if isinstance(one, Plugin)}
        task = self._task(reader, method, written)
        method = with_chosen_start(method, written[START_METHOD]) if START_METHOD in written else method
        choices["method"] = method = under_task(method, task)
        if not method.declared.trains_on:
            choices["regularizer"] = NO_REGULARIZER
        presets = preset(method.declared, reader.facts["name"], task)
        choices.setdefault("backbone", presets.get("backbone.name", BackboneSettings.name))
        settings: dict[str, Any] = {}
        overridden, unused = {}, unused_strengths(choices["regularizer"], assignments, written)
        for section in SECTIONS:
            if section in choices:
                settings[f"{section}.name"] = choice_name(choices[section])
            for name, setting in settings_of(section, choices.get(section)).items():
                key = f"{section}.{name}"
                is_unused = key in unused or (key.startswith(START) and key not in written)
                if key in settings or is_unused or is_idle(key, task, settings) or not _applies(key, choices):
                    continue
                settings[key] = starting = presets.get(key, setting.default)
                if key in written:
                    settings[key] = self._value(written[key], setting)
                    if settings[key] != starting and section in ("backbone", "method", "train"):
                        overridden[key] = starting
        settings["vary"] = []
        settings |= {key: self._value(written[key], one) for key, one in RUN_SETTINGS.items() if key in written}
        if is_earlier_stage:
            settings.pop("tuned", None)
        if settings.get("dataset.root", "") is None and os.environ.get("BIA_DATA"):
            settings["dataset.root"] = str((Path(os.environ["BIA_DATA"]).expanduser() / reader.portable_name).resolve())
        terms = self._terms(choices["regularizer"], settings, written)
        self._require(settings, written)
        self.applied.update(
            assignment
            for assignment in written.values()
            if assignment.is_name and (assignment.section != "regularizer" or method.declared.trains_on)
        )
        start = self._earlier_stage(assignments, method, settings)
        if start:
            _take_over(start, method, settings, fixed=presets.keys() | written.keys())
        metrics = metrics_named(written["evaluate.metrics"]) if settings["evaluate.metrics"] else ()
        settings["evaluate.metrics"] = [metric.name for metric in metrics] or None
        overridden = {key: value for key, value in overridden.items() if not key.startswith(START)}
        return Run(settings, 0, terms, start, overridden, plugins=plugins, metrics=metrics)

    def _task(self, reader: Component, method: Component, written: dict[str, Assignment]) -> str:
        key, setting = "dataset.task", common_settings("dataset")["task"]
        task = dataset_preset(reader.facts["name"]).get(key, setting.default)
        task = self._value(written[key], setting) if key in written else task
        if task != "gcd" and not reader.facts["has_truth"]:
            raise InputError(written[key].node.problem(key, f"'{task}' needs ground truth, which this data lacks"))
        if misfit := method_misfit(method, task):
            blamed = written.get("method.name") or written[key]
            raise InputError(blamed.node.problem(blamed.key, *misfit))
        return task

    def _value(self, assignment: Assignment, setting: Setting) -> Any:
        self.applied.add(assignment)
        return value_of(assignment, setting)

    def _in_force(self, assignments: list[Assignment]) -> tuple[dict[str, Choice], dict[str, Assignment]]:
        choices: dict[str, Choice] = {}
        names: dict[str, Assignment] = {}
        kept: list[tuple[Assignment, bool]] = []
        for assignment in assignments:
            section = assignment.section
            if assignment.is_name:
                if section in names and _is_another(assignment, names[section]):
                    kept = [(old, owned) for old, owned in kept if not (owned and old.section == section)]
                choices[section], names[section] = chosen(assignment), assignment
            owned = assignment.is_name or (
                section in choices and assignment not in self.floating and _goes_with(assignment, choices[section])
            )
            kept.append((assignment, owned))
        defaults: dict[str, Choice] = {
            "method": built_in("method")[DEFAULT_METHOD],
            "regularizer": NO_REGULARIZER,
        }
        return defaults | choices, {assignment.key: assignment for assignment, _ in kept}

    def _terms(self, choice: Choice, settings: dict[str, Any], written: dict[str, Assignment]) -> tuple[Term, ...]:
        if isinstance(choice, Component):
            return (_term(choice, {key.removeprefix("regularizer."): value for key, value in settings.items()}),)
        if choice != TERMS:
            return ()
        terms = read_terms(written["regularizer.terms"])
        settings["regularizer.name"] = "+".join(term.component.portable_name for term in terms)
        settings["regularizer.terms"] = [{"name": term.component.name} | term.settings for term in terms]
        return terms

    def _require(self, settings: dict[str, Any], written: dict[str, Assignment]) -> None:
        missing = [key for key, value in settings.items() if value is REQUIRED]
        if missing:
            node = written[f"{missing[0].partition('.')[0]}.name"].node
            raise InputError(*(node.problem(key, "has no default", "Give it a value.") for key in missing))
        if misfits := list(unknown_k_misfits(settings)):
            raise InputError(*(written[key].node.problem(key, message, fix) for key, message, fix in misfits))

    def _earlier_stage(self, assignments: list[Assignment], method: Component, settings: dict[str, Any]) -> Run | None:
        """The run that the recipe would give had it named the earlier stage's method."""
        if not method.declared.start:
            return None
        plain = settings.get("method.start_regularizer") != "same"
        shared = [
            assignment
            for assignment in self._naming_its_start(assignments, method)
            if not assignment.key.startswith(START) and not (plain and assignment.section == "regularizer")
        ]
        own = [
            Assignment(assignment.key.removeprefix(START), assignment.node)
            for assignment in assignments
            if assignment.key.startswith(START) and assignment.key in settings and assignment.key != START_METHOD
        ]
        self.floating.update(own)
        return self.resolve(shared + own, is_earlier_stage=True)

    def _naming_its_start(self, assignments: list[Assignment], method: Component) -> Iterator[Assignment]:
        """What is written for the later stage's method stays with it, unless it is meant for both stages."""
        stage, later = method.declared.start, None
        assert stage
        for assignment in assignments:
            if assignment.key == "method.name":
                named = chosen(assignment)
                assert isinstance(named, Component)
                later = stage if named.name == method.name else named.declared.start
                later = later if later and later.method.name == stage.method.name else None
                yield replace(assignment, values={None: stage.method}, stands_for=named.name) if later else assignment
            elif (
                not later
                or assignment.section != "method"
                or assignment in self.floating
                or assignment.setting in later.shares + later.passes
            ):
                yield assignment


def _is_another(name: Assignment, earlier: Assignment) -> bool:
    swaps_later_stage = name.stands_for and earlier.stands_for and name.stands_for != earlier.stands_for
    return bool(swaps_later_stage) or choice_name(chosen(name)) != choice_name(chosen(earlier))


def _take_over(start: Run, method: Component, settings: dict[str, Any], fixed: Set[str]) -> None:
    """Give a run the settings that it shares with its earlier stage, whose backbone it trains on."""
    assert method.declared.start
    shared = [f"method.{name}" for name in method.declared.start.shares]
    backbone = [key for key in start.settings if key.startswith("backbone.") and key in settings]
    settings |= {key: start.settings[key] for key in shared if key in start.settings and key in settings}
    settings |= {key: start.settings[key] for key in backbone if key not in fixed}
    settings |= {START_METHOD: start.settings["method.name"]} if START_METHOD in settings else {}
    # A stage that had more labels would leak them to the next.
    of_split = [key for key in (*SPLIT_SETTINGS, "dataset.test_fraction") if key in start.settings and key in settings]
    for key in (key for key in backbone + of_split if settings[key] != start.settings[key]):
        message = f"is {settings[key]} for {method.title}, and {start.settings[key]} for {start.method.title} before it"
        raise InputError(Problem(message, "Give it one value in the recipe.", key))


def _goes_with(assignment: Assignment, choice: Choice) -> bool:
    """Whether the value is dropped when its component is swapped for another."""
    if assignment.key == "backbone.weights":
        return assignment.node.text.lower() not in NAMED_WEIGHTS
    if assignment.key in ("dataset.root", "backbone.checkpoint_key", "regularizer.label"):
        return True
    own = settings_of(assignment.section, choice).keys() - common_settings(assignment.section).keys()
    return assignment.setting in own and assignment.key != "method.hidden_dim"


def _applies(key: str, choices: dict[str, Any]) -> bool:
    declared = choices["method"].declared
    section, _, name = key.partition(".")
    if key in declared.ignores:
        return False
    if key in SPLIT_SETTINGS:
        return choices["dataset"].facts["has_truth"]
    if key.startswith(_ONLY_FOR_TRAINING) or key == "regularizer.label":
        return declared.trains_on is not None
    if section == "regularizer" or key in REGULARIZER_PLACEMENT:
        return choices["regularizer"] != NO_REGULARIZER
    if section == "evaluate" and name in _SCORING_OPTIONS:
        return name in declared.scoring_options
    return key != "dataset.root" or choices["dataset"].facts["needs_root"]


def _term(component: Component, values: dict[str, Any]) -> Term:
    arguments = {name: values[name] for name in component.settings}
    by_share = is_share(component, values)
    return Term(component, values[GRADIENT_SHARE if by_share else WEIGHT], values["warmup_epochs"], arguments, by_share)


def read_terms(assignment: Assignment) -> tuple[Term, ...]:
    """The regularizers of a `terms` list, each with its own weight."""
    if TERMS not in assignment.values:
        node = assignment.node
        if not isinstance(node.value, list) or not node.value:
            fix = "Write terms: [bia, {name: vicreg, weight: 0.01}]."
            raise InputError(node.problem(assignment.key, "should be a list of regularizers", fix))
        problems: list[Problem] = []
        terms = [_read_term(item, problems) for item in node.value]
        if problems:
            raise InputError(*problems)
        assignment.values[TERMS] = tuple(terms)
    return assignment.values[TERMS]


def _read_term(node: Node, problems: list[Problem]) -> Term | None:
    parts = flatten("regularizer", node, problems)
    try:
        component = chosen(parts[0]) if parts and parts[0].is_name else None
    except InputError as error:
        problems += error.problems
        return None
    if not isinstance(component, Component):
        problems.append(node.problem("regularizer.terms", "each term should name one regularizer"))
        return None
    settings = dict(settings_of("regularizer", component))
    del settings["label"]
    values = {name: setting.default for name, setting in settings.items()}
    for part in parts[1:]:
        if part.setting not in settings:
            fix = likely_key(part.key, list(settings))
            problems.append(part.node.problem(part.key, f"not a setting of {component.portable_name}", fix))
            continue
        with collecting(problems):
            values[part.setting] = value_of(part, settings[part.setting])
    with collecting(problems):
        unused_strengths(component, parts, {part.key: part for part in parts})
    problems += [node.problem(f"regularizer.{name}", "has no default") for name in values if values[name] is REQUIRED]
    return _term(component, values)
