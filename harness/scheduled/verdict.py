"""A comparison in words and as a table, for a terminal and for the report."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from harness.recipe import Recipe, Run
from harness.reporting.analysis import ESTIMATED_K
from harness.reporting.cells import make_cells
from harness.reporting.grouping import grouped
from harness.reporting.paths import without_folders
from harness.reporting.section import Section
from harness.reporting.statistics import WORSE
from harness.reporting.tables.model import Entry, Group, Row, Table
from harness.reporting.tags import ENDED, UNTAGGED, Edition
from harness.reporting.trend import SECONDS
from harness.reporting.wording import MISSING, listed, p_value, printable, signed
from harness.scheduled.comparison import INCOMPLETE, PASSED, REGRESSED, Change, Comparison
from harness.store.results import Result
from harness.utils.text import count, tally

# With more cells than this, only those that are beyond a tolerance get a row.
_MOST_CELLS = 24
_TOGETHER = "All cells"


@dataclass(frozen=True)
class Verdict:
    """`status` is the command's exit status."""

    status: int
    sentence: str
    remarks: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)

    @property
    def section(self) -> Section:
        body = self.remarks, self.tables
        return Section("comparison", "Comparison", *body, verdict=self.sentence, is_alarming=self.status != PASSED)


def without_reference(new: Edition, has_untagged: bool) -> Verdict:
    statuses = [outcome.status for outcome in new.outcomes.values()]
    if left := [status for status in statuses if status not in ENDED]:
        return Verdict(INCOMPLETE, f"Incomplete: {new.name} has runs that have not ended ({tally(left)}).")
    if "finished" not in statuses:
        return Verdict(INCOMPLETE, f"Incomplete: no run of {new.name} finished ({tally(statuses)}).")
    sentence = f"Nothing to compare with: no complete tag of these runs is older than {new.name}."
    return Verdict(
        PASSED, sentence, [f"To compare with the runs that have no tag, give --against {UNTAGGED}."] * has_untagged
    )


def judge(recipe: Recipe, comparison: Comparison, passed_over: list[str]) -> Verdict:
    cells = make_cells([Result(run) for run in recipe.runs], recipe.axes)
    titles: dict[str | None, str] = {cell.run.cell: cell.title() for cell in cells}
    titles[None] = _TOGETHER
    remarks = [*_of_runs(comparison, titles), *_of_noise(comparison, titles), *_of_conditions(comparison)]
    if passed_over:
        remarks.append(
            f"Later tags had regressed, and so are not compared with: {listed(reversed(passed_over))}. "
            "To make one the new normal, give it to bia compare with --accept."
        )
    sentence = printable(_sentence(comparison, titles))
    return Verdict(comparison.status, sentence, list(map(printable, remarks)), _tables(comparison, titles))


def _sentence(comparison: Comparison, titles: dict[str | None, str]) -> str:
    which = f"{comparison.new.name} against {comparison.old.name}"
    if comparison.status == REGRESSED:
        regressed = grouped((one for one in comparison.changes if one.has_regressed), lambda one: one.metric == SECONDS)
        found = [f"{count(len(comparison.broken), 'run')} no longer finished"] * bool(comparison.broken)
        for is_time, changes in regressed.items():
            where = listed((f"{titles[change.cell]} ({_amount(change)})" for change in changes), most=3)
            found.append(f"{'it is slower' if is_time else 'accuracy fell'} in {where}")
        return f"Regression in {which}: {'; '.join(found)}."
    if comparison.unfinished:
        statuses = tally(comparison.new.outcomes[run].status for run in comparison.unfinished)
        return f"Incomplete: {which} shows no regression so far, but some runs have not ended ({statuses})."
    if comparison.status == INCOMPLETE:
        return f"Incomplete: {which} has no run that finished under both."
    clauses = [f"No regression in {which}, over {count(len(comparison.both_finished), 'run')}"]
    if any(change.beyond_tolerance for change in comparison.changes):
        clauses.append("some falls are beyond the tolerance, but may be noise")
    if comparison.untimed:
        clauses.append(f"speed was not compared for {count(len(comparison.untimed), 'run')}")
    return f"{'; '.join(clauses)}."


