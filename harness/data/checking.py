"""What `bia data check` says about a copy of a data set."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from harness.data.checked_files import memo_folder
from harness.data.contact_sheet import MOST_CLASSES, contact_sheet
from harness.data.doubts import doubts
from harness.data.held_out import HeldOut
from harness.data.images import ImageFiles, PackedImages
from harness.data.listing import by_ending, entries, files_under, is_image
from harness.data.opening import is_own_data, read_pool, read_test_pool, split_of
from harness.data.pool import UNLABELLED, Pool
from harness.data.readers.benchmark import Benchmark, Copy
from harness.data.split import Split
from harness.data.warning import collecting_warnings, first_few
from harness.errors import InputError, Problem
from harness.recipe import Run, load_recipe
from harness.utils.files import digest
from harness.utils.text import count

_MOST_CLASSES_NAMED = 12


def usual_run(name: str, root: Path | None, overrides: Sequence[str] = ()) -> Run:
    """A run with the data set's preset split, and the root that a recipe would use."""
    dataset = {"name": name} | ({"root": str(root)} if root else {})
    try:
        run = load_recipe({"dataset": dataset}, overrides).runs[0]
    except InputError as error:
        raise InputError(
            *(problem if overrides else Problem(problem.message, problem.fix) for problem in error.problems)
        ) from None
    return run


def named_root(run: Run) -> Path:
    if run.reader.facts["needs_root"] and run.dataset.root is None:
        fix = f"Give --root, or set BIA_DATA to the folder that holds {run.reader.portable_name}/."
        raise InputError(Problem(f"nothing says where the {run.reader.portable_name} data lies", fix))
    return Path(run.dataset.root or "")


def benchmark_of(run: Run) -> Benchmark | None:
    reader = None if run.plugins else run.reader.load()()
    return reader if isinstance(reader, Benchmark) else None


