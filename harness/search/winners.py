"""The winners as a recipe: best.yaml."""

import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from harness.errors import InputError, Problem
from harness.recipe import Recipe, Run, load_recipe
from harness.recipe.report_settings import report_problems
from harness.recipe.schema import (
    NAMED_SECTIONS,
    OBJECTIVE_HELD_OUT,
    OBJECTIVE_NEIGHBOURS,
    OBJECTIVE_ORACLE,
    SECTIONS,
    START,
)
from harness.recipe.values import OPAQUE
from harness.search.study import Study
from harness.utils.files import digest, move_aside, replacing

FILE = "best.yaml"
_CHECKSUM = "# If you edit this file, a later search keeps your copy. Checksum: "
_HEADERS = {
    OBJECTIVE_NEIGHBOURS: "# The winners of `bia search`, chosen by their cohesion, with no hidden label.\n",
    OBJECTIVE_HELD_OUT: "# The winners of `bia search`, chosen on held-out labelled images.\n",
    OBJECTIVE_ORACLE: "# The winners of an ORACLE search, chosen on the hidden labels: their scores are optimistic.\n",
}


@dataclass(frozen=True)
class Best:
    """`content` is what the file says, `recipe` what that loads as, and `runs` each study's among the recipe's."""

    content: dict[str, Any]
    recipe: Recipe
    runs: dict[Study, list[Run]]

    @property
    def text(self) -> str:
        yaml, stream = YAML(typ="safe", pure=True), io.StringIO()
        yaml.default_flow_style, yaml.width = None, 4096
        yaml.representer.sort_base_mapping_type_on_output = False
        yaml.representer.ignore_aliases = lambda _: True
        yaml.indent(sequence=4, offset=2)
        yaml.dump(self.content, stream)
        body = _HEADERS[self.content["tuned_by"]] + stream.getvalue()
        return f"{body}{_CHECKSUM}{digest(body)[:12]}\n"


def best_recipe(recipe: Recipe, studies: list[Study]) -> Best | None:
    """None until some study has a winner."""
    ranked = {study: study.winner for study in studies if study.winner}
    if not ranked:
        return None
    winners = {study: study.run_at(trial.point) for study, trial in ranked.items()}
    tuned = _tuned_keys(studies[0].search.tuned, list(winners.values()), recipe.axes)
    # Two cells become one where the winners' components leave the axis between them idle.
    alike: dict[str, Study] = {}
    for study in sorted(ranked, key=lambda study: ranked[study].standing, reverse=True):
        alike.setdefault(digest(winners[study].untuned(tuned)), study)
    winners = {study: run for study, run in winners.items() if study in alike.values()}
    is_oracle = studies[0].search.is_oracle or any(run.is_tuned_by_oracle for run in winners.values())
    seeds = list(dict.fromkeys(run.seed for run in recipe.runs))
    tuned_by = OBJECTIVE_ORACLE if is_oracle else studies[0].search.settings.objective
    content: dict[str, Any] = {"name": f"{recipe.name}-best", "tuned": tuned, "tuned_by": tuned_by, "seeds": seeds}
    content |= _laid_out([_written(*pair) for pair in winners.items()])
    if report := _report_section(recipe, load_recipe(content).runs):
        content["report"] = report
    loaded = load_recipe(content)
    runs = {}
    for study, winner in winners.items():
        keys = {winner.seeded(seed).key for seed in seeds}
        runs[study] = [run for run in loaded.runs if run.key in keys and run.location == winner.location]
        if keys != {run.key for run in runs[study]}:
            raise RuntimeError(f"the winner of {study.title} cannot be written as a recipe")
    return Best(content, loaded, runs)


def _tuned_keys(searched: list[str], winners: list[Run], axes: list[str]) -> list[str]:
    present = {key for run in winners for key in run.settings}
    present |= {START + key for run in winners if run.start for key in run.start.settings}
    earlier = [key for run in winners for key in run.tuned]
    return [key for key in dict.fromkeys(earlier + searched) if key in present and (key in earlier or key not in axes)]


