"""What a reader must know before trusting a search."""

from collections.abc import Iterator

from harness.reporting.paths import without_folders
from harness.reporting.wording import listed
from harness.search.study import Study
from harness.utils.text import count


def of_design(studies: list[Study]) -> Iterator[str]:
    """What can be said before any trial."""
    search = studies[0].search
    if search.is_oracle:
        yield "This is an oracle search: it chooses on the hidden labels, so its results are optimistic."
    if idle := [study.title for study in studies if not study.dimensions]:
        yield f"Nothing in the space applies to {listed(idle)}, so the others are tuned and that is not."
    if of_data := [key for key in search.tuned if key.startswith("dataset.")]:
        yield (
            f"Searching {listed(of_data)} changes the task. The winners may be scored on different images, "
            "and one trial's labels may be another's hidden ones."
        )
    if not search.is_oracle and any("split" in study.cell.run.settings["vary"] for study in studies):
        yield "The trials use one split, so with vary: [split] they have seen labels that the other splits hide."


def of_outcome(studies: list[Study]) -> Iterator[str]:
    if unfinished := [study.title for study in studies if not study.has_ended]:
        yield f"The search has not ended for {listed(unfinished)}, so any winner is provisional."
    if failed := [trial for study in studies for trial in study.trials if trial.status == "failed"]:
        reasons = listed((without_folders(trial.message)[:200] for trial in failed), most=2)
        yield f"{count(len(failed), 'trial')} failed ({reasons}). The same command tries again."
    if empty := [study.title for study in studies if study.has_ended and not study.winner]:
        yield f"No trial of {listed(empty)} has a score, so it has no winner."


def of_winners(studies: list[Study]) -> Iterator[str]:
    """Unlike the outcome's, these call for no other try."""
    if early := [
        study.title for study in studies if study.has_ended and study.winner and study.winner.status == "pruned"
    ]:
        yield f"No trial of {listed(early)} reached its last epoch, so its winner is the best that was pruned."
