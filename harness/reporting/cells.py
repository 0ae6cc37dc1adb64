"""The cells of a grid, and where each lies among the axes that tell them apart."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from harness.recipe import Run
from harness.recipe.schema import REGULARIZER_PLACEMENT, START
from harness.reporting.grouping import grouped, varying
from harness.reporting.paths import short_paths
from harness.reporting.settings import Settings, cell_settings, hashable, of_contest, of_regularizer, scoring
from harness.reporting.statistics import Summary, summarise
from harness.reporting.wording import BASELINE, describe
from harness.store.results import Result

Place = tuple[tuple[str, Any], ...]


@dataclass(frozen=True, eq=False)
class Cell:
    """`place` has the titles of the `dataset`, `method` and `regularizer`, and the value of each axis.

    `names` are the recipe's own, each with the keys that it stands for. Titles leave out the keys in `unsaid`, whose
    values a caption gives once, for the method or regularizer named there or else for all.
    `not_imported` counts the recipe's seeds for which other code has given no result.
    """

    results: list[Result]
    place: Settings
    names: dict[str, frozenset[str]] = field(default_factory=dict)
    unsaid: dict[str, str] = field(default_factory=dict)
    not_imported: int = 0

    @property
    def run(self) -> Run:
        return self.results[0].run

    @property
    def finished(self) -> list[Result]:
        return [result for result in self.results if result.counts]

    @property
    def is_stale(self) -> bool:
        """Whether its numbers include some from code that has since changed."""
        return any(result.is_shown_stale for result in self.results)

    @property
    def uses_hidden_labels(self) -> bool:
        return self.run.is_tuned_by_oracle or any(result.uses_hidden_labels for result in self.results)

    @property
    def label_budget(self) -> int:
        return max(run.label_budget for run in self.run.stages)

    @property
    def follows_a_rule(self) -> bool:
        """Whether it has read hidden labels in some other way than through an oracle search or by asking for them."""
        is_explained = self.run.is_tuned_by_oracle or self.label_budget
        return self.uses_hidden_labels and bool(self.run.selection_rule or not is_explained)

    @property
    def contest(self) -> Place:
        """Equal for rivals, which may be ranked or set in bold."""
        return (*self.where(of_contest), ("label_budget", self.label_budget))

    def values(self, metric: str) -> dict[int, float]:
        """By seed, for the seeds that have the metric."""
        found = {result.run.seed: result.metrics.get(metric) for result in self.results}
        return {seed: value for seed, value in found.items() if value is not None and math.isfinite(value)}

    def summary(self, metric: str) -> Summary | None:
        return summarise(self.values(metric).values())

    def where(self, keep: Callable[[str], bool]) -> Place:
        return tuple((key, value) for key, value in self.place.items() if keep(key))

    @property
    def host(self) -> Place:
        """Everything but the regularizer."""
        return self.where(lambda key: not of_regularizer(key))

    @property
    def regularizer(self) -> Place:
        """The regularizer with whichever of its settings the grid varies."""
        return self.where(of_regularizer)

    @cached_property
    def training(self) -> tuple[str, str]:
        """Equal for the cells that show the same trained runs, under another label or way of scoring."""
        return self.run.seeded(0).key, self.run.location

    def words(self, *places: Iterable[tuple[str, Any]]) -> list[str]:
        """A text for each of these pieces of its place. A name replaces its keys wherever all of them are there."""
        pieces = [dict(place) for place in places]
        keys = {key for piece in pieces for key in piece}
        waiting = {name: own for name, own in self.names.items() if own <= keys}
        left_out = set(self.unsaid).union(*waiting.values())
        texts = []
        for piece in pieces:
            words = []
            for key, value in piece.items():
                words += [describe({key: value})] * (key not in left_out)
                for name in [name for name, own in waiting.items() if key in (own or {"method"})]:
                    words.append(name)
                    del waiting[name]
            texts.append(", ".join(filter(None, words)))
        return texts

    def describe(self, place: Iterable[tuple[str, Any]]) -> str:
        """Such as "CUB, SimGCD, batch size 32 + BIA, weight 0.001"."""
        pairs = list(place)
        host, own = self.words(*([pair for pair in pairs if of_regularizer(pair[0]) == side] for side in (False, True)))
        if host and own == BASELINE:
            return host
        is_added = self.run.terms and "regularizer" in dict(pairs)
        return (" + " if is_added else ", ").join(filter(None, (host, own)))

    def title(self, without: Iterable[str] = ()) -> str:
        return self.describe(self.where(lambda key: key not in without))


def unfinished(results: Iterable[Result]) -> str:
    """Such as "1 diverged, 2 pending"."""
    statuses = Counter(result.status for result in results if result.status != "finished")
    return ", ".join(f"{number:,} {status}" for status, number in statuses.items())


def make_cells(results: list[Result], written_axes: list[str]) -> list[Cell]:
    by_cell = grouped(results, lambda result: result.run.cell)
    runs = [members[0].run for members in by_cell.values()]
    settings = cell_settings(runs)
    weights = short_paths(filter(None, (run.backbone.weights_file for run in runs)))
    for own in settings.values():
        own["backbone.weights"] = weights.get(own["backbone.weights"], own["backbone.weights"])
    for run in runs:
        settings[run.cell] = _without_tuning(settings[run.cell], run.tuned)
    hosts, regularizers = _hosts(runs, settings, written_axes), _regularizers(runs, settings)
    seeds = len({result.run.seed for result in results})
    absent = {run.cell: seeds - len(by_cell[run.cell]) for run in runs if run.imported_into}
    return [
        Cell(members, hosts[cell] | regularizers[cell], not_imported=absent.get(cell, 0))
        for cell, members in by_cell.items()
    ]


def _without_tuning(settings: Settings, tuned: list[str]) -> Settings:
    """A tuned setting is no axis: the cell stays beside its baseline, whatever value each has found."""
    return {
        key: "tuned" if key in tuned or key.removeprefix(START) in tuned else value
        for key, value in settings.items()
        if key != "tuned"
    }


def _hosts(runs: list[Run], settings: dict[str, Settings], written_axes: list[str]) -> dict[str, Settings]:
    """Presets differ between methods and data sets, so an axis varies within one of each, or is written."""
    titles = _distinct(_dataset_titles(runs), settings, "dataset.name")
    methods = _distinct({run.cell: run.method.title for run in runs}, settings, "method.name")
    axes = {}
    for method, members in grouped(runs, lambda run: methods[run.cell]).items():
        on_each_dataset = grouped(members, lambda run: titles[run.cell]).values()
        keys = varying([settings[run.cell] for run in group] for group in on_each_dataset)
        axes[method] = [key for key in keys if not of_regularizer(key)]
    everywhere = dict.fromkeys(key for keys in axes.values() for key in keys)
    on_one_dataset = grouped(runs, lambda run: titles[run.cell]).values()
    between_methods = varying([settings[run.cell] for run in group] for group in on_one_dataset)
    shared = [key for key in between_methods if key.startswith(("dataset.", "backbone.", "train."))]
    written = [key for key in written_axes if key in everywhere or key in shared]
    # Scores under different tasks, or from different backbones or shares of labels, must not pass for alike.
    written += varying([[scoring(run) for run in runs]])
    written += [key for key in shared if key in ("backbone.name", "dataset.labelled_fraction")]
    order = dict.fromkeys([*written, *everywhere])
    return {
        run.cell: {"dataset": titles[run.cell], "method": methods[run.cell]}
        | {
            key: settings[run.cell][key]
            for key in order
            if key in settings[run.cell] and (key in written or key in axes[methods[run.cell]])
        }
        for run in runs
    }


def _distinct(titles: dict[str, str], settings: dict[str, Settings], key: str) -> dict[str, str]:
    """Where different components, such as two files' classes, have one title, each gets its name too."""
    names = {title: {settings[cell][key] for cell in own} for title, own in grouped(titles, titles.__getitem__).items()}
    return {
        cell: f"{title} ({settings[cell][key]})" if len(names[title]) > 1 else title for cell, title in titles.items()
    }


