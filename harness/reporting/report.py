"""Writing a recipe's whole report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.recipe import Recipe
from harness.reporting.analysis import Analysis, analyse
from harness.reporting.cautions import cautions
from harness.reporting.figures.charts import charts
from harness.reporting.figures.drawing import draw
from harness.reporting.finding import finding
from harness.reporting.folder import write_files
from harness.reporting.formats.labels import label_prefix
from harness.reporting.formats.latex import to_latex
from harness.reporting.formats.markdown import to_markdown
from harness.reporting.formats.spreadsheet import to_csv
from harness.reporting.frame import comparisons_frame, results_frame
from harness.reporting.page.page import page
from harness.reporting.reproduction import reproductions
from harness.reporting.section import Section
from harness.reporting.tables.accuracy import ablation_table, accuracy_table
from harness.reporting.tables.diagnostics import diagnostic_tables
from harness.reporting.tables.differences import comparisons_table, effects_table
from harness.reporting.tables.matrices import matrix_tables
from harness.reporting.tables.measures import geometry_table, k_table, overhead_table, own_metrics_table, stages_table
from harness.reporting.tables.model import Table
from harness.reporting.tables.published import quoted_table, reproduction_table
from harness.reporting.tables.ranks import ranks_table
from harness.reporting.tags import Edition
from harness.reporting.trend import trend_section
from harness.reporting.wording import printable
from harness.store.results import Result


@dataclass(frozen=True)
class Report:
    """`main_tables` has the accuracies under each kind of K that the recipe asks for, and any overhead."""

    page: Path
    finding: str
    warnings: list[str]
    main_tables: list[Table]


def write_report(
    recipe: Recipe,
    results: list[Result],
    out: Path,
    sections: Sequence[Section] = (),
    editions: Sequence[Edition] = (),
) -> Report:
    """Write the page, tables, figures and CSV files into `out`, in place of any earlier report there.

    `editions` are the recipe's runs under every tag, for the trend.
    """
    if recipe.report.stale:
        results = [result.former or result for result in results]
    analysis = analyse(recipe, results)
    if len(editions) > 1:
        trained = analyse(recipe, [result for result in results if not result.run.imported_into])
        sections = [*sections, trend_section(trained, editions)]
    sentences, warnings = [*map(printable, finding(analysis))], cautions(analysis)
    main = [accuracy_table(analysis.file_name("main", one), one, recipe.report) for one in analysis.scorings]
    main += filter(None, [overhead_table(analysis), own_metrics_table(analysis)])
    effects = [
        effects_table(analysis.file_name("effects", one), one, analysis) for one in analysis.scorings if one.references
    ]
    for one in analysis.scorings:
        effects += filter(None, [ablation_table(analysis.file_name("ablation", one), analysis, one)])
        effects += filter(None, [ranks_table(analysis.file_name("ranks", one), one)])
        found = [*reproductions(one, recipe.report.departures)]
        effects += filter(None, [reproduction_table(analysis.file_name("reproduction", one), one, found)])
    others = _other_tables(analysis)
    drawings = [draw(chart) for chart in charts(analysis)]
    texts = {"results.csv": to_csv(results_frame(results)), "comparisons.csv": to_csv(comparisons_frame(analysis))}
    drawn_sections = [(section, [draw(chart) for chart in section.charts]) for section in sections]
    texts |= {name: text for section in sections for name, text in section.texts.items()}
    prefix = label_prefix(recipe)
    for table in [*main, *effects, *others, *(table for section in sections for table in section.tables)]:
        texts |= {f"tables/{table.name}.tex": to_latex(table, prefix), f"tables/{table.name}.md": to_markdown(table)}
    texts["index.html"] = page(analysis, sentences, warnings, [*main, *effects], drawings, others, drawn_sections)
    files = {name: text.encode(errors="replace") for name, text in texts.items()}
    every_drawing = drawings + [drawing for _, own in drawn_sections for drawing in own]
    files |= {f"figures/{drawing.chart.name}.pdf": drawing.pdf for drawing in every_drawing}
    return Report(out / "index.html", " ".join(sentences), warnings + write_files(out, files), main)


def _other_tables(analysis: Analysis) -> list[Table]:
    tables: list[Table | None] = []
    for scoring in analysis.scorings:
        tables += matrix_tables(analysis.file_name("matrix", scoring), scoring)
        tables.append(comparisons_table(analysis.file_name("comparisons", scoring), scoring, analysis))
        tables.append(quoted_table(analysis.file_name("other-methods", scoring), scoring))
    tables += diagnostic_tables(analysis)
    tables += [make(analysis) for make in (k_table, stages_table, geometry_table)]
    return [table for table in tables if table]
