"""What a recipe's comparisons are about, and what to call their two sides."""

from dataclasses import dataclass

from harness.recipe.report_settings import ReportSettings
from harness.reporting.cells import Cell, Place
from harness.reporting.grouping import grouped, varying
from harness.reporting.settings import SCORING_KEYS, of_backbone, of_regularizer, of_task

THE_BASELINE = "the baseline"
_NOUNS = {"method": "method", "backbone.name": "backbone", "dataset": "data set"}


@dataclass(frozen=True)
class Contrast:
    """`axes` are the keys of `report.against`. There are none where it names a regularizer."""

    axes: tuple[str, ...] = ()

    @classmethod
    def of(cls, settings: ReportSettings) -> "Contrast":
        return cls(() if isinstance(settings.against, str) else tuple(settings.against))

    @property
    def noun(self) -> str:
        return _NOUNS.get(self.axes[0], "setting") if self.axes else "regularizer"

    def subjects(self, references: dict[Cell, Cell]) -> dict[Cell, Place]:
        """What each cell stands for in an overall effect. Scores of different images are never averaged."""
        if not self.axes:
            return {cell: cell.regularizer + cell.where(SCORING_KEYS.__contains__) for cell in references}
        subjects = {}
        for side in grouped(references, self._on_axes).values():
            # Variants that share a reference are subjects of their own, as in a sweep or an ablation.
            sharing = grouped(side, references.__getitem__).values()
            told_apart = varying([cell.place for cell in group] for group in sharing)
            for cell in side:
                keys = {*self.axes, *SCORING_KEYS, *self._also_differing(cell, references[cell])}
                keys |= {key for key in told_apart if not of_regularizer(key)}
                subjects[cell] = cell.where(keys.__contains__)
        return subjects

    def reference_title(self, cell: Cell, reference: Cell) -> str:
        if not self.axes:
            own = reference.where(lambda key: key == "regularizer")
            return reference.describe(own) if reference.run.terms else THE_BASELINE
        keys = {*self.axes, *self._also_differing(reference, cell)}
        return reference.describe(reference.where(keys.__contains__)) or reference.title(without=["dataset"])

    def ground(self, cell: Cell, reference: Cell) -> Place:
        """Two effects can be ranked if their cells have the same grounds."""
        return reference.where(lambda _: True) if self.axes else cell.host

    def confounds(self, cell: Cell, reference: Cell) -> list[str]:
        """What else the grid changes within a pair. Two methods may each train in their own way, on one backbone."""
        if self._on_axes(cell) == self._on_axes(reference):
            return []
        keys = [key for key, value in cell.host if "." in key and reference.place.get(key, value) != value]
        if any(map(of_backbone, self.axes)):
            keys = [key for key in keys if not of_backbone(key)]
        if cell.place["method"] != reference.place["method"]:
            keys = [*filter(of_backbone, keys)]
        return [key for key in keys if key not in self.axes and not of_task(key)]

    def _on_axes(self, cell: Cell) -> Place:
        return cell.where(self.axes.__contains__)

    def _also_differing(self, cell: Cell, other: Cell) -> list[str]:
        """The keys that a title needs besides the axes, so that it hides no difference within the pair."""
        keys = [] if cell.regularizer == other.regularizer else [key for key, _ in cell.regularizer]
        if self._on_axes(cell) == self._on_axes(other):
            keys += [key for key, value in cell.host if not of_task(key) and other.place.get(key) != value]
        return keys
