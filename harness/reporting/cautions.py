"""What a reader must know before trusting the numbers."""

import math
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path

from harness.data.misread import sampled_misreadings
from harness.metrics.gradient_share import ADVICE, INERT_BELOW, as_percent, imbalance
from harness.reporting.analysis import Analysis
from harness.reporting.contrasts import Contrast
from harness.reporting.diagnosed import confusion_of, files_of
from harness.reporting.grouping import grouped
from harness.reporting.paths import without_folders
from harness.reporting.shares import shares_of
from harness.reporting.wording import listed, printable, setting_name
from harness.store.arrays import read_arrays
from harness.store.history import BY_POSITION
from harness.store.results import Result
from harness.utils.text import count

_CONSEQUENCES = {
    "diverged": "diverged and so cannot count, which flatters the means of the other seeds",
    "failed": "failed and cannot count",
    "stale": "cannot count until trained again, though report.stale=true shows any earlier results",
    "pruned": "stopped early and cannot count",
    "running": "still in training",
    "pending": "still to be trained or scored",
}
_IMBALANCES = {
    "inert": f"under {INERT_BELOW:.1%} of the method's, so it can change little",
    "dominant": "larger than the method's own, so it may override the method",
}
_CLASSES_PER_DIMENSION = 10


def cautions(analysis: Analysis) -> list[str]:
    found = [*_unfinished(analysis), *_unlike(analysis), *_of_records(analysis), *_of_comparisons(analysis)]
    return [printable(text) for text in [*found, *_of_training(analysis), *_of_figures(analysis)]]


def _unfinished(analysis: Analysis) -> Iterator[str]:
    titles = {cell.run.cell: cell.title() for cell in analysis.cells}
    if stale := [result for result in analysis.results if result.is_shown_stale]:
        cells = listed((titles[result.run.cell] for result in stale), most=3)
        yield f"The results of {count(len(stale), 'stale run')} are shown, from code that has since changed: {cells}."
    stopped = (result for result in analysis.results if not result.counts)
    for status, results in grouped(stopped, lambda result: result.status).items():
        text = f"{count(len(results), 'run')} {_CONSEQUENCES.get(status, status)}"
        if reasons := [without_folders(result.message)[:200] for result in results if result.message]:
            runs = listed((f"{titles[result.run.cell]}, seed {result.run.seed}" for result in results), most=3)
            text += f": {runs} ({listed(reasons, most=2)})"
        yield f"{text}."


def _unlike(analysis: Analysis) -> Iterator[str]:
    """Any two runs in a table invite comparison, so these look further than the pairs."""
    finished = [result for result in analysis.results if result.counts]

    def differing(alike: Callable[[Result], Hashable], fact: Callable[[Result], str | None]) -> list[str]:
        groups = ([*filter(None, map(fact, group))] for group in grouped(finished, alike).values())
        return [value for values in groups if len(set(values)) > 1 for value in values]

    versions = grouped((pair for result in finished for pair in _versions(result).items()), lambda pair: pair[0])
    mixed = [f"{name} {listed(found for _, found in pairs)}" for name, pairs in versions.items() if len({*pairs}) > 1]
    if mixed:
        yield f"Compared runs differ in versions: {'; '.join(mixed)}."
    if devices := differing(lambda _: None, lambda result: result.environment.get("device")):
        yield f"Compared runs differ in device: {listed(devices)}."
    if weights := differing(_backbone, lambda result: result.weights[:12]):
        yield f"Compared runs differ in the weights of one backbone: checksums {listed(weights)}."
    if splits := differing(_data, lambda result: result.data.get("split")):
        yield f"Compared runs differ in the split of one data set: fingerprints {listed(splits)}."
    elif images := differing(_data, lambda result: result.data.get("fingerprint")):
        yield f"Compared runs differ in the images of one data set: fingerprints {listed(images)}."
    elif tests := differing(_data, lambda result: result.data.get("test_fingerprint")):
        yield f"Compared runs differ in the test split of one data set: fingerprints {listed(tests)}."
    elif banks := differing(_bank, _bank_checksum) or differing(_bank, _bank_crops):
        yield (
            f"Compared runs read different view banks: checksums {listed(banks)}. A bank that was filled on another "
            "device differs by rounding, and an unrecorded one has other crops. A new --tag trains all on one bank."
        )


def _bank(result: Result) -> Hashable:
    run, train = result.run, result.run.train
    return _data(result), run.backbone, run.banked_views, run.bank_seed, train.flip, frozenset(run.augmentations)


def _bank_checksum(result: Result) -> str | None:
    return result.notes.get("view_bank_checksum")


def _bank_crops(result: Result) -> str | None:
    """The first release recorded no checksum, and later runs that took its crops stand with it."""
    if not result.run.banked_views:
        return None
    return "unrecorded" if BY_POSITION.items() <= result.notes.items() else _bank_checksum(result) or "unrecorded"


def _versions(result: Result) -> dict[str, str]:
    return result.environment.get("versions", {})


def _backbone(result: Result) -> Hashable:
    backbone = result.run.backbone
    drawn = (result.run.seed, backbone.image_size) if backbone.weights == "random" else None
    return backbone.name, backbone.weights, backbone.checkpoint_key, drawn


def _data(result: Result) -> Hashable:
    return repr(result.run.section("dataset")), result.run.split_seed


