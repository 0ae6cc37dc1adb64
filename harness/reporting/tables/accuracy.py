"""The main table, in the field's form: data sets across, methods down, and each regularizer under its method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from harness.published import published_for
from harness.recipe.report_settings import ReportSettings
from harness.reporting.analysis import Analysis, Scoring, hidden_label_mark
from harness.reporting.cells import Cell, Place
from harness.reporting.contrasts import THE_BASELINE
from harness.reporting.parts import Part
from harness.reporting.settings import of_backbone
from harness.reporting.statistics import averaged
from harness.reporting.tables import captions
from harness.reporting.tables.entries import delta_entry, interval, leading_entry, mean_entry
from harness.reporting.tables.footnotes import Footnotes
from harness.reporting.tables.model import Entry, Group, Row, Table
from harness.reporting.tables.pivot import Line, pivot
from harness.reporting.tables.quoted import published_row
from harness.reporting.wording import MISSING, TICK, listed
from harness.utils.text import count

Source = Callable[[Cell, str], dict[int, float]]
# A table of one data set with more comparisons than this has its Δs in columns, which keeps it short.
_MOST_DELTA_ROWS = 2


def accuracy_table(name: str, scoring: Scoring, settings: ReportSettings) -> Table:
    return _table(name, f"Accuracy (%){scoring.qualifier}", scoring, settings)


def ablation_table(name: str, analysis: Analysis, whole: Scoring) -> Table | None:
    """The main table's rows that the ablation is about, with a tick for each part that they have."""
    ablation = analysis.ablation
    scoring = analysis.scoring(whole.suffix, [cell for cell in ablation.cells if cell in whole.cells])
    if not scoring.cells:
        return None
    return _table(name, f"Ablation: accuracy (%){scoring.qualifier}", scoring, analysis.recipe.report, ablation.parts)


def _table(name: str, title: str, scoring: Scoring, settings: ReportSettings, parts: Sequence[Part] = ()) -> Table:
    across = settings.columns or [key for key in ("dataset", "method") if key not in settings.rows][:1]
    across = ["dataset" if key == "dataset.root" else key for key in across]
    ticked = {key for key in scoring.ablated if "." in key and key not in across} if parts else set()
    if parts and not _are_told_apart(scoring.cells, ticked, parts):
        ticked = set()
    datasets = {cell.describe(cell.where("dataset".__eq__)) for cell in scoring.cells}
    common = {"dataset"} - {*across, *settings.rows} if len(datasets) == 1 and "method" not in across else set()
    title += f" on {listed(datasets)}" * bool(common)
    layout = pivot(scoring.cells, across, settings.rows, ticked | common)
    lines = [line for block in layout.blocks for line in block]
    with_average = across == ["dataset"] and len(layout.columns) > 1
    metrics = scoring.metrics
    if parts and len(layout.columns) > 2:  # the main table has the rest
        metrics = {scoring.all: metrics[scoring.all]}
    has_deltas_beside = len(layout.columns) == 1 and len(scoring.references) > _MOST_DELTA_ROWS
    rows = _Rows(scoring, metrics, with_average, has_deltas_beside)
    scores = {id(line): rows.scores(line) for line in lines}
    _embolden([(line, scores[id(line)]) for line in lines], len(metrics))
    blocks = [[row for line in block for row in rows.of(line, scores[id(line)], parts)] for block in layout.blocks]
    groups = [Group("", [part.title for part in parts])] if parts else []
    groups += [Group(title, list(metrics.values())) for title in layout.titles + ["Average"] * with_average]
    groups += [rows.delta_group] * rows.has_deltas_beside
    corner = f"{'Setting' if 'method' in across else 'Method'} ({count(rows.seeds, 'seed')})"
    if all(len(block) == 1 for block in blocks):
        blocks = [[row for (row,) in blocks]]
    table = Table(name, title, "", corner, groups, blocks, rows.footnotes.notes, fixed=int(bool(parts)))
    backbones = " and backbone" * any(of_backbone(key) for cell in scoring.cells for key in cell.place)
    bold = f"Bold is the highest mean for its data{backbones}, not a test." if len(scores) > 1 else ""
    sentences = captions.of_means(scoring.cells), captions.of_deltas(scoring), bold
    return captions.captioned(table, scoring.cells, *sentences, captions.of_protocol(scoring.cells))


def _are_told_apart(cells: list[Cell], ticked: set[str], parts: Sequence[Part]) -> bool:
    """Whether the ticks can stand for these keys. They cannot for a weight with several values besides 0."""
    shown = {(cell.where(lambda key: key not in ticked), *(cell in part.cells for part in parts)) for cell in cells}
    return len(shown) == len(cells)