def check_data(name: str, root: Path | None, overrides: Sequence[str] = (), sheet: Path | None = None) -> str:
    """Decodes every image, and saves a contact sheet. Raises InputError if the copy cannot be trained on."""
    run = usual_run(name, root, overrides)
    benchmark = benchmark_of(run)
    with collecting_warnings() as warnings, benchmark.saying_where_to_get_it() if benchmark else nullcontext():
        named_root(run)
        pool = read_pool(run)
        try:
            split = split_of(run, pool)
        except InputError as error:
            raise InputError(*error.problems, *map(Problem, pool.caveats)) from None
        test, test_problem = _test_split(run, pool, split)
    warnings += doubts(run, split, test.images if test else None)
    summary, classes = split.summary(), _classes(split)
    found = pool.found if isinstance(pool, Copy) else _folders(run, pool, test)
    paragraphs = [
        [run.reader.title, *(f"  {line}" for line in (*found, getattr(pool, "columns", "")) if line)],
        [*_counts(run, benchmark, summary, pool, test)],
        [*_class_lines(split, classes), *_level_lines(summary), *_passed_over(run, pool, test)],
        [f"Split fingerprint  {summary['split']}", f"Data fingerprint   {summary['fingerprint']}"],
        [_saved_sheet(run, split, classes, sheet)],
        [*filter(None, [test_problem]), *warnings],
        [*_verdict(benchmark, pool, bool(warnings) and is_own_data(run))],
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def _test_split(run: Run, training: Pool, split: Split) -> tuple[Pool | None, str]:
    try:
        if pool := read_test_pool(run, training):
            HeldOut.of(pool, split.class_names)
        return pool, ""
    except (InputError, OSError) as error:
        cause = error.problems[0].message if isinstance(error, InputError) else error
        needed_by = "only the tasks ncd and supervised, dataset.scored_on: test and method.selection: authors need one"
        return None, f"This copy has no usable test split ({cause}); {needed_by}."


def _folders(run: Run, *pools: Pool | None) -> list[Any]:
    if run.settings["dataset.name"] != "folder":
        return [run.dataset.root]
    return [pool.images.root for pool in pools if pool and isinstance(pool.images, ImageFiles)]


def _counts(
    run: Run, benchmark: Benchmark | None, summary: dict[str, Any], pool: Pool, test: Pool | None
) -> Iterator[str]:
    facts = run.reader.facts
    known = run.dataset.known_classes
    counts: dict[str, tuple[int, Any]] = {
        "Training images": (summary["images"], facts["images"]),
        "Classes": (len(set(pool.labels.tolist()) - {UNLABELLED}), facts["classes"]),
        "Known classes": (summary["known_classes"], len(known) if isinstance(known, list) else known),
        "Labelled images": (summary["labelled"], benchmark and benchmark.labelled_under(run.dataset.task)),
        "Test images": (len(test.labels) if test else 0, benchmark and benchmark.test_images),
    }
    yield f"{'':17}{'found':>9}" + f"{'expected':>10}" * any(usual for _, usual in counts.values())
    for what, (found, usual) in counts.items():
        yield f"{what:17}{found:9,}" + (f"{usual:10,}{'  differs' * (found != usual)}" if usual else "")


def _classes(split: Split) -> dict[int, np.ndarray]:
    """Returns each label's images, in the pool's order. Those with no ground truth come last."""
    order = split.file_order.argsort()
    members = {label: order[split.truth[order] == label] for label in (*range(len(split.class_names)), UNLABELLED)}
    return {label: indices for label, indices in members.items() if len(indices)}


def _class_lines(split: Split, classes: dict[int, np.ndarray]) -> Iterator[str]:
    known = split.training.known_classes
    for kind, labels in {"Known": range(known), "Novel": range(known, len(split.class_names))}.items():
        if named := [f"{split.class_names[label]} ({len(classes.get(label, ())):,})" for label in labels]:
            yield f"{kind}: {first_few(named, _MOST_CLASSES_NAMED)}"


def _level_lines(summary: dict[str, Any]) -> Iterator[str]:
    for kind, (black, white) in summary["levels"].items():
        yield f"Images of {kind} are shown with {black:g} as black and {white:g} as white."


def _passed_over(run: Run, *pools: Pool | None) -> Iterator[str]:
    """A table may lie anywhere, so only the folders that hold its images are looked into."""
    on_disk = [pool.images for pool in pools if pool and not isinstance(pool.images, PackedImages)]
    used = {images.root / path for images in on_disk if isinstance(images, ImageFiles) for path in images.paths}
    if not (used and is_own_data(run)):
        return
    if run.settings["dataset.name"] == "folder":
        present = files_under(named_root(run))
    else:
        present = [path for folder in sorted({path.parent for path in used}) for path in entries(folder)]
    used |= {path for pool in pools if isinstance(pool, Copy) for path in pool.found}
    left = {path: is_image(path) for path in present if path not in used and not path.is_dir()}
    if images := [path for path, found in left.items() if found]:
        yield f"Passed over: {count(len(images), 'image')}, such as {images[0]}"
    if others := [path for path, found in left.items() if not found]:
        yield f"Passed over: {count(len(others), 'other file')} ({by_ending(others)})"


def _saved_sheet(run: Run, split: Split, classes: dict[int, np.ndarray], path: Path | None) -> str:
    names = [*split.class_names, "no label"]
    picture = contact_sheet(
        split.training.images, {names[label]: indices for label, indices in classes.items()}, run.backbone.image_size
    )
    target = path or memo_folder() / f"sheet-{digest([run.reader.portable_name, run.dataset.root])[:12]}.jpg"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        picture.save(target, quality=90)
    except (OSError, ValueError) as error:
        return f"The contact sheet cannot be saved as {target}: {error}. Name another file with --sheet."
    return f"What the model will see{f' of the first {MOST_CLASSES} classes' * (len(classes) > MOST_CLASSES)}: {target}"


def _verdict(benchmark: Benchmark | None, pool: Pool, has_warnings: bool) -> Iterator[str]:
    if pool.caveats:
        yield from (*pool.caveats, "It can be used, and reports will say this.")
        yield from [f"The usual copy comes from {benchmark.source}."] if benchmark else []
    elif benchmark:
        yield "This copy passes the checks for the reference split."
    else:
        yield "It can be used, if all of that is as you mean it." if has_warnings else "Ready to use."