def _of_records(analysis: Analysis) -> Iterator[str]:
    results = analysis.results
    yield from dict.fromkeys(
        f"{cell.place['dataset']}: {without_folders(caveat)}"
        for cell in analysis.cells
        for result in cell.results
        for caveat in result.data.get("caveats", ())
    )
    if moved := [result.recorded_elsewhere for result in results if result.recorded_elsewhere]:
        yield (
            f"{count(len(moved), 'run')} used data or weights at {listed(map(without_folders, moved))}, which is not "
            "where the recipe points. Run the recipe to check that they are the same."
        )
    unchecked = (result for result in results if result.counts and not result.is_data_checked)
    own = (result for result in unchecked if "dataset" in result.run.plugins or not result.run.reader.facts["images"])
    for root, older in grouped(own, lambda result: result.run.dataset.root).items():
        if root and (kinds := sampled_misreadings(Path(root), older[0].run.reader.facts["has_truth"])):
            yield (
                f"{count(len(older), 'run')} on {without_folders(root)} may be wrong: it has {listed(kinds)} images, "
                "which the version that trained them misread. Run the recipe to train again whatever that touched."
            )
    if imported := listed(result.run.method.title for result in results if result.run.imported_into):
        yield (
            f"The results of {imported} come from other code. They were scored here, but the harness cannot check how "
            "they were trained, on which backbone, or how their epoch was chosen."
        )
    if unscored := sum(result.needs_scoring for result in results):
        yield f"{count(unscored, 'trained run')} must still be scored as the recipe asks. Run the recipe to do so."


def _of_comparisons(analysis: Analysis) -> Iterator[str]:
    if alone := analysis.without_reference:
        yield f"The grid has nothing to compare with {listed((cell.title() for cell in alone), most=3)}."
    contrast = Contrast.of(analysis.recipe.report)
    confounded = {
        cell: keys for cell, other in analysis.references.items() if (keys := contrast.confounds(cell, other))
    }
    if confounded:
        settings = listed(setting_name(key) for keys in confounded.values() for key in keys)
        yield (
            f"Besides the {contrast.noun} that is compared, a pair differs in {settings}, so its Δ measures both: "
            f"{listed((cell.title() for cell in confounded), most=3)}."
        )
    flat = [
        cell.title()
        for scoring in analysis.scorings
        for cell in scoring.references
        if (test := scoring.difference(cell, scoring.all)) and test.sd is not None and test.sd < 1e-9
    ]
    if flat:
        seeds = "The first seeds all" if analysis.recipe.seed_rule else "Every seed"
        yield f"{seeds} gave the same Δ for {listed(flat, most=3)}. The interval allows for a spread of one image."


def _of_training(analysis: Analysis) -> Iterator[str]:
    if collapsed := [cell.title() for cell in analysis.cells if any(map(_has_collapsed, cell.finished))]:
        yield (
            f"The features have collapsed in {listed(collapsed, most=3)}: they span no more than one dimension for "
            f"every {_CLASSES_PER_DIMENSION} classes (rank99). A lower train.lr may prevent it."
        )
    yield from _of_strengths(analysis)


def _has_collapsed(result: Result) -> bool:
    """Random weights give few dimensions before any training."""
    backbone, classes = result.run.backbone, result.data.get("classes") or 0
    if not result.run.epochs or backbone.weights == "random":
        return False
    return result.metrics.get("rank99", math.inf) * _CLASSES_PER_DIMENSION <= min(
        classes, backbone.feature_dim or classes
    )


def _of_strengths(analysis: Analysis) -> Iterator[str]:
    shares = [share for cell in analysis.cells for share in shares_of(cell) if share.term.weight]
    by_kind = grouped(shares, lambda share: imbalance(share.mean))
    sentences = []
    for kind in (kind for kind in _IMBALANCES if kind in by_kind):
        where = listed((f"{share.title} ({as_percent(share.mean)})" for share in by_kind[kind]), most=3)
        sentences.append(f"A regularizer is {kind} in {where}: its gradient is {_IMBALANCES[kind]}.")
    if sentences:
        yield " ".join([*sentences, ADVICE])


def _of_figures(analysis: Analysis) -> Iterator[str]:
    """Of the figures that were asked for, and that need more than a run keeps unasked."""
    asked, first_seed = analysis.recipe.report.figures, analysis.recipe.runs[0].seed
    lacking, impossible = [], []
    for cell in analysis.scorings[0].cells:
        for result in (result for result in cell.finished if "acc_all" in result.metrics):
            if not (files := files_of(result)) or not files.record.weights.exists():
                continue
            if "classes" in asked and not (
                files.class_pictures.exists() and confusion_of(result, analysis.scorings[0])
            ):
                lacking.append("classes")
            for name, path in (("map", files.feature_sample), ("attention", files.attention)):
                if name in asked and result.run.seed == first_seed and not (arrays := read_arrays(path)):
                    lacking += [name] * (arrays is None)
                    impossible += [cell.title()] * (arrays is not None)
    if lacking:
        yield (
            f"The store lacks some of what is needed to draw {listed(lacking)}. Run the recipe with the same "
            "report.figures to add it, which trains nothing again."
        )
    if impossible:
        yield f"There are no attention maps for {listed(impossible, most=3)}. They need a transformer's own last block."
