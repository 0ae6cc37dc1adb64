"""`bia compare` and `bia schedule`."""

import typer

app = typer.Typer()
