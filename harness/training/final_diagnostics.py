"""The files that a run's model gives for the report's diagnostics."""

import logging
from collections.abc import Collection, Iterable

from harness.methods import Method
from harness.recipe import Run
from harness.runtime.faults import is_out_of_memory
from harness.scoring.scorer import Scorer
from harness.store.arrays import read_arrays, save_arrays
from harness.store.diagnostics import Confusion, DiagnosticFiles
from harness.store.record import Record

log = logging.getLogger(__name__)


def without_confusion(record: Record, runs: Iterable[Run]) -> dict[str, tuple[Run, str]]:
    """By the scoring's name: a run that asks for it, and its kind of K."""
    scorings = {name: (run, kind) for run in runs for kind, name in run.scorings().items()}
    files = DiagnosticFiles(record)
    return {
        name: (run, kind)
        for name, (run, kind) in scorings.items()
        if kind in ("known", "estimated") and not Confusion.read(files.confusion(name))
    }


def lacks_diagnostics(record: Record, runs: Iterable[Run], figures: Collection[str]) -> bool:
    files = DiagnosticFiles(record)
    paths = [
        path for figure, path in (("map", files.feature_sample), ("attention", files.attention)) if figure in figures
    ]
    return any(read_arrays(path) is None for path in paths) or bool(figures and without_confusion(record, runs))


def save_attention(record: Record, run: Run, method: Method, scorer: Scorer) -> None:
    """A figure is no reason to fail a run. The empty file keeps every launch from trying again."""
    path = DiagnosticFiles(record).attention
    if read_arrays(path) is not None:
        return
    try:
        arrays = scorer.attention(run, method)
    except Exception as error:
        if is_out_of_memory(error):
            raise
        log.warning(
            "%s has no attention maps (%s: %s). Delete %s to try again.", run, type(error).__name__, error, path
        )
        arrays = {}
    save_arrays(path, arrays)
