"""`bia data`: checking and fetching data sets."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="Check or download a data set.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="A data set from `bia list`, such as cub.", show_default=False)]
Root = Annotated[Path | None, typer.Option(help="Where the data lies.", show_default="$BIA_DATA/NAME")]


@app.command()
def check(name: Name, root: Root = None) -> None:
    """Say what was found, the counts against the expected ones, and the split's fingerprint."""
    from harness.data.checking import check_data

    typer.echo(check_data(name, root))


@app.command()
def download(name: Name, root: Root = None) -> None:
    """Fetch and unpack a data set whose makers allow it, then check it."""
    from harness.data.downloading import download_data

    typer.echo(download_data(name, root))
    check(name, root)
