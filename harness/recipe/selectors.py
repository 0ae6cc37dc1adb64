"""Picking cells by their values on the grid's axes, as in `{method: simgcd, train.lr: 0.1}`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath
from typing import Any

from harness.errors import suggest
from harness.recipe.components import Component, find_built_in
from harness.recipe.runs import Run
from harness.recipe.schema import NO_REGULARIZER, REGULARIZER_PLACEMENT, START
from harness.utils.text import plain_name

COMPONENTS = ("dataset", "method", "regularizer")
# A component's name goes by its section, as in a cell's place.
SPELLINGS = {f"{name}.name": name for name in COMPONENTS} | {"backbone": "backbone.name"}
Selector = dict[str, Any]


def read_selector(written: Any) -> Selector:
    """Nested keys become dotted. Raises ValueError, as a validator should."""
    if not isinstance(written, Mapping) or not written:
        raise ValueError("should give settings a value each, such as {method: simgcd}")
    spellings = SPELLINGS | {"regularizer.label": "regularizer"}
    selector = {spellings.get(key, key): value for key, value in _flattened(written)}
    if "regularizer" in selector and selector["regularizer"] is None:
        selector["regularizer"] = NO_REGULARIZER
    for key in selector.keys() & {*SPELLINGS.values()}:
        if isinstance(selector[key], list | tuple | None):
            raise ValueError(f"should name one {key.removesuffix('.name')}")
        selector[key] = str(selector[key])
    return selector


def _flattened(written: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in written.items():
        if isinstance(value, Mapping) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", str(value) if isinstance(value, PurePath) else value


def spelt(selector: Selector) -> str:
    return ", ".join(f"{key}: {value}" for key, value in selector.items())


def all_settings(run: Run) -> dict[str, Any]:
    """With those of its earlier stage."""
    return (
        {START + key: value for key, value in run.start.settings.items()} | run.settings if run.start else run.settings
    )


def varying_keys(runs: Iterable[Run]) -> set[str]:
    """The settings that differ among the runs that have them, apart from any that were tuned for each."""
    first: dict[str, Any] = {}
    found, tuned = set(), set()
    for run in runs:
        tuned |= {*run.tuned}
        found |= {key for key, value in all_settings(run).items() if first.setdefault(key, value) != value}
    return {key for key in found if key not in tuned and key.removeprefix(START) not in tuned}


def selected(selector: Selector, runs: list[Run]) -> list[Run]:
    """A method's bare name means the method as it comes, where the grid also has variants of it alone."""
    found = matching(selector, runs)
    if "method" not in selector:
        return found
    shared = {key for group in _by_host(set(runs) - set(found)) for key in varying_keys(group)}
    variants: set[Run] = set()
    for group in _by_host(found):
        own = {key for key in varying_keys(group) - shared - {*REGULARIZER_PLACEMENT} if key.startswith("method.")}
        changed = {run for run in group if own & {*run.overridden_presets, *filter(_of_start, run.settings)}}
        variants |= changed if len(changed) < len(group) else set()
    return [run for run in found if run not in variants]


def _of_start(key: str) -> bool:
    return key.startswith(START)


def _by_host(runs: Iterable[Run]) -> Iterable[list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[run.settings["dataset.name"], run.settings["method.name"]].append(run)
    return groups.values()


def matching(selector: Selector, runs: list[Run]) -> list[Run]:
    for key, wanted in selector.items():
        if key == "regularizer":
            scores = {run: closeness(wanted, run) for run in runs}
            closest = max(scores.values(), default=0)
            runs = [run for run in runs if closest and scores[run] == closest]
        else:
            runs = [run for run in runs if _has(run, key, wanted)]
    return runs


def _has(run: Run, key: str, wanted: Any) -> bool:
    if key == "method":
        return is_named(run.method, wanted)
    if key == "dataset":
        return is_named(run.reader, wanted) or _ends_with(run.dataset.root or "", wanted)
    settings = run.settings if key in run.settings else all_settings(run)
    if key not in settings:
        return False
    value = settings[key]
    if isinstance(wanted, str) and isinstance(value, str | None):
        return plain_name(str(value)) == plain_name(wanted) or _ends_with(value or "", wanted)
    return bool(value == wanted)


def is_named(component: Component, name: str) -> bool:
    spellings = map(plain_name, (component.portable_name, component.title))
    return plain_name(name) in spellings or _ends_with(component.name, name)


def _ends_with(path: str, ending: str) -> bool:
    typed = tuple(part for part in PurePath(ending).parts if part not in ("..", "~"))
    return bool(typed) and PurePath(path).parts[-len(typed) :] == typed


def closeness(name: str, run: Run) -> int:
    """0 unless it names the run's regularizer. A label beats a name, and a name prefers the unlabelled."""
    label, wanted = run.settings.get("regularizer.label"), plain_name(name)
    if label and plain_name(label) == wanted:
        return 4 if label == name else 3
    titles = "+".join(term.component.title for term in run.terms)
    is_spelt = wanted in (plain_name(run.regularizer_name), plain_name(titles) or None)
    if is_spelt or _ends_with(run.settings["regularizer.name"], name):
        return 1 if label else 2
    return 0


def unknown_key(key: str, runs: list[Run]) -> tuple[str, str] | None:
    """The mistake and its fix, if no run has this setting."""
    keys = {*COMPONENTS, *(name for run in runs for name in run.settings)}
    if key in keys or any(key in all_settings(run) for run in runs if run.start):
        return None
    dotted = sorted(name for name in keys if name.endswith(f".{key}"))
    return f"'{key}' is not a setting of any run", suggest(key, dotted or keys)


def selector_problems(selector: Selector, runs: list[Run]) -> list[tuple[str, str]]:
    problems = []
    for key, wanted in selector.items():
        if unknown := unknown_key(key, runs):
            problems.append(unknown)
        elif not matching({key: wanted}, runs):
            values = {str(value) for run in runs for value in _values(run, key)}
            choices = f"Choose from: {', '.join(sorted(values))}."
            fix = suggest(wanted, values) if isinstance(wanted, str) else choices
            if key == "method" and not find_built_in("method", wanted):
                fix += " Results from other code can be named once `bia score` has imported them."
            problems.append((f"no run has {spelt({key: wanted})}", fix))
    if not problems and not matching(selector, runs):
        problems.append((f"no run has all of {spelt(selector)}", "Add one to the grid, or leave a key out."))
    return problems


def _values(run: Run, key: str) -> list[Any]:
    names = {"dataset": run.reader.portable_name, "method": run.method.portable_name}
    names["regularizer"] = run.settings.get("regularizer.label") or run.regularizer_name
    values = all_settings(run) | names
    return [values[key]] if key in values else []
