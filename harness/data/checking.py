"""What `bia data check` says about a copy of a data set."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

from harness.data.opening import open_split, read_pool, read_test_pool
from harness.data.readers.benchmark import Benchmark, Copy
from harness.errors import InputError, Problem
from harness.recipe import Run, load_recipe


def usual_run(name: str, root: Path | None) -> Run:
    """A run with the data set's preset split, and the root that a recipe would use."""
    dataset = {"name": name} | ({"root": str(root)} if root else {})
    try:
        (run,) = load_recipe({"dataset": dataset}).runs
    except InputError as error:
        raise InputError(*(Problem(problem.message, problem.fix) for problem in error.problems)) from None
    return run


def named_root(run: Run) -> Path:
    if run.reader.facts["needs_root"] and run.dataset.root is None:
        fix = f"Give --root, or set BIA_DATA to the folder that holds {run.reader.portable_name}/."
        raise InputError(Problem(f"nothing says where the {run.reader.portable_name} data lies", fix))
    return Path(run.dataset.root or "")


def benchmark_of(run: Run) -> Benchmark | None:
    reader = None if run.plugins else run.reader.load()()
    return reader if isinstance(reader, Benchmark) else None


def check_data(name: str, root: Path | None) -> str:
    """Decodes every image. Raises InputError if the copy cannot be trained on."""
    run = usual_run(name, root)
    facts, benchmark = run.reader.facts, benchmark_of(run)
    with benchmark.saying_where_to_get_it() if benchmark else nullcontext():
        named_root(run)
        pool = read_pool(run)
        try:
            summary = open_split(run, pool).summary()
        except InputError as error:
            raise InputError(*error.problems, *map(Problem, pool.caveats)) from None
    test_images, test_problem = _test_split(run)
    counts: dict[str, tuple[int, Any]] = {
        "Training images": (summary["images"], facts["images"]),
        "Classes": (len(set(pool.labels.tolist())), facts["classes"]),
        "Known classes": (summary["known_classes"], run.dataset.known_classes),
        "Labelled images": (summary["labelled"], benchmark and benchmark.labelled_under(run.dataset.task)),
        "Test images": (test_images, benchmark and benchmark.test_images),
    }
    found = pool.found if isinstance(pool, Copy) else filter(None, [run.dataset.root])
    lines = [run.reader.title, *(f"  {path}" for path in found), "", f"{'':17}{'found':>9}{'expected':>10}"]
    for what, (count, usual) in counts.items():
        lines.append(f"{what:17}{count:9,}" + (f"{usual:10,}{'  differs' * (count != usual)}" if usual else ""))
    lines += ["", f"Split fingerprint  {summary['split']}", f"Data fingerprint   {summary['fingerprint']}", ""]
    if test_problem:
        lines += [
            "The test split cannot be read; only the tasks ncd and supervised, and method.selection: authors, need it.",
            test_problem,
            "",
        ]
    if pool.caveats:
        lines += [*pool.caveats, "It can be used, and reports will say this."]
        lines += [f"The usual copy comes from {benchmark.source}."] if benchmark else []
    else:
        lines.append("This copy passes the checks for the reference split." if benchmark else "Ready to use.")
    return "\n".join(lines)


def _test_split(run: Run) -> tuple[int, str]:
    try:
        pool = read_test_pool(run)
        return len(pool.images.digests()) if pool else 0, ""
    except (InputError, OSError) as error:
        return 0, str(error)
