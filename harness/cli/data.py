"""`bia data`: checking and fetching data sets."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="Check or download a data set.", no_args_is_help=True)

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
