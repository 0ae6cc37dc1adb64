"""The commands and their options."""

import os
import subprocess
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from harness.cli import data, outside, own_images, scheduled, search
from harness.cli.options import OneStore, Out, Overrides, RecipeArgument, StoreOption, Tag, recipe_names, with_flags
from harness.cli.resumable import resumable
from harness.execution.options import Options
from harness.utils.console import say
from harness.utils.files import DEFAULT_STORE

if TYPE_CHECKING:
    from harness.recipe import Recipe
    from harness.store.results import Result
    from harness.store.store import Store

app = typer.Typer(
    help="Does a regularizer really help Generalized Category Discovery? From a YAML recipe to a report.",
    cls=OneStore,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        typer.echo(f"bia-harness {version('bia-harness')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show it and exit.")
    ] = False,
) -> None:
    pass


def _open(recipe: str, overrides: list[str] | None, store: Path, tag: str | None) -> "tuple[Recipe, Store]":
    from harness.store.imports import open_recipe
    from harness.store.store import Store

    opened = Store(store)
    return open_recipe(recipe, overrides, opened).tagged(tag), opened


def _report(recipe: "Recipe", store: "Store", folder: Path) -> "list[Result]":
    from harness import api
    from harness.cli.summary import print_summary

    results, written = api.report(recipe, store, folder)
    print_summary(written)
    return results


@app.command()
@with_flags()
def run(
    recipe: RecipeArgument,
    overrides: Overrides = None,
    store: StoreOption = DEFAULT_STORE,
    out: Out = None,
    tag: Tag = None,
    wait: Annotated[bool, typer.Option("--wait", help="On Slurm, stay until the jobs end, and report.")] = False,
    repair: Annotated[
        bool, typer.Option("--repair", help="Make finished runs' missing or damaged weights and groups again.")
    ] = False,
    **flags: Any,
) -> None:
    """Train what is missing, resume what was cut off, and write the report."""
    from harness import api
    from harness.cli.status import has_slurm_jobs

    loaded, opened = _open(recipe, overrides, store, tag)
    folder = api.report_folder(loaded, out)
    options = Options(wait=wait, **flags)
    with resumable():
        api.train(loaded, opened, options, repair)
    if options.executor == "slurm" and not wait and has_slurm_jobs(loaded, opened):
        say("`bia status` shows their progress, and `bia report` writes the report.")
        if loaded.seed_rule:
            say("Once the first seeds have finished, the same command submits any that more_seeds adds.")
    elif any(one.status != "finished" and not one.run.imported_into for one in _report(loaded, opened, folder)):
        say("Some runs did not finish; `bia status` says why.", "red")
        raise typer.Exit(1)


@app.command()
@with_flags("device", "threads", "max_cohort", "workers")
def plan(
    recipe: RecipeArgument,
    overrides: Overrides = None,
    json: Annotated[bool, typer.Option("--json", help="Print the plan as JSON.")] = False,
    store: StoreOption = DEFAULT_STORE,
    tag: Tag = None,
    **flags: Any,
) -> None:
    """Show the runs, their cohorts, what is done, and the estimated cost. Needs no data."""
    from harness.cli.plan import print_plan, print_plan_as_json
    from harness.planning.plan import make_plan
    from harness.reporting.added_seeds import with_added_seeds

    loaded, opened = _open(recipe, overrides, store, tag)
    loaded = with_added_seeds(loaded, opened)
    (print_plan_as_json if json else print_plan)(loaded, make_plan(loaded, opened, **flags))
    if rule := loaded.seed_rule:
        first, most = len(rule.first), rule.settings.max_seeds
        say(f"Once the first {first} seeds have finished, the plan includes those that follow, up to {most} in all.")


@app.command()
def report(
    recipe: RecipeArgument,
    overrides: Overrides = None,
    store: StoreOption = DEFAULT_STORE,
    out: Out = None,
    tag: Tag = None,
) -> None:
    """Rebuild the report from the store alone, also for a half-finished grid."""
    from harness import api
    from harness.reporting.added_seeds import with_added_seeds
    from harness.tracking.feeding import catch_up

    loaded, opened = _open(recipe, overrides, store, tag)
    opened.require()
    folder = api.report_folder(loaded, out)
    if loaded.search and search.report_search(loaded, opened, folder):
        return
    catch_up(opened, [*filter(None, opened.match(with_added_seeds(loaded, opened).runs))])
    _report(loaded, opened, folder)


@app.command()
def status(
    recipe: Annotated[
        str | None,
        typer.Argument(metavar="[RECIPE]", help="Show only this recipe's runs.", autocompletion=recipe_names),
    ] = None,
    overrides: Overrides = None,
    store: StoreOption = DEFAULT_STORE,
    tag: Tag = None,
) -> None:
    """Show progress and failures."""
    from harness.cli.status import print_status
    from harness.store.store import Store

    print_status(Store(store), _open(recipe, overrides, store, tag)[0] if recipe else None)


@app.command()
def clean(
    store: StoreOption = DEFAULT_STORE,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would be removed.")] = False,
    older_than: Annotated[
        float | None, typer.Option(min=0, metavar="DAYS", help="Also unfinished runs' checkpoints of this age.")
    ] = None,
) -> None:
    """Free the caches and stale checkpoints. Results and final weights stay."""
    from harness.cli.clean import clean_up
    from harness.store.store import Store

    clean_up(Store(store), older_than, yes, dry_run)


@app.command("list")
def list_available(
    kind: Annotated[str | None, typer.Argument(help="methods, regularizers, datasets or recipes.")] = None,
) -> None:
    """List the methods, regularizers, data sets and shipped recipes. Name one kind to see its settings."""
    from harness.cli.listing import print_available

    print_available(kind)


@app.command()
def schema() -> None:
    """Print the JSON Schema of recipes, for an editor's completion."""
    from harness.recipe.shipped import SCHEMA

    typer.echo(SCHEMA.read_text(encoding="utf-8"), nl=False)


@app.command()
def ui(
    store: StoreOption = DEFAULT_STORE,
    port: Annotated[int, typer.Option(min=1, max=65535, help="On 127.0.0.1.")] = 5000,
) -> None:
    """Serve MLflow's own interface on the store."""
    from harness.store.store import Store
    from harness.tracking.database import LOCAL
    from harness.tracking.feeding import deleted_records, deliver_all
    from harness.tracking.tracker import Tracker
    from harness.tracking.ui import ui_command

    opened = Store(store)
    opened.require()
    tracker = Tracker(opened)
    if tracker.name != LOCAL:
        say(f"MLFLOW_TRACKING_URI is set, so the runs are at {tracker.name}. Unset it to browse the store itself.")
        return
    command, records = ui_command(opened, port), opened.records()
    deleted_records(tracker, records)  # it also finds those that the database lacks, such as a record copied here
    deliver_all(tracker, records)
    say(f"MLflow is starting at http://127.0.0.1:{port}; Ctrl-C stops it.")
    if os.name == "nt":  # there `execv` neither replaces the process nor quotes spaces
        raise typer.Exit(subprocess.call(command))
    os.execv(command[0], command)


app.add_typer(own_images.app)
app.add_typer(outside.app)
app.add_typer(search.app)
app.add_typer(scheduled.app)
app.add_typer(data.app, name="data")
