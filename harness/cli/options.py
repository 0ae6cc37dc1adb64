"""The arguments and options that several commands take."""

import json
import shlex
from functools import partial
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Annotated, Any, get_args

import typer
from typer.core import TyperGroup

from harness.errors import InputError, Problem
from harness.execution.options import Flag, with_options


class OneStore(TyperGroup):
    """Of a repeated option only the last counts, but whoever names two stores expects the runs of both."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words = [*takewhile(lambda word: word != "--", args)]
        stores = [value for word, value in pairwise(words) if word == "--store"]
        stores += [word.removeprefix("--store=") for word in words if word.startswith("--store=")]
        folders = list({Path(store).expanduser().resolve(): store for store in stores}.values())
        if len(folders) > 1 and not ctx.resilient_parsing:
            merge = shlex.join(["bia", "merge", *folders[1:], "--store", folders[0]])
            fix = f"A command uses one store. To join them: {merge}"
            raise InputError(Problem(f"is given more than once: {', '.join(folders)}", fix, "--store"))
        return super().parse_args(ctx, args)


def recipe_names(incomplete: str) -> list[str]:
    """For the shell: shipped recipes and YAML files. With none, it falls back on its own completion of paths."""
    from harness.recipe.shipped import shipped_recipes

    folder, slash, _ = incomplete.rpartition("/")
    files = [f"{folder}{slash}{path.name}" for path in sorted(Path(folder + slash).glob("*.y*ml"))]
    return [name for name in (*files, *shipped_recipes()) if name.startswith(incomplete)]


def _setting_names(incomplete: str) -> list[str]:
    from harness.recipe.shipped import SCHEMA

    return [key for key in json.loads(SCHEMA.read_bytes())["properties"] if key.startswith(incomplete)]


def _as_flag(name: str, kind: Any, flag: Flag) -> Any:
    option = typer.Option(f"--{name.replace('_', '-')}", help=flag.help, metavar=flag.metavar, min=flag.least)
    return Annotated[Path | None if Path in get_args(kind) else kind, option]  # Typer takes no union of two types


with_flags = partial(with_options, annotate=_as_flag)
RecipeArgument = Annotated[
    str, typer.Argument(metavar="RECIPE", help="A YAML file, or a shipped recipe's name.", autocompletion=recipe_names)
]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Such as train.epochs=5.", autocompletion=_setting_names),
]
StoreOption = Annotated[Path, typer.Option("--store", metavar="DIR", help="Where runs are kept.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Where the report goes.  [default: reports/<name>]")]
Tag = Annotated[str | None, typer.Option(metavar="NAME", help="A separate set of the same runs, such as a night's.")]