def _amount(change: Change) -> str:
    if change.metric != SECONDS:
        return signed(change.new - change.old)
    return f"{change.new / change.old - 1:+.0%}".replace("-", "−") if change.old else MISSING


def _of_runs(comparison: Comparison, titles: dict[str | None, str]) -> Iterator[str]:
    new, old = comparison.new, comparison.old

    def named(runs: list[Run]) -> str:
        return listed((f"{titles[run.cell]}, seed {run.seed}" for run in runs), most=3)

    for status, runs in grouped(comparison.broken, lambda run: new.outcomes[run].status).items():
        reasons = listed((without_folders(new.outcomes[run].message)[:200] for run in runs), most=2)
        yield f"{count(len(runs), 'run')} finished under {old.name} and now {status}: {named(runs)} ({reasons})."
    if alone := [run for run in new.runs if old.outcomes[run].status != "finished"]:
        statuses = tally(old.outcomes[run].status for run in alone)
        yield f"{old.name} has no result for {count(len(alone), 'run')} ({statuses}): {named(alone)}."


def _of_noise(comparison: Comparison, titles: dict[str | None, str]) -> Iterator[str]:
    changes = comparison.changes
    if doubtful := [change for change in changes if change.beyond_tolerance and not change.beyond_noise]:
        where = listed((f"{titles[change.cell]} ({_amount(change)})" for change in doubtful), most=3)
        yield f"Beyond the tolerance but within the noise: {where}. More seeds would tell."
    if single := {change.cell for change in changes if change.cell and change.p is None}:
        yield f"With one seed the noise is unknown, so the tolerances alone decide in {count(len(single), 'cell')}."


def _of_conditions(comparison: Comparison) -> Iterator[str]:
    for (now, before), runs in grouped(comparison.untimed, comparison.untimed.__getitem__).items():
        yield f"Speed is not compared for {count(len(runs), 'run')}: now [{now}], before [{before}]."
    pairs = [(comparison.new.outcomes[run], comparison.old.outcomes[run]) for run in comparison.both_finished]
    for name in ("data", "weights"):
        if differing := sum(new.inputs[name] != old.inputs[name] for new, old in pairs):
            yield f"The two tags differ in the {name} of {count(differing, 'run')}."
    versions = [
        f"{package} {before} to {now}"
        for new, old in pairs
        for package, now in new.environment.get("versions", {}).items()
        if (before := old.environment.get("versions", {}).get(package, now)) != now
    ]
    if versions:
        yield f"Versions have changed: {listed(versions, most=8)}."


def _tables(comparison: Comparison, titles: dict[str | None, str]) -> list[Table]:
    few = len(comparison.cells) <= _MOST_CELLS
    shown = [change for change in comparison.changes if few or change.beyond_tolerance or change.cell is None]
    notes = [f"Of {len(comparison.cells):,} cells, only those beyond a tolerance have a row."] * (not few)
    tables = []
    for is_time, changes in grouped(shown, lambda change: change.metric == SECONDS).items():
        rows = [_row(change, titles) for change in changes]
        name, title = ("time", "Seconds, median seed") if is_time else ("accuracy", "All accuracy, mean over seeds")
        group = Group("", ["Before", "Now", "Change", "p", "Seeds", "Verdict"])
        caption = comparison.limits.of_time if is_time else comparison.limits.of_accuracy
        tables.append(Table(f"compared-{name}", title, caption, "Cell", [group], [rows], notes))
    return tables


def _row(change: Change, titles: dict[str | None, str]) -> Row:
    is_time, verdict = change.metric == SECONDS, WORSE * change.has_regressed
    words = ("slower" if is_time else "fell") if verdict else "noise" if change.beyond_tolerance else "ok"
    entries = [Entry(f"{change.old:,.1f}"), Entry(f"{change.new:,.1f}"), Entry(_amount(change), verdict=verdict)]
    entries += [Entry(p_value(change.p)), Entry(str(change.seeds)), Entry(words, verdict=verdict)]
    return Row(titles[change.cell] + ", K estimated" * change.metric.endswith(ESTIMATED_K), entries)
