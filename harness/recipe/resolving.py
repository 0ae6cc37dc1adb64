"""From one grid point's assignments to a run's settings: later beats earlier, over the preset."""

import os
from pathlib import Path
from typing import Any

from harness.errors import InputError, Problem, collecting
from harness.recipe.assignments import Assignment, flatten, likely_key
from harness.recipe.catalogue import TERMS, Choice, choice_name, chosen, settings_of, value_of
from harness.recipe.components import Component, built_in
from harness.recipe.plugins import Plugin
from harness.recipe.presets import dataset_preset, preset
from harness.recipe.runs import Run, Term
from harness.recipe.schema import (
    DEFAULT_METHOD,
    NAMED_WEIGHTS,
    NO_REGULARIZER,
    REGULARIZER_PLACEMENT,
    RUN_KEYS,
    SECTIONS,
    START,
    BackboneSettings,
)
from harness.recipe.source import Node
from harness.recipe.tasks import IDLE_SETTINGS, SPLIT_SETTINGS, method_misfit, under_task, unknown_k_keys
from harness.recipe.values import REQUIRED, Setting, common_settings

RUN_SETTINGS = {key: Setting(annotation) for key, annotation in RUN_KEYS.items()}
_ONLY_FOR_TRAINING = ("train.", "backbone.trainable_blocks", "backbone.feature_dim", "evaluate.every")
_SCORING_OPTIONS = ("k_max", "restarts", "mean_shift")


class Resolver:
    """Resolves grid points, and notes which assignments took effect in some run.

    `floating` assignments, from dotted axes and the command line, apply to whichever component has that
    setting. Any other belongs to the component that was named when it was written.
    """

    def __init__(self, floating: set[Assignment]) -> None:
        self.floating = floating
        self.applied: set[Assignment] = set()

    def resolve(self, assignments: list[Assignment], first_stage: Component | None = None) -> Run:
        """The point's run for seed 0. The `first_stage` method takes the place of one that starts from it."""
        choices, written = self._in_force(assignments, first_stage)
        reader, method = choices["dataset"], choices["method"]
        assert isinstance(reader, Component)
        assert isinstance(method, Component)
        plugins = {one.kind: one for one in (reader, method) if isinstance(one, Plugin)}
        task = self._task(reader, method, written)
        choices["method"] = method = under_task(method, task)
        if not method.facts["trains"]:
            choices["regularizer"] = NO_REGULARIZER
        presets = preset(method.facts["name"], reader.facts["name"], task)
        choices.setdefault("backbone", presets.get("backbone.name", BackboneSettings.name))
        settings: dict[str, Any] = {}
        overridden = {}
        for section in SECTIONS:
            if section in choices:
                settings[f"{section}.name"] = choice_name(choices[section])
            for name, setting in settings_of(section, choices.get(section)).items():
                key = f"{section}.{name}"
                is_unwritten_start = key.startswith(START) and key not in written
                if key in settings or is_unwritten_start or not _applies(key, choices, task):
                    continue
                settings[key] = starting = presets.get(key, setting.default)
                if key in written:
                    settings[key] = self._value(written[key], setting)
                    if settings[key] != starting and section in ("backbone", "method", "train"):
                        overridden[key] = starting
        settings["vary"] = []
        settings |= {key: self._value(written[key], one) for key, one in RUN_SETTINGS.items() if key in written}
        if first_stage:
            settings.pop("tuned", None)
        if settings.get("dataset.root", "") is None and os.environ.get("BIA_DATA"):
            settings["dataset.root"] = str((Path(os.environ["BIA_DATA"]).expanduser() / reader.portable_name).resolve())
        terms = self._terms(choices["regularizer"], settings, written)
        self._require(settings, written)
        self.applied.update(
            assignment
            for assignment in written.values()
            if assignment.is_name and (assignment.section != "regularizer" or method.facts["trains"])
        )
        start = self._first_stage(assignments, method, settings)
        overridden = {key: value for key, value in overridden.items() if not key.startswith(START)}
        return Run(settings, 0, terms, start, overridden, plugins=plugins)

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

    def _in_force(
        self, assignments: list[Assignment], method: Component | None
    ) -> tuple[dict[str, Choice], dict[str, Assignment]]:
        choices: dict[str, Choice] = {}
        kept: list[tuple[Assignment, bool]] = []
        stands_in_for: Component | None = None
        for assignment in assignments:
            section = assignment.section
            if assignment.is_name:
                choice, swaps_second_stage = chosen(assignment), False
                if isinstance(choice, Component) and section == "method":
                    earlier = stands_in_for
                    stands_in_for = choice if method and choice.facts["starts_from"] == method.name else None
                    swaps_second_stage = bool(earlier and stands_in_for and earlier.name != stands_in_for.name)
                    choice = method if method and stands_in_for else choice
                if swaps_second_stage or (section in choices and choice_name(choices[section]) != choice_name(choice)):
                    kept = [(old, owned) for old, owned in kept if not (owned and old.section == section)]
                choices[section] = choice
            elif stands_in_for and section == "method" and not self._reaches_first_stage(assignment, stands_in_for):
                continue
            owned = assignment.is_name or (
                section in choices and assignment not in self.floating and _goes_with(assignment, choices[section])
            )
            kept.append((assignment, owned))
        defaults: dict[str, Choice] = {
            "method": built_in("method")[DEFAULT_METHOD],
            "regularizer": NO_REGULARIZER,
        }
        return defaults | choices, {assignment.key: assignment for assignment, _ in kept}

    def _reaches_first_stage(self, assignment: Assignment, second: Component) -> bool:
        """What is written for the second stage's method stays with it, unless it is meant for both stages."""
        shared = second.facts["inherits"] + second.facts["passes_down"]
        return assignment in self.floating or assignment.setting in shared

    def _terms(self, choice: Choice, settings: dict[str, Any], written: dict[str, Assignment]) -> tuple[Term, ...]:
        if isinstance(choice, Component):
            return (_term(choice, {key.removeprefix("regularizer."): value for key, value in settings.items()}),)
        if choice != TERMS:
            return ()
        terms = read_terms(written["regularizer.terms"])
        settings["regularizer.name"] = "+".join(term.component.portable_name for term in terms)
        settings["regularizer.terms"] = [
            {"name": term.component.name, "weight": term.weight, "warmup_epochs": term.warmup_epochs} | term.arguments
            for term in terms
        ]
        return terms

    def _require(self, settings: dict[str, Any], written: dict[str, Assignment]) -> None:
        missing = [key for key, value in settings.items() if value is REQUIRED]
        if missing:
            node = written[f"{missing[0].partition('.')[0]}.name"].node
            raise InputError(*(node.problem(key, "has no default", "Give it a value.") for key in missing))
        if keys := list(unknown_k_keys(settings)):
            message = f"the task '{settings['dataset.task']}' gives the number of classes"
            fix = "Remove this key, or set dataset.task: gcd."
            raise InputError(*(written[key].node.problem(key, message, fix) for key in keys))

    def _first_stage(self, assignments: list[Assignment], method: Component, settings: dict[str, Any]) -> Run | None:
        """The run that the recipe would give had it named the first stage's method."""
        if not method.facts["starts_from"]:
            return None
        plain = settings.get("method.start_regularizer") != "same"
        shared = [
            assignment
            for assignment in assignments
            if not assignment.key.startswith(START) and not (plain and assignment.section == "regularizer")
        ]
        own = [
            Assignment(assignment.key.removeprefix(START), assignment.node)
            for assignment in assignments
            if assignment.key.startswith(START) and assignment.key in settings
        ]
        self.floating.update(own)
        start = self.resolve(shared + own, built_in("method")[method.facts["starts_from"]])
        settings.update({f"method.{name}": start.settings[f"method.{name}"] for name in method.facts["inherits"]})
        return start


