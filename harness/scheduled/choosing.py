"""Which two tags a command means."""

from pathlib import Path

from harness.errors import InputError, Problem, collecting
from harness.recipe import Recipe
from harness.reporting.tags import UNTAGGED, Edition, editions, require_edition
from harness.scheduled.comparison import REGRESSED, Comparison
from harness.scheduled.limits import PREVIOUS, Limits
from harness.scheduled.verdict import Verdict, judge, without_reference
from harness.store.store import Store
from harness.utils.files import digest, write_json


def compare(recipe: Recipe, store: Store, tag: str | None, against: str, limits: Limits) -> Verdict:
    found = editions(recipe, store, [tag, against])
    problems: list[Problem] = []
    old = None
    with collecting(problems):
        new = _chosen(tag, found)
    if against != PREVIOUS and found:
        with collecting(problems):
            old = _named(against, found, "--against")
    if problems:
        raise InputError(*problems)
    passed_over: list[str] = []
    if against == PREVIOUS:
        old, passed_over = _previous(recipe, store, found[: found.index(new) + 1], limits)
    if new is old:
        raise InputError(Problem(f"both sides of the comparison are {new.name}", "Give --against another tag."))
    if old is None:
        return without_reference(new, has_untagged=any(not edition.tag for edition in found if edition is not new))
    return judge(recipe, Comparison(new, old, limits), passed_over)


def _previous(recipe: Recipe, store: Store, found: list[Edition], limits: Limits) -> tuple[Edition | None, list[str]]:
    """For the last of `found`: the latest tag that passed in its turn, and the names of later ones that did not.

    So a regression never becomes the new normal by itself. Nor does a tag that was cut off or has fewer runs.
    """
    *earlier, new = found
    ended = (edition for edition in reversed(earlier) if edition.tag and _is_usable(edition))
    candidates = []
    for edition in ended:
        candidates.append(edition)
        if _acceptance(recipe, store, edition).exists():
            break
    if not candidates:
        return None, []
    passed: list[Edition] = [candidates.pop()]
    regressed: list[Edition] = []
    for edition in reversed(candidates):
        if passed[-1].records.keys() <= edition.records.keys():
            status = Comparison(edition, _reference(edition, passed, limits), limits).status
            (regressed if status == REGRESSED else passed).append(edition)
    reference = _reference(new, passed, limits)
    return reference, [edition.name for edition in regressed if found.index(edition) > found.index(reference)]


def _reference(new: Edition, passed: list[Edition], limits: Limits) -> Edition:
    """One whose times compare comes first, or two jobs that take turns on unlike devices would never be timed."""
    whole = (old for old in reversed(passed) if passed[-1].records.keys() <= old.records.keys())
    return next((old for old in whole if not Comparison(new, old, limits).untimed), passed[-1])


def _is_usable(edition: Edition) -> bool:
    return edition.has_ended and any(outcome.status == "finished" for outcome in edition.outcomes.values())


def accept(recipe: Recipe, store: Store, tag: str | None) -> Edition:
    """Make `previous` start from this tag, whatever came before it."""
    edition = _chosen(tag, editions(recipe, store, [tag]))
    if not edition.tag or not _is_usable(edition):
        fix = "Name a tag whose runs have all ended, and not all badly."
        raise InputError(Problem(f"{edition.name} cannot be what `previous` means", fix, "--accept"))
    try:
        write_json(_acceptance(recipe, store, edition), {"recipe": recipe.name, "tag": edition.tag})
    except OSError as error:
        raise store.unwritable(error) from None
    return edition


def check_against(recipe: Recipe, store: Store, against: str) -> None:
    """So that a job fails before it trains, and not after."""
    if against != PREVIOUS:
        _named(against, editions(recipe, store, [against]), "--against")


def _named(name: str, found: list[Edition], option: str) -> Edition:
    """A tag that is really called "untagged" comes first; an empty name always means the untagged runs."""
    is_untagged = name == UNTAGGED and all(edition.tag != name for edition in found)
    return require_edition("" if is_untagged else name, found, option)


def _chosen(tag: str | None, found: list[Edition]) -> Edition:
    if not found:
        fix = "Make them with bia run, or give the overrides and --store that they were made with."
        raise InputError(Problem("the store has none of the recipe's runs, under any tag", fix))
    return found[-1] if tag is None else _named(tag, found, "--tag")


def _acceptance(recipe: Recipe, store: Store, edition: Edition) -> Path:
    return store.folder / "accepted" / f"{digest([recipe.name, edition.tag])[:20]}.json"