def _written(study: Study, run: Run) -> dict[str, Any]:
    """What the recipe and the search have set, resolved and with whole paths. The rest stays the presets'."""
    keys = {"dataset.root", "regularizer.terms", *(f"{section}.name" for section in NAMED_SECTIONS)}
    keys |= {assignment.key for assignment in study.space.assignments}
    keys -= {"regularizer.name"} if "regularizer.terms" in run.settings or not run.epochs else set()
    values = {key: value for key, value in run.settings.items() if key in keys and value != OPAQUE}
    if "regularizer.terms" in values:
        terms = values["regularizer.terms"]
        values["regularizer.terms"] = [
            {name: value for name, value in term.items() if value != OPAQUE} for term in terms
        ]
    sections = _nested(values)
    if run.start and (plain := load_recipe(sections).runs[-1].start):
        # A dotted axis or dimension also reaches the first stage, which a method's own mapping does not.
        own = {key: value for key, value in run.start.settings.items() if key.startswith(("method.", "train."))}
        sections = _nested(values | {START + key: value for key, value in own.items() if value != plain.settings[key]})
    return sections | ({"vary": run.settings["vary"]} if run.settings["vary"] else {})


def _nested(values: dict[str, Any]) -> dict[str, Any]:
    sections: dict[str, Any] = {}
    for key, value in values.items():
        section, _, name = key.partition(".")
        if section in SECTIONS:
            sections.setdefault(section, {})[name] = value
    return {name: own["name"] if own.keys() == {"name"} else own for name, own in sections.items()}


def _laid_out(cells: list[dict[str, Any]]) -> dict[str, Any]:
    """What all the cells share, and then a grid of one point for each."""
    shared: dict[str, Any] = {}
    grids: list[dict[str, Any]] = [{} for _ in cells]
    for section in (*SECTIONS, "vary"):
        found = [cell.get(section) for cell in cells]
        if all(own == found[0] for own in found):
            shared |= {section: found[0]} if found[0] else {}
        elif section in (*NAMED_SECTIONS, "vary"):
            for grid, own in zip(grids, found, strict=True):
                grid |= {section: [own]} if own else {}
        else:
            pairs = [list((own or {}).items()) for own in found]
            common = [pair for pair in pairs[0] if all(pair in others for others in pairs)]
            shared |= {section: dict(common)} if common else {}
            for grid, own in zip(grids, pairs, strict=True):
                grid |= {f"{section}.{name}": [value] for name, value in own if (name, value) not in common}
    return shared | ({"grid": grids} if len(grids) > 1 else {})


def _report_section(recipe: Recipe, runs: list[Run]) -> dict[str, Any]:
    """Less whatever names a cell or a setting that has not come through the search."""
    void = {key for key, _, _ in report_problems(recipe.report, runs)}
    return recipe.report.model_dump(mode="json", exclude_defaults=True, exclude=void)


def write_best(folder: Path, best: Best | None) -> list[str]:
    """With None, only clears away an earlier one. Returns a warning if the user's own file was in the way.

    The file is not one of the report's, so that another report in this folder leaves it alone.
    """
    path, moved = folder / FILE, []
    try:
        if path.exists() and _is_untouched(path):
            if not best:
                path.unlink()
        elif path.exists() and best:
            moved.append(f"{FILE} was not as a search had left it, and has been kept as {move_aside(path).name}.")
        if best:
            with replacing(path) as partial:
                partial.write_bytes(best.text.encode())
    except OSError as error:
        raise InputError(
            Problem(f"cannot write {path}: {error.strerror}", "Choose another folder with --out.")
        ) from None
    return moved


def _is_untouched(path: Path) -> bool:
    found = re.fullmatch(rf"(.*){re.escape(_CHECKSUM)}(\w+)\n", path.read_text("utf-8", "replace"), re.DOTALL)
    return found is not None and found[2] == digest(found[1])[:12]
