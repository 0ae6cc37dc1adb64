"""Each cell's settings in a form that can be compared, grouped and shared."""

import json
from typing import Any

from harness.recipe import Run
from harness.recipe.schema import REGULARIZER_PLACEMENT, START
from harness.reporting.grouping import grouped, varying
from harness.reporting.paths import short_paths

Settings = dict[str, Any]
# They decide which images a score is of.
SCORING_KEYS = ("dataset.task", "dataset.scored_on")
_OF_PROTOCOL = (
    *("method.name", "method.k", "method.selection"),
    *("train.view_bank", "train.shared_views", "train.precision", "train.profile"),
)


def cell_settings(runs: list[Run]) -> dict[str, Settings]:
    """By `Run.cell`. Lists become JSON, and a plug-in loses the folders that do not tell it from another."""
    cells = {run.cell: run for run in runs}
    plugins = short_paths(name for run in cells.values() for name in _written_names(run))
    settings = {cell: _flat(run, plugins) for cell, run in cells.items()}
    # Two cells may have the same settings and differ only in the runs that they start from.
    starts = {cell: _flat(run.start, plugins) for cell, run in cells.items() if run.start}
    for alike in grouped(starts, lambda cell: frozenset(settings[cell].items())).values():
        for key in varying([[starts[cell] for cell in alike]]):
            for cell in alike:
                settings[cell][START + key] = starts[cell].get(key)
    return settings


def scoring(run: Run) -> Settings:
    """With the defaults, which a run's own settings may leave out."""
    return {key: getattr(run.dataset, key.removeprefix("dataset.")) for key in SCORING_KEYS}


def component_names(run: Run) -> Settings:
    """As the CSV files give them."""
    names = {"dataset": run.reader.portable_name, "method": run.method.portable_name}
    return names | {"regularizer": run.regularizer_name}


def _written_names(run: Run) -> list[str]:
    return [term.component.name for term in run.terms] + [plugin.name for plugin in run.all_plugins]


def _flat(run: Run, plugins: dict[str, str]) -> Settings:
    settings: Settings = run.settings | {f"{kind}.name": plugins[plugin.name] for kind, plugin in run.plugins.items()}
    if run.terms:
        settings["regularizer.name"] = "+".join(plugins[term.component.name] for term in run.terms)
    settings["evaluate.metrics"] = ", ".join(metric.portable_name for metric in run.metrics) or None
    if terms := settings.get("regularizer.terms"):
        settings["regularizer.terms"] = [term | {"name": plugins[term["name"]]} for term in terms]
    return {key: hashable(value) for key, value in settings.items()}


def hashable(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def of_regularizer(key: str) -> bool:
    return key.partition(".")[0] == "regularizer" or key in REGULARIZER_PLACEMENT


def of_task(key: str) -> bool:
    """Whether the setting changes the question, so that its values are not rivals."""
    return key.partition(".")[0] in ("dataset", "evaluate", "vary")


def of_backbone(key: str) -> bool:
    """Whether the setting says which features there are to start from, and not how they are trained."""
    return key in {f"backbone.{name}" for name in ("name", "weights", "checkpoint_key", "image_size", "features")}


def of_contest(key: str) -> bool:
    """Only cells that agree in these settings are rivals, to be ranked or set in bold."""
    return of_task(key) or of_backbone(key)


def is_tunable(key: str) -> bool:
    """Whether trying several values is a search for the best, and not a comparison of models or protocols."""
    key = key.removeprefix(START)
    return "." in key and not of_contest(key) and key not in _OF_PROTOCOL
