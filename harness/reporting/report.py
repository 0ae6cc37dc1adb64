"""Writing a recipe's whole report."""

from dataclasses import dataclass
from pathlib import Path

from harness.recipe import Recipe
from harness.reporting.analysis import analyse
from harness.reporting.cautions import cautions
from harness.reporting.finding import finding
from harness.reporting.folder import write_files
from harness.reporting.formats.latex import to_latex
from harness.reporting.formats.markdown import to_markdown
from harness.reporting.formats.spreadsheet import to_csv
from harness.reporting.frame import comparisons_frame, results_frame
from harness.reporting.tables.accuracy import accuracy_table
from harness.reporting.tables.model import Table
from harness.reporting.wording import printable
from harness.store.results import Result


@dataclass(frozen=True)
class Report:
    """`main_tables` has the accuracies under each kind of K that the recipe asks for."""

    page: Path
    finding: str
    warnings: list[str]
    main_tables: list[Table]


def write_report(recipe: Recipe, results: list[Result], out: Path) -> Report:
    """Write the page, tables, figures and CSV files into `out`, in place of any earlier report there."""
    analysis = analyse(recipe, results)
    headline, warnings = printable(finding(analysis)), cautions(analysis)
    main = [accuracy_table(analysis.file_name("main", one), one, recipe.report) for one in analysis.scorings]
    texts = {"results.csv": to_csv(results_frame(results)), "comparisons.csv": to_csv(comparisons_frame(analysis))}
    for table in main:
        texts |= {f"tables/{table.name}.tex": to_latex(table), f"tables/{table.name}.md": to_markdown(table)}
    texts["index.html"] = "<!doctype html><title>Report</title>"
    files = {name: text.encode(errors="replace") for name, text in texts.items()}
    return Report(out / "index.html", headline, warnings + write_files(out, files), main)
