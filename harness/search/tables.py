"""The tables of a search: its winners, and how much each setting mattered."""

from typing import Any

from harness.reporting.settings import hashable
from harness.reporting.tables.captions import of_view_bank
from harness.reporting.tables.model import Entry, Group, Row, Table
from harness.reporting.wording import MISSING, READ_HIDDEN_LABELS, setting_name, setting_value
from harness.search.sampling import LEAST_TO_LEARN_FROM, importances
from harness.search.study import Study
from harness.utils.text import tally

ORACLE_NOTE = f"{READ_HIDDEN_LABELS} An oracle search: its trials were scored, pruned and chosen on the hidden labels."


def shown(value: Any) -> str:
    return setting_value(hashable(value))


def _headings(keys: list[str]) -> list[str]:
    """Short, to fit a terminal, unless two would then read the same."""
    names = [setting_name(key) for key in keys]
    return names if len(set(names)) == len(keys) else keys


def winners_table(studies: list[Study]) -> Table:
    search = studies[0].search
    columns = ["Trials", "Winner", search.measure.capitalize().replace("accuracy", "All"), *_headings(search.keys)]
    caption = (
        "Each cell's best trial. Its score is the highest of many, from one seed, so it is not a result to report."
    )
    if any(study.is_exhausted for study in studies):
        caption += " A cell with “all” its trials has tried its whole space within the budget."
    return _table(studies, "search-winners", "Winners", caption, columns, [_winner_row(study) for study in studies])


def _winner_row(study: Study) -> Row:
    trials, winner = study.trials, study.winner
    unfinished = tally(trial.status for trial in trials if trial.status != "finished")
    entries = [Entry(f"{'all ' * study.is_exhausted}{len(trials):,}", detail=unfinished)]
    if winner:
        values, mark = study.values(winner), READ_HIDDEN_LABELS * study.search.is_oracle
        entries += [Entry(str(winner.number)), Entry(f"{winner.score:.1f}", marks=mark)]
        entries += [Entry(shown(values[key]) if key in values else MISSING) for key in study.search.keys]
    else:
        entries += [Entry(MISSING)] * (2 + len(study.search.keys))
    return Row(study.title, entries)


def importances_table(studies: list[Study]) -> Table | None:
    search, found = studies[0].search, {study: shares for study in studies if (shares := importances(study))}
    if not found:
        return None
    mark = READ_HIDDEN_LABELS * search.is_oracle
    rows = [
        Row(
            study.title,
            [Entry(f"{shares[key]:.0%}", marks=mark) if key in shares else Entry(MISSING) for key in search.keys],
        )
        for study, shares in found.items()
    ]
    caption = (
        "Each setting's share of what the settings explain one at a time, by fANOVA on the ranks of all the trials. "
        f"It needs two settings and {LEAST_TO_LEARN_FROM} trials, and is rough with few."
    )
    return _table(studies, "search-importances", "Importances", caption, _headings(search.keys), rows)


def _table(studies: list[Study], name: str, title: str, caption: str, columns: list[str], rows: list[Row]) -> Table:
    is_oracle = studies[0].search.is_oracle
    title += " of the oracle search" if is_oracle else " of the search"
    caption += f" {of_view_bank([study.cell for study in studies])}"
    return Table(name, title, caption, "Cell", [Group("", columns)], [rows], [ORACLE_NOTE] * is_oracle)
