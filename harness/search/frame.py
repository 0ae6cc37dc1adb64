"""trials.csv, as a data frame."""

import pandas as pd

from harness.recipe.search_space import RUNGS
from harness.reporting.paths import without_folders
from harness.reporting.settings import component_names, hashable
from harness.search.study import Study
from harness.store.store import Store

_AT_RUNGS = [f"score_rung_{rung}" for rung in range(1, RUNGS + 1)]


def trials_frame(studies: list[Study], store: Store) -> pd.DataFrame:
    """A row per trial. A setting is blank for the trials that it does not apply to."""
    search, rows = studies[0].search, []
    for study in studies:
        winner = study.winner
        axes = {key: value for key, value in study.cell.place.items() if "." in key}
        for trial in study.trials:
            run = study.run_at(trial.point)
            rows.append(
                {"study": study.title, "trial": trial.number, "round": trial.round, "status": trial.status}
                | {"winner": trial is winner, "score": trial.score, "epochs": trial.epochs}
                | component_names(run)
                | axes
                | {key: hashable(value) for key, value in study.values(trial).items()}
                | dict(zip(_AT_RUNGS, trial.scores, strict=False))
                | trial.metrics
                | {"objective": search.settings.objective, "uses_hidden_labels": search.is_oracle}
                | {"run_id": trial.record and store.record(trial.record).run_id}
                | {"message": without_folders(trial.message)}
            )
    settings = [key for study in studies for key in study.cell.place if "." in key] + search.keys
    metrics = [name for study in studies for trial in study.trials for name in trial.metrics]
    columns = ["study", "trial", "round", "status", "winner", "dataset", "method", "regularizer", *settings]
    columns += ["score", "epochs", *_AT_RUNGS, *metrics, "objective", "uses_hidden_labels", "run_id", "message"]
    # As objects, so that a whole number stays whole beside a blank.
    return pd.DataFrame(rows, columns=list(dict.fromkeys(columns)), dtype=object)
