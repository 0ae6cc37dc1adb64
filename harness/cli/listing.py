"""Printing what a recipe can name."""

from rich.table import Table

from harness.errors import InputError, Problem, suggest
from harness.recipe.components import built_in
from harness.recipe.shipped import shipped_recipes
from harness.recipe.values import REQUIRED
from harness.utils.console import output

KINDS = ("methods", "regularizers", "datasets", "recipes")


def print_available(kind: str | None) -> None:
    if kind and kind not in KINDS:
        raise InputError(Problem(f"there is no list of '{kind}'", suggest(kind, KINDS)))
    for name in [kind] if kind else KINDS:
        table = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
        table.add_column(no_wrap=True, style="cyan")
        for row in _recipes() if name == "recipes" else _components(name.removesuffix("s"), detailed=bool(kind)):
            table.add_row(*row)
        output.print(name, style="bold")
        output.print(table)


def _recipes() -> list[tuple[str, str]]:
    """Each shipped recipe opens with a comment that says what it is."""
    lines = {name: path.read_text(encoding="utf-8").partition("\n")[0] for name, path in shipped_recipes().items()}
    return [(name, line.lstrip("# ")) for name, line in lines.items()]


def _components(kind: str, detailed: bool) -> list[tuple[str, str]]:
    rows = [("none", "No regularizer: the baseline.")] if kind == "regularizer" else []
    for component in built_in(kind).values():
        rows.append((component.name, component.summary))
        if detailed:
            defaults = {name: setting.default for name, setting in component.settings.items()}
            shown = {
                name: "(required)" if value is REQUIRED else "null" if value is None else value
                for name, value in defaults.items()
            }
            rows += [("", f"  {name}: {value}") for name, value in shown.items()]
    return rows
