"""`bia score` and `bia merge`."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import Overrides, RecipeArgument, StoreOption
from harness.errors import InputError, Problem
from harness.utils.console import output, say
from harness.utils.files import DEFAULT_STORE

app = typer.Typer()
_SHOWN = {"acc_all": "All", "acc_old": "Old", "acc_new": "New", "acc_new_task_aware": "task-aware"}
_SHOWN |= {"acc_all_estimated_k": "All with K estimated"}


@app.command()
def score(
    recipe: RecipeArgument,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A CSV file of name and cluster, or features.")],
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="The method's name in tables and tests.")],
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Which of the recipe's seeds this is.")],
    overrides: Overrides = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace what this name and seed have now.")] = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Score predictions or features from other code, and keep them as a run of the recipe."""
    from harness.recipe import load_recipe
    from harness.store.store import Store

    loaded, opened = load_recipe(recipe, overrides or (), checks_report=False), Store(store)
    # Only now, so that a mistake in the recipe is reported without waiting for torch.
    from harness.outside.importing import Import, import_results

    result = import_results(loaded, opened, Import(file.expanduser(), name, seed, replace))
    scores = ", ".join(f"{title} {result.metrics[key]:.1f}" for key, title in _SHOWN.items() if key in result.metrics)
    output.print(f"{result.run.method.title}, seed {seed}: {scores}", soft_wrap=True)
    output.print(f"Run: {result.run_id}")
    say("`bia report` shows it in the recipe's tables.")


@app.command()
def merge(
    others: Annotated[list[Path], typer.Argument(metavar="OTHER...", help="The stores to copy from.")],
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Copy the runs of other stores, such as another machine's, into this one."""
    from harness.store import merging
    from harness.store.store import Store
    from harness.tracking.database import LOCAL, deleted_ids
    from harness.tracking.feeding import catch_up
    from harness.utils.text import tally

    target, sources = Store(store), [*map(Store, others)]
    if absent := [source.folder for source in sources if not source.exists]:
        fix = "Name a folder that holds store.json."
        raise InputError(*(Problem(f"there is no store at {folder}", fix) for folder in absent))
    if not (sources := [source for source in sources if source.folder != target.folder]):
        raise InputError(Problem(f"{target.folder} would be merged into itself", "Name the other one with --store."))
    left_out = 0
    for source in sources:
        outcomes = merging.merge(source, target, LOCAL, deleted_ids(source))
        left_out += outcomes[merging.LEFT_OUT]
        output.print(f"Runs from {source.folder}: {tally(outcomes.elements()) or 'none'}.", soft_wrap=True)
    catch_up(target, target.records())
    output.print(f"Store: {target.folder}", soft_wrap=True)
    if left_out:
        raise typer.Exit(1)
