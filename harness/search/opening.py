"""Finding each study's ledger in the store, to go on with it or only to read it."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from harness.recipe import Recipe, Run
from harness.recipe.schema import OBJECTIVE_HELD_OUT
from harness.reporting.grouping import grouped
from harness.reporting.wording import listed
from harness.search.ledger import Ledger, folder_of, readable_ledgers
from harness.search.study import Study, make_studies
from harness.store.store import Store
from harness.utils.files import digest, remove_partials
from harness.utils.text import count

log = logging.getLogger(__name__)


def studies_in(store: Store, recipe: Recipe) -> list[Study]:
    """With no ledgers yet. A search that began on held-out labels, as all once did, goes on with them."""
    assert recipe.search

    def have_begun(studies: list[Study]) -> bool:
        return any(any(folder_of(store).glob(f"{study.key}-*.json")) for study in studies)

    studies = make_studies(recipe, recipe.search)
    if not recipe.search.is_automatic or have_begun(studies):
        return studies
    holding_out = make_studies(recipe, recipe.search.under(OBJECTIVE_HELD_OUT))
    return holding_out if have_begun(holding_out) else studies


@contextmanager
def owning(studies: list[Study], recipe: str, store: Store, record_name: Callable[[Run], str]) -> Iterator[list[Study]]:
    """Give each study its ledger, which no other process may then change. Yields one study for each ledger."""

    def path_of(study: Study) -> Path:
        return folder_of(store) / f"{study.key}-{digest(sorted(map(record_name, study.probes)))[:12]}.json"

    by_path = grouped(studies, path_of)
    folder_of(store).mkdir(exist_ok=True)
    with ExitStack() as locks:
        # Taken in one order, so that two searches cannot each wait for the other.
        for path in sorted(by_path):
            lock = FileLock(path.with_suffix(".lock"))
            try:
                locks.enter_context(lock.acquire(blocking=False))
            except Timeout:
                log.info("Waiting for another process that is searching %s", by_path[path][0].title)
                locks.enter_context(lock)
        others = [ledger for ledger in readable_ledgers(store) if ledger.path not in by_path]
        for path, sharing in by_path.items():
            remove_partials(path.parent, path.name)
            ledger = Ledger.read(path) if path.exists() else _begin(path, sharing[0], recipe, others)
            ledger.about["used"] |= {study.location: time.time() for study in sharing}
            ledger.save()
            for study in sharing:
                study.ledger = ledger
        yield [sharing[0] for sharing in by_path.values()]


def _begin(path: Path, study: Study, recipe: str, others: list[Ledger]) -> Ledger:
    earlier = [
        one for one in others if one.trials and (one.about["recipe"], one.about["cell"]) == (recipe, study.title)
    ]
    if earlier:
        latest = max(earlier, key=lambda ledger: ledger.last_used)
        then, now = latest.about["definition"], study.definition
        changed = listed(key for key in now | then if now.get(key) != then.get(key))
        log.warning(
            "%s starts a new study, because of a change in %s. Its %s are kept, and count again if that is undone.",
            *(study.title, changed or "the data, weights or code", count(len(latest.trials), "earlier trial")),
        )
    about = {"recipe": recipe, "cell": study.title, "code": study.code, "definition": study.definition, "used": {}}
    return Ledger(path, about, [])


def find_recorded(studies: list[Study], store: Store) -> None:
    """Without the data or weights: the ledger last used with a study's paths, or after a move the latest."""
    places = Counter(key for key, _ in {(study.key, study.location) for study in studies})
    for study in studies:
        found = [Ledger.read(path) for path in sorted(folder_of(store).glob(f"{study.key}-*.json"))]
        codes = study.code, digest(sorted(map(store.key_of, study.probes)))  # an older store may have its own keys
        found = [ledger for ledger in found if ledger.about["code"] in codes]
        here = {ledger: ledger.about["used"].get(study.location, 0) for ledger in found}
        fitting = [ledger for ledger in found if here[ledger] or places[study.key] == 1]
        study.ledger = max(fitting, key=lambda ledger: (here[ledger], ledger.last_used), default=None)