def _goes_with(assignment: Assignment, choice: Choice) -> bool:
    """Whether the value is dropped when its component is swapped for another."""
    if assignment.key == "backbone.weights":
        return assignment.node.text.lower() not in NAMED_WEIGHTS
    if assignment.key in ("dataset.root", "backbone.checkpoint_key", "regularizer.label"):
        return True
    own = settings_of(assignment.section, choice).keys() - common_settings(assignment.section).keys()
    return assignment.setting in own and assignment.key != "method.hidden_dim"


def _applies(key: str, choices: dict[str, Any], task: str) -> bool:
    facts = choices["method"].facts
    section, _, name = key.partition(".")
    if key in IDLE_SETTINGS[task] or key in facts["ignores"]:
        return False
    if key in SPLIT_SETTINGS:
        return choices["dataset"].facts["has_truth"]
    if key.startswith(_ONLY_FOR_TRAINING) or key == "regularizer.label":
        return facts["trains"]
    if section == "regularizer" or key in REGULARIZER_PLACEMENT:
        return choices["regularizer"] != NO_REGULARIZER
    if section == "evaluate" and name in _SCORING_OPTIONS:
        return name in facts["scoring_options"]
    return key != "dataset.root" or choices["dataset"].facts["needs_root"]


def _term(component: Component, values: dict[str, Any]) -> Term:
    arguments = {name: values[name] for name in component.settings}
    return Term(component, values["weight"], values["warmup_epochs"], arguments)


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
    problems += [node.problem(f"regularizer.{name}", "has no default") for name in values if values[name] is REQUIRED]
    return _term(component, values)
