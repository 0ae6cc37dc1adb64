"""The arguments and options that several commands take."""

import json
from pathlib import Path
from typing import Annotated

import typer


def recipe_names(incomplete: str) -> list[str]:
    """For the shell: shipped recipes and YAML files. With none, it falls back on its own completion of paths."""
    from harness.recipe.shipped import shipped_recipes

    folder, slash, _ = incomplete.rpartition("/")
    files = [f"{folder}{slash}{path.name}" for path in sorted(Path(folder + slash).glob("*.y*ml"))]
    return [name for name in (*files, *shipped_recipes()) if name.startswith(incomplete)]


def _setting_names(incomplete: str) -> list[str]:
    from harness.recipe.shipped import SCHEMA

    return [key for key in json.loads(SCHEMA.read_bytes())["properties"] if key.startswith(incomplete)]


RecipeArgument = Annotated[
    str, typer.Argument(metavar="RECIPE", help="A YAML file, or a shipped recipe's name.", autocompletion=recipe_names)
]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Such as train.epochs=5.", autocompletion=_setting_names),
]
StoreOption = Annotated[Path, typer.Option("--store", metavar="DIR", help="Where runs are kept.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Where the report goes.  [default: reports/<name>]")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
Threads = Annotated[int | None, typer.Option(min=1, metavar="N", help="CPU threads.  [default: all cores]")]
MaxCohort = Annotated[int, typer.Option(min=1, metavar="N", help="The most runs that train side by side.")]
Loaders = Annotated[int | None, typer.Option(min=0, metavar="N", help="Image-loading processes.  [default: by device]")]
Exact = Annotated[
    bool, typer.Option("--exact", help="On a GPU, step each run alone and use eigenvalues, as a CPU does. Slower.")
]
Tag = Annotated[str | None, typer.Option(metavar="NAME", help="A separate set of the same runs, such as a night's.")]
Executor = Annotated[str, typer.Option(metavar="NAME", help="local, ray or slurm.")]
Workers = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Cohorts that train at once.  [default: one for each GPU]")
]
Address = Annotated[str | None, typer.Option(metavar="HOST:PORT", help="The Ray cluster's head.")]
ExecutorConfig = Annotated[
    Path | None, typer.Option(metavar="FILE", help="What to ask of the cluster: partition, account, time limit...")
]
