"""`bia discover`, `bia predict` and `bia export`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from harness.cli.options import Overrides, StoreOption, with_flags
from harness.cli.resumable import resumable
from harness.errors import InputError, Problem
from harness.execution.options import Options
from harness.utils.console import output, say
from harness.utils.files import DEFAULT_STORE

app = typer.Typer()


class Training(StrEnum):
    auto = "auto"
    always = "always"
    never = "never"


@app.command()
@with_flags("device", "threads", "loaders")
def discover(
    labelled: Annotated[
        Path, typer.Option(metavar="DIR_OR_CSV", help="A folder for each known class, or a table of path and label.")
    ],
    unlabelled: Annotated[Path, typer.Option(metavar="DIR", help="The images to sort, at any depth.")],
    overrides: Overrides = None,
    classes: Annotated[
        int | None, typer.Option(min=1, metavar="K", help="Known and new classes together.  [default: estimated]")
    ] = None,
    train: Annotated[
        Training | None,
        typer.Option(help="auto trains only if that shows a gain.  [default: auto, or always with a training setting]"),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the results go.")] = Path("discovered"),
    store: StoreOption = DEFAULT_STORE,
    **flags: Any,
) -> None:
    """Sort images with no ground truth into your labelled classes and new groups."""
    from harness import api
    from harness.store.store import Store

    given = {"--labelled": labelled.expanduser(), "--unlabelled": unlabelled.expanduser()}
    if missing := [Problem(f"{path} does not exist", key=name) for name, path in given.items() if not path.exists()]:
        raise InputError(*missing)
    # Only now, so that a slip is reported without waiting for torch.
    from harness.discovery import discovering
    from harness.discovery.request import Request

    request = Request(
        given["--labelled"], given["--unlabelled"], classes, overrides or [], train.value if train else None
    )
    folder, options = api.report_folder(request.recipe(), out), Options(**flags)
    try:
        with resumable():
            found = discovering.discover(request, Store(store), options, folder)
    except discovering.DiscoveryError as error:
        say(f"error: {error}", "red")
        raise typer.Exit(1) from None
    for warning in found.warnings:
        say(f"warning: {warning}", "yellow")
    output.print(found.summary)
    for line in (
        f"Assignments: {folder / 'assignments.csv'}",
        f"Gallery: {folder / 'index.html'}",
        f"Run: {found.run_id}",
    ):
        output.print(line, soft_wrap=True)


@app.command()
@with_flags("device", "threads")
def predict(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A finished run's id, or a saved model's folder.")],
    images: Annotated[list[Path], typer.Argument(metavar="IMAGES...", help="Files, or folders of them.")],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="A CSV file.  [default: standard output]")] = None,
    store: StoreOption = DEFAULT_STORE,
    **flags: Any,
) -> None:
    """Assign new images to a finished run's classes and groups."""
    from harness.discovery.assignments_csv import assignments_csv, files_at, write_assignments

    files = files_at([place.expanduser() for place in images])
    from harness.inference.mlflow_model import is_saved_model, open_model
    from harness.inference.rebuilding import open_run
    from harness.runtime.devices import using_threads

    device = flags["device"]
    with using_threads(flags["threads"]):
        finished = open_model(Path(run), device) if is_saved_model(Path(run)) else open_run(run, store, device)
        content = assignments_csv(files, finished.predict(files))
    if out:
        write_assignments(out.expanduser(), content)
    else:
        sys.stdout.buffer.write(content)


@app.command()
def export(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A finished run's id.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder.")],
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Save a finished run as an MLflow model, which needs neither the store, the data nor a download."""
    from harness.inference.mlflow_model import save_model
    from harness.inference.rebuilding import open_run

    save_model(open_run(run, store, "cpu"), folder.expanduser())
    output.print(f"Model: {folder}", soft_wrap=True)