@dataclass(frozen=True)
class _Rows:
    scoring: Scoring
    metrics: dict[str, str]
    with_average: bool
    has_deltas_beside: bool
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
            for metric in self.metrics
        ]
        for metric, values in self._averages(line, Cell.values).items():
            entry = Entry() if values is None else mean_entry(values.values())
            if values and metric == scoring.all:
                detail = count(len(values), "seed") if len(values) < self.seeds else ""
                entry = replace(entry, marks=hidden_label_mark(line.present), detail=detail)
            entries.append(entry)
        return Row(line.label, entries)

    @property
    def delta_group(self) -> Group:
        first, *others = self.metrics.values()
        return Group(f"Δ from {self.scoring.reference_title}", [first, "95% interval", *others, f"Verdict on {first}"])

    def of(self, line: Line, scores: Row, parts: Sequence[Part]) -> list[Row]:
        """The line's scores, with all that goes beside and under them."""
        ticks = [Entry(TICK * all(cell in part.cells for cell in line.present)) for part in parts]
        is_compared = any(cell in self.scoring.references for cell in line.present)
        beside = self._deltas_beside(line.present[0]) if self.has_deltas_beside else []
        under = [self._deltas(line)] if is_compared and not beside else []
        under += [] if parts else self._asides(line)
        before, after = [Entry()] * len(ticks), [Entry()] * len(beside)
        first = replace(scores, entries=[*ticks, *scores.entries, *beside])
        return [first, *(replace(row, entries=[*before, *row.entries, *after]) for row in under)]

    def _deltas_beside(self, cell: Cell) -> list[Entry]:
        if cell not in self.scoring.references:
            return [Entry()] * len(self.delta_group.columns)
        tests = [self.scoring.difference(cell, metric) for metric in self.metrics]
        first, *others = (replace(delta_entry(test, self.seeds), detail="") for test in tests)
        if (test := tests[0]) is None:
            return [first, Entry(MISSING), *others, Entry("no finished pair")]
        verdict = Entry(test.verdict if test.n > 1 else "one seed", verdict=test.verdict)
        return [first, Entry(interval(test) or MISSING), *(replace(one, spread="") for one in others), verdict]

    def _asides(self, line: Line) -> list[Row]:
        rows = []
        if starts := [cell.run.start for cell in line.present if cell.run.start and not self.scoring.suffix]:
            found = self._values(line, lambda cell, metric: cell.values(f"{metric}_start"))
            entries = [Entry() if values is None else mean_entry(values.values()) for _, values in found]
            rows.append(Row(f"started from {starts[0].method.title}", entries, "aside"))
        look_up = partial(published_for, estimated_k=bool(self.scoring.suffix))
        return rows + self._padded(published_row(line, look_up, self.footnotes.accuracies, len(self.metrics)))

    def _padded(self, rows: list[Row]) -> list[Row]:
        """Published figures stay as printed, so they get no average of ours."""
        blank = [Entry()] * len(self.metrics) * self.with_average
        return [replace(row, entries=row.entries + blank) for row in rows]

    def _deltas(self, line: Line) -> Row:
        scoring = self.scoring
        compared = replace(line, cells=[cell if cell in scoring.references else None for cell in line.cells])
        columns = [[cell] if cell else [] for cell in compared.cells]
        columns += [compared.present if all(compared.cells) else []] * self.with_average
        entries = [
            delta_entry(scoring.mean_difference(cells, metric), self.seeds, metric == scoring.all) if cells else Entry()
            for cells in columns
            for metric in self.metrics
        ]
        reference = scoring.contrast.reference_title(compared.present[0], scoring.references[compared.present[0]])
        return Row("Δ" if reference == THE_BASELINE else f"Δ from {reference}", entries, "delta")

    def _values(self, line: Line, source: Source) -> list[tuple[str, dict[int, float] | None]]:
        """Each column's metric and its values by seed."""
        own = [(metric, source(cell, metric) if cell else None) for cell in line.cells for metric in self.metrics]
        return own + list(self._averages(line, source).items())

    def _averages(self, line: Line, source: Source) -> dict[str, dict[int, float] | None]:
        """An average over only some of the data sets would not compare with the others, so there is none."""
        return {
            metric: averaged([source(cell, metric) for cell in line.present]) if all(line.cells) else None
            for metric in (self.metrics if self.with_average else ())
        }


def _embolden(rows: list[tuple[Line, Row]], metrics: int) -> None:
    """Rivals have the same task, backbone and metric, whichever way the table is turned. Ties are judged as printed."""
    rivals: dict[tuple[Place, int], list[tuple[Row, int]]] = {}
    for line, row in rows:
        tasks = [cell.contest if cell else () for cell in line.cells]
        tasks.append(tuple(pair for pair in line.present[0].contest if pair[0] != "dataset"))  # the average
        for index, entry in enumerate(row.entries):
            if entry.text[:1].isdigit():
                rivals.setdefault((tasks[index // metrics], index % metrics), []).append((row, index))
    for entries in (entries for entries in rivals.values() if len(entries) > 1):
        best = max(float(row.entries[index].text) for row, index in entries)
        for row, index in entries:
            row.entries[index] = replace(row.entries[index], bold=float(row.entries[index].text) == best)
