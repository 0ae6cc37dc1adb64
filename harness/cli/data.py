"""`bia data`: checking, fetching and splitting data sets."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import recipe_names
from harness.utils.console import say

app = typer.Typer(help="Check or download a data set, or write its split.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="A data set from `bia list`, such as cub.", show_default=False)]
Root = Annotated[Path | None, typer.Option(help="Where the data lies.", show_default="$BIA_DATA/NAME")]
Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Such as dataset.label_column=breed.")
]
Sheet = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Where to save the contact sheet.", show_default="in the cache")
]


@app.command()
def check(name: Name, overrides: Overrides = None, root: Root = None, sheet: Sheet = None) -> None:
    """Say what was found and passed over, point out blank and duplicate images, and draw a contact sheet."""
    from harness.data.checking import check_data

    typer.echo(check_data(name, root, overrides or (), sheet))


@app.command()
def download(name: Name, root: Root = None) -> None:
    """Fetch and unpack a data set whose makers allow it, then check it."""
    from harness.data.downloading import download_data

    typer.echo(download_data(name, root))
    check(name, root=root)


@app.command()
def split(
    recipe: Annotated[
        str, typer.Argument(metavar="RECIPE", help="A recipe, or a data set's name.", autocompletion=recipe_names)
    ],
    overrides: Overrides = None,
    root: Root = None,
    seed: Annotated[int | None, typer.Option(min=0, metavar="N", help="Where the labels depend on the seed.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="A CSV file.  [default: standard output]")] = None,
) -> None:
    """List the images and the labels that training may see, for a script of your own."""
    from harness.outside.split_file import split_for, write_split
    from harness.recipe import load_recipe
    from harness.recipe.components import find_built_in

    is_file = any(Path(recipe + ending).is_file() for ending in ("", ".yaml", ".yml"))
    source = {"dataset": recipe} if find_built_in("dataset", recipe) and not is_file else recipe
    changes = [*(overrides or ()), *([f"dataset.root={root}"] if root else [])]
    named = split_for(load_recipe(source, changes, checks_report=False), seed)
    if out:
        write_split(out.expanduser(), named.csv())
    else:
        sys.stdout.buffer.write(named.csv())
    for caveat in named.split.caveats:
        say(f"warning: {caveat}", "yellow")
    say(str(named))
