"""Which cells each cell could be compared with, given `report.against`. A comparison needs exactly one."""

from collections import defaultdict
from collections.abc import Iterator

from harness.recipe.runs import Run, pretrainings
from harness.recipe.selectors import COMPONENTS, Selector, all_settings, closeness, selected, varying_keys

Candidates = Iterator[tuple[Run, list[Run]]]


def candidates(against: str | Selector, runs: list[Run]) -> Candidates:
    """A run of each cell that is to be compared, with a run of each cell that fits as its reference."""
    cells: dict[str, Run] = {}
    for run in runs:
        cells.setdefault(run.cell, run)
    if isinstance(against, str):
        return _among_twins(against, list(cells.values()))
    preparations = pretrainings(cells.values())
    return _along_axes(against, [run for cell, run in cells.items() if cell not in preparations])


def _among_twins(regularizer: str, runs: list[Run]) -> Candidates:
    groups = defaultdict(list)
    for run in runs:
        groups[run.twin_group].append(run)
    for twins in groups.values():
        scores = {run: closeness(regularizer, run) for run in twins}
        closest = max(scores.values())
        named = [run for run in twins if closest and scores[run] == closest]
        if not any(run.terms for run in named):
            named = named[:1]  # baselines can differ only in their labels
        for run in twins:
            if run.terms and run not in named:
                yield run, _alike(run, named)


def _alike(run: Run, named: list[Run]) -> list[Run]:
    """Where the reference is swept too, the one at the run's own point of the sweep. Failing that, all."""
    swept = {key for one in named for key, value in one.settings.items() if value != named[0].settings.get(key)}
    swept -= set(run.tuned)
    return [one for one in named if all(one.settings.get(key) == run.settings.get(key) for key in swept)] or named


def _along_axes(against: Selector, runs: list[Run]) -> Candidates:
    """Presets differ between methods, so beyond their ground a pair agrees only in what the references vary."""
    references, groups = selected(against, runs), defaultdict(list)
    for run in references:
        groups[_ground(against, run)].append(run)
    swept = {ground: varying_keys(group) for ground, group in groups.items()}
    chosen = set(references)
    for run in runs:
        own, ground = all_settings(run), _ground(against, run)
        if run in chosen or not any(key in COMPONENTS or key in own for key in against):
            continue
        point = {key: own[key] for key in swept.get(ground, ()) if key in own}
        yield run, [one for one in _weighted_alike(run, groups.get(ground, [])) if _lies_at(one, point)]


def _weighted_alike(run: Run, references: list[Run]) -> list[Run]:
    """A weight and a gradient share are different keys, so neither would rule out a reference with the other."""
    shares = sum(term.is_share for term in run.terms)
    alike = [one for one in references if sum(term.is_share for term in one.terms) == shares]
    return alike if run.terms and alike else references


def _lies_at(run: Run, point: Selector) -> bool:
    settings = all_settings(run)
    return all(settings.get(key, value) == value for key, value in point.items())


def _ground(against: Selector, run: Run) -> str:
    """What a pair must share unless it is what is compared: the data, its split, the method and the backbone."""
    keys = ["method.name", "backbone.name"]
    if any(key.startswith("regularizer.") for key in against):
        keys.append("regularizer.name")
    if "dataset.task" in against and "dataset" not in against:  # each task has settings of its own
        keys += ["dataset.name", "dataset.root"]
    elif "dataset" not in against:
        keys += sorted(key for key in run.settings if key.startswith("dataset."))
        if "dataset.scored_on" in against:  # only one side has it
            keys = [key for key in keys if key != "dataset.test_fraction"]
    values = [run.settings.get(key) for key in keys if against.keys().isdisjoint((key, key.removesuffix(".name")))]
    return repr([*values, "vary" not in against and "split" in run.settings["vary"]])