def _dataset_titles(runs: list[Run]) -> dict[str, str]:
    """The user's own data goes by the name of its folder, as do several copies of a public set."""
    folders = short_paths(filter(None, (run.dataset.root for run in runs)))
    titles = {}
    for members in grouped(runs, lambda run: run.reader.name).values():
        reader, several = members[0].reader, len({run.dataset.root for run in members}) > 1
        for run in members:
            folder = folders.get(run.dataset.root or "")
            if folder and not (reader.facts["classes"] or run.plugins.get("dataset")):
                titles[run.cell] = folder
            else:
                titles[run.cell] = f"{reader.title} ({folder})" if folder and several else reader.title
    return titles


def _regularizers(runs: list[Run], settings: dict[str, Settings]) -> dict[str, Settings]:
    places = {}
    titles = _distinct({run.cell: _regularizer_title(run) for run in runs}, settings, "regularizer.name")
    for title, members in grouped(runs, lambda run: titles[run.cell]).items():
        own = {run.cell: _regularizer_settings(run, settings[run.cell]) for run in members}
        # A weight and a gradient share exclude each other, but a placement that only some methods have is no axis.
        axes = varying([list(own.values())], count_absent=True)
        axes = [key for key in axes if key not in REGULARIZER_PLACEMENT or key in varying([list(own.values())])]
        for cell, values in own.items():
            places[cell] = {"regularizer": title} | {key: values[key] for key in axes if key in values}
    return places


def _regularizer_title(run: Run) -> str:
    return run.settings.get("regularizer.label") or " + ".join(term.component.title for term in run.terms) or BASELINE


def _regularizer_settings(run: Run, settings: Settings) -> Settings:
    """A sum's terms are spelt out, so that a title can name just the setting that varies."""
    own = {key: value for key, value in settings.items() if of_regularizer(key)}
    own.pop("regularizer.label", None)
    if own.pop("regularizer.terms", None):
        titles = [term.component.title for term in run.terms]
        for index, (title, term) in enumerate(zip(titles, run.settings["regularizer.terms"], strict=True), 1):
            prefix = f"regularizer.{title}" if titles.count(title) == 1 else f"regularizer.term {index}"
            own |= {f"{prefix}.{name}": hashable(value) for name, value in term.items() if name != "name"}
    return own
