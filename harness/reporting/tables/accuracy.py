"""The main table, in the field's form: data sets across, methods down, and each regularizer under its method."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from harness.published import published_for
from harness.recipe.report_settings import ReportSettings
from harness.reporting.analysis import Scoring, hidden_label_mark
from harness.reporting.cells import Cell, Place
from harness.reporting.contrasts import THE_BASELINE
from harness.reporting.settings import of_contest
from harness.reporting.statistics import averaged
from harness.reporting.tables import captions
from harness.reporting.tables.entries import delta_entry, leading_entry, mean_entry
from harness.reporting.tables.footnotes import Footnotes
from harness.reporting.tables.model import Entry, Group, Row, Table
from harness.reporting.tables.pivot import Line, pivot
from harness.reporting.tables.quoted import published_row
from harness.utils.text import count

Source = Callable[[Cell, str], dict[int, float]]


def accuracy_table(name: str, scoring: Scoring, settings: ReportSettings) -> Table:
    across = settings.columns or [key for key in ("dataset", "method") if key not in settings.rows][:1]
    across = ["dataset" if key == "dataset.root" else key for key in across]
    layout = pivot(scoring.cells, across, settings.rows)
    with_average = across == ["dataset"] and len(layout.columns) > 1
    rows = _Rows(scoring, with_average)
    scores = {id(line): rows.scores(line) for block in layout.blocks for line in block}
    _embolden([(line, scores[id(line)]) for block in layout.blocks for line in block], len(scoring.metrics))
    blocks = [[row for line in block for row in (scores[id(line)], *rows.under(line))] for block in layout.blocks]
    titles = layout.titles + ["Average"] * with_average
    groups = [Group(title, list(scoring.metrics.values())) for title in titles]
    corner = f"{'Setting' if 'method' in across else 'Method'} ({count(rows.seeds, 'seed')})"
    table = Table(name, f"Accuracy (%){scoring.qualifier}", "", corner, groups, blocks, rows.footnotes.notes)
    bold = "Bold is the highest mean for its data, not a test." if len(scores) > 1 else ""
    sentences = captions.of_means(scoring.cells), captions.of_deltas(scoring), bold
    return captions.captioned(table, scoring.cells, *sentences, captions.of_protocol(scoring.cells))


@dataclass(frozen=True)
class _Rows:
    scoring: Scoring
    with_average: bool
    footnotes: Footnotes = field(default_factory=Footnotes)

    @cached_property
    def seeds(self) -> int:
        return captions.seed_count(self.scoring.cells)

    def scores(self, line: Line) -> Row:
        scoring = self.scoring
        entries = [
            Entry()
            if cell is None
            else leading_entry(cell, metric, scoring.marks(cell))
            if metric == scoring.all
            else mean_entry(cell.values(metric).values())
            for cell in line.cells
            for metric in scoring.metrics
        ]
        for metric, values in self._averages(line, Cell.values).items():
            entry = Entry() if values is None else mean_entry(values.values())
            if values and metric == scoring.all:
                detail = count(len(values), "seed") if len(values) < self.seeds else ""
                entry = replace(entry, marks=hidden_label_mark(line.present), detail=detail)
            entries.append(entry)
        return Row(line.label, entries)

    def under(self, line: Line) -> list[Row]:
        rows = []
        if any(cell in self.scoring.references for cell in line.present):
            rows.append(self._deltas(line))
        if starts := [cell.run.start for cell in line.present if cell.run.start and not self.scoring.suffix]:
            found = self._values(line, lambda cell, metric: cell.values(f"{metric}_start"))
            entries = [Entry() if values is None else mean_entry(values.values()) for _, values in found]
            rows.append(Row(f"started from {starts[0].method.title}", entries, "aside"))
        look_up = partial(published_for, estimated_k=bool(self.scoring.suffix))
        return rows + self._padded(published_row(line, look_up, self.footnotes.accuracies, len(self.scoring.metrics)))

    def _padded(self, rows: list[Row]) -> list[Row]:
        """Published figures stay as printed, so they get no average of ours."""
        blank = [Entry()] * len(self.scoring.metrics) * self.with_average
        return [replace(row, entries=row.entries + blank) for row in rows]

    def _deltas(self, line: Line) -> Row:
        scoring = self.scoring
        compared = replace(line, cells=[cell if cell in scoring.references else None for cell in line.cells])
        columns = [[cell] if cell else [] for cell in compared.cells]
        columns += [compared.present if all(compared.cells) else []] * self.with_average
        entries = [
            delta_entry(scoring.mean_difference(cells, metric), self.seeds, metric == scoring.all) if cells else Entry()
            for cells in columns
            for metric in scoring.metrics
        ]
        reference = scoring.contrast.reference_title(compared.present[0], scoring.references[compared.present[0]])
        return Row("Δ" if reference == THE_BASELINE else f"Δ from {reference}", entries, "delta")

    def _values(self, line: Line, source: Source) -> list[tuple[str, dict[int, float] | None]]:
        """Each column's metric and its values by seed."""
        own = [
            (metric, source(cell, metric) if cell else None) for cell in line.cells for metric in self.scoring.metrics
        ]
        return own + list(self._averages(line, source).items())

    def _averages(self, line: Line, source: Source) -> dict[str, dict[int, float] | None]:
        """An average over only some of the data sets would not compare with the others, so there is none."""
        return {
            metric: averaged([source(cell, metric) for cell in line.present]) if all(line.cells) else None
            for metric in (self.scoring.metrics if self.with_average else ())
        }


def _embolden(rows: list[tuple[Line, Row]], metrics: int) -> None:
    """Rivals have the same task, backbone and metric, whichever way the table is turned. Ties are judged as printed."""
    rivals: dict[tuple[Place, int], list[tuple[Row, int]]] = {}
    for line, row in rows:
        tasks = [cell.where(of_contest) if cell else () for cell in line.cells]
        tasks.append(tuple(pair for pair in line.present[0].where(of_contest) if pair[0] != "dataset"))  # the average
        for index, entry in enumerate(row.entries):
            if entry.text[:1].isdigit():
                rivals.setdefault((tasks[index // metrics], index % metrics), []).append((row, index))
    for entries in (entries for entries in rivals.values() if len(entries) > 1):
        best = max(float(row.entries[index].text) for row, index in entries)
        for row, index in entries:
            row.entries[index] = replace(row.entries[index], bold=float(row.entries[index].text) == best)
