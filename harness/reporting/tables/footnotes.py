"""The sources and flags of the published figures in one table."""

from dataclasses import dataclass, field
from string import ascii_lowercase

from harness.published import Published, PublishedK, PublishedOverhead
from harness.reporting.tables.model import Entry
from harness.reporting.wording import MISSING


@dataclass
class Footnotes:
    sources: list[str] = field(default_factory=list)
    letters: dict[str, str] = field(default_factory=dict)

    def entries(
        self, figure: Published | PublishedK | PublishedOverhead, *values: float | None, style: str = ".1f"
    ) -> list[Entry]:
        """The values as printed, the first with a letter for each of the figure's flags."""
        self.sources.append(figure.source)
        for note in figure.notes:
            rounds, index = divmod(len(self.letters), len(ascii_lowercase))
            self.letters.setdefault(note, ascii_lowercase[index] * (rounds + 1))
        marks = ",".join(sorted(self.letters[note] for note in figure.notes))
        texts = [MISSING if value is None else format(value, style) for value in values]
        return [Entry(text, marks="" if index else marks) for index, text in enumerate(texts)]

    def accuracies(self, figure: Published) -> list[Entry]:
        printed = [value for value in (figure.all, figure.old, figure.new) if value is not None]
        return self.entries(figure, *printed, style=f".{figure.decimals}f")

    @property
    def notes(self) -> list[str]:
        if not self.sources:
            return []
        sources = "; ".join(sorted(set(self.sources)))
        origin = f"Published figures are as printed in {sources}, with no spread over seeds. They were not run here."
        return [origin, *(f"({letter}) {note}" for note, letter in self.letters.items())]
