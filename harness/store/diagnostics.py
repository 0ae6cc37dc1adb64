"""What a finished run keeps so that a report can show why it scored as it did."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.store.record import Record
from harness.utils.files import digest, read_json, replacing

CLASSES_FOLDER = "classes"
# The sheet of a data set's classes has a few square pictures of each, and this many classes in a row.
PICTURES_OF_A_CLASS, PICTURE_SIDE, CLASSES_ACROSS = 3, 64, 16


@dataclass(frozen=True)
class Confusion:
    """`counts` has (class, answer, images) for the scored images, and `metrics` what follows from that.

    An answer is the class that a cluster is matched to. A cluster that is left over has a number that no class has.
    """

    known_classes: int
    counts: list[list[int]]
    metrics: dict[str, float]

    @property
    def accuracy(self) -> float:
        right = sum(images for label, answer, images in self.counts if label == answer)
        return 100 * right / sum(images for *_, images in self.counts)

    def named_metrics(self, kind: str) -> dict[str, float]:
        """As the journal has them for a `known` or an `estimated` K."""
        return {name + "_estimated_k" * (kind == "estimated"): value for name, value in self.metrics.items()}

    def save(self, path: Path) -> None:
        with replacing(path) as partial:
            partial.write_text(json.dumps(vars(self), separators=(",", ":")), encoding="utf-8")

    @classmethod
    def read(cls, path: Path) -> "Confusion | None":
        """None if the file is missing or damaged."""
        with suppress(OSError, ValueError, TypeError):
            return cls(**read_json(path))
        return None


@dataclass(frozen=True)
class DiagnosticFiles:
    record: Record

    def confusion(self, scoring: str) -> Path:
        return self.record.folder / f"confusion-{digest(scoring)[:8]}.json"

    @property
    def feature_sample(self) -> Path:
        """The arrays `points` and `classes`."""
        return self.record.folder / "feature-sample.npz"

    @property
    def attention(self) -> Path:
        """The arrays `pictures`, `maps` and `is_new`, or none where the model gives no attention."""
        return self.record.folder / "attention.npz"

    @property
    def class_names(self) -> Path:
        """All runs on one split share this file and the next."""
        return self.record.folder.parents[1] / CLASSES_FOLDER / f"{self.record.description['data']['fingerprint']}.json"

    @property
    def class_pictures(self) -> Path:
        return self.class_names.with_suffix(".jpg")

    def read_class_names(self) -> list[str]:
        with suppress(OSError, ValueError, TypeError):
            return [*map(str, read_json(self.class_names))]
        return []


def picture_corner(label: int) -> tuple[int, int]:
    """Where a class's pictures begin on the sheet, as (left, top)."""
    row, column = divmod(label, CLASSES_ACROSS)
    return column * PICTURES_OF_A_CLASS * PICTURE_SIDE, row * PICTURE_SIDE


def later_metrics(record: Record, scorings: dict[str, str], recorded: dict[str, float]) -> dict[str, float]:
    """Those of the confusions that were added after a run had finished, and that its journal therefore lacks."""
    found: dict[str, float] = {}
    for kind, name in (("known", "nmi"), ("estimated", "nmi_estimated_k")):
        path = DiagnosticFiles(record).confusion(scorings[kind]) if kind in scorings and name not in recorded else None
        if path and (confusion := Confusion.read(path)):
            found |= confusion.named_metrics(kind)
    return found
