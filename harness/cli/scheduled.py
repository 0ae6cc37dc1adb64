"""`bia compare`, `bia schedule` and `bia index`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from harness.cli.options import Out, Overrides, RecipeArgument, StoreOption, with_flags
from harness.cli.resumable import resumable
from harness.errors import InputError, Problem, collecting
from harness.execution.options import Options
from harness.scheduled.limits import PREVIOUS, Limits
from harness.utils.console import output, say
from harness.utils.files import DEFAULT_STORE

if TYPE_CHECKING:
    from harness.scheduled.job import Job
    from harness.scheduled.verdict import Verdict

app = typer.Typer()

Against = Annotated[
    str, typer.Option(metavar="TAG", help="A tag, untagged, or previous: the latest earlier tag that passed.")
]
Tolerance = Annotated[float, typer.Option(metavar="POINTS", help="How far accuracy may fall.")]
SpeedTolerance = Annotated[float, typer.Option(metavar="PERCENT", help="How much longer a run may take.")]
Alpha = Annotated[float, typer.Option(metavar="P", help="The chance allowed for noise to pass for a fall.")]
_SEEDS_FOR_NOISE = 3
_TRY_LATER = 75  # EX_TEMPFAIL


@app.command()
def compare(
    recipe: RecipeArgument,
    overrides: Overrides = None,
    tag: Annotated[str | None, typer.Option(metavar="NAME", help="The new runs.  [default: the latest]")] = None,
    against: Against = PREVIOUS,
    tolerance: Tolerance = Limits.tolerance,
    speed_tolerance: SpeedTolerance = Limits.speed_tolerance,
    alpha: Alpha = Limits.alpha,
    accept: Annotated[bool, typer.Option("--accept", help="Make this tag the new normal for previous.")] = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Exit with 3 if accuracy or speed under one tag has fallen from another's."""
    from harness.scheduled import choosing
    from harness.store.imports import open_recipe
    from harness.store.store import Store

    limits = Limits(tolerance, speed_tolerance, alpha)
    opened = Store(store)
    loaded = open_recipe(recipe, overrides, opened)
    opened.require()
    if accept:
        output.print(f"Accepted {choosing.accept(loaded, opened, tag).name}: no earlier tag is now `previous`.")
    else:
        _end_with(choosing.compare(loaded, opened, tag, against, limits))


@app.command()
@with_flags()
def schedule(
    recipe: RecipeArgument,
    overrides: Overrides = None,
    cron: Annotated[str | None, typer.Option(metavar="WHEN", help='Such as "0 2 * * *" or @daily.')] = None,
    scheduler: Annotated[
        str, typer.Option("--format", metavar="NAME", help="cron, systemd, github or kubernetes.")
    ] = "cron",
    now: Annotated[bool, typer.Option("--now", help="Do the job once, now. A printed job calls this.")] = False,
    serve: Annotated[bool, typer.Option("--serve", help="Stay, and do the job at each time of --cron.")] = False,
    against: Against = PREVIOUS,
    tolerance: Tolerance = Limits.tolerance,
    speed_tolerance: SpeedTolerance = Limits.speed_tolerance,
    alpha: Alpha = Limits.alpha,
    image: Annotated[str, typer.Option(metavar="NAME", help="The image, for Kubernetes.")] = "bia-harness:cuda",
    store: StoreOption = DEFAULT_STORE,
    out: Out = None,
    **flags: Any,
) -> None:
    """Print a job that runs the recipe under a new tag, compares it and writes the report."""
    from harness import api
    from harness.execution.executors.config import read_config
    from harness.scheduled import choosing, formats, serving
    from harness.scheduled.cron import Cron
    from harness.scheduled.job import Job, check_options
    from harness.store.imports import open_recipe
    from harness.store.store import Store

    problems: list[Problem] = []
    runs_here = now or serve or scheduler in ("cron", "systemd")
    if now and (serve or cron is not None):
        problems.append(Problem("does the job once", "Leave out --cron and --serve.", "--now"))
    elif not now and cron is None:
        problems.append(Problem("is missing", 'Say when, such as --cron "0 2 * * *" for 02:00 every day.', "--cron"))
    elif cron is not None:
        with collecting(problems):
            times = Cron.parse(cron)
    with collecting(problems):
        formats.check_name(scheduler)
    with collecting(problems):
        limits = Limits(tolerance, speed_tolerance, alpha)
    with collecting(problems):
        options = Options(**flags | {"device": flags["device"].lower()})
        if runs_here:
            read_config(options.executor_config, options.executor)
        check_options(options, runs_here)
    with collecting(problems):
        loaded = open_recipe(recipe, overrides, Store(store))
        folder = api.report_folder(loaded, out) if runs_here or out is None else out
        if runs_here:
            choosing.check_against(loaded, Store(store), against)
    if problems:
        raise InputError(*problems)
    if not now and len({run.seed for run in loaded.runs}) < _SEEDS_FOR_NOISE:
        say(f"warning: with under {_SEEDS_FOR_NOISE} seeds, a regression is hard to tell from noise.", "yellow")
    job = Job(loaded, recipe, overrides or [], store, out, folder, options, limits, against)
    if now:
        _do(job)
    elif serve:
        serving.serve(times, job.arguments())
    else:
        print(formats.written(job, times, scheduler, image), end="")


@app.command()
def index(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="It holds the reports' folders.")] = Path("reports"),
) -> None:
    """Write a page that lists the reports in a folder. Every report written there later updates it."""
    from harness.reporting.index import PAGE, write_index
    from harness.utils.text import count

    listings = write_index(folder.expanduser())
    output.print(f"Index of {count(len(listings), 'report')}: {folder / PAGE}", soft_wrap=True)


def _do(job: "Job") -> NoReturn:
    from harness import api
    from harness.cli.summary import print_warnings_and_page
    from harness.reporting.publishing import publish
    from harness.scheduled import choosing
    from harness.scheduled.turn import QueueFullError, taking_turn
    from harness.store.store import Store

    store = Store(job.store)
    try:
        with resumable(), taking_turn(job, store) as tag:
            recipe = job.recipe.tagged(tag)
            api.train(recipe, store, job.options)
            verdict = choosing.compare(recipe, store, tag, job.against, job.limits)
            results, written = publish(recipe, store, job.folder, [verdict.section])
    except QueueFullError:
        say(f"Skipped: a job of {job.recipe.name} is running on this store, and another is already waiting.", "yellow")
        raise typer.Exit(_TRY_LATER) from None
    print_warnings_and_page(written)
    _end_with(verdict, otherwise=int(any(one.status != "finished" and not one.run.imported_into for one in results)))


def _end_with(verdict: "Verdict", otherwise: int = 0) -> NoReturn:
    from harness.reporting.terminal import main_table

    if verdict.tables:
        output.print(main_table(verdict.tables))
    for remark in verdict.remarks:
        output.print(remark, soft_wrap=True)
    output.print(verdict.sentence, style="bold red" if verdict.status else "bold", soft_wrap=True)
    raise typer.Exit(verdict.status or otherwise)
