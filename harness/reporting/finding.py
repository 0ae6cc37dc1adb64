"""What the results say, in a few sentences. The first can stand alone."""

from collections import Counter

from harness.reporting.added_seeds import of_seed_rule
from harness.reporting.analysis import Analysis, Effect, Scoring, are_rivals
from harness.reporting.cells import Cell, Place, unfinished
from harness.reporting.grouping import grouped
from harness.reporting.settings import SCORING_KEYS
from harness.reporting.settling import Settling, settling_effect
from harness.reporting.statistics import BETTER, INCONCLUSIVE, MOST_SEEDS, WORSE, Difference
from harness.reporting.tables.captions import of_budgets
from harness.reporting.wording import capitalised, listed, p_value, rounded, signed
from harness.utils.text import count, duration


def finding(analysis: Analysis) -> list[str]:
    results = analysis.results
    missing = unfinished(result for result in results if not result.counts)
    if not any(result.counts for result in results):
        return [f"No run has finished{f': {missing}' if missing else ''}."]
    if not any(result.run.reader.facts["has_truth"] for result in results):
        return ["These images have no ground truth, so no accuracy can be given."]
    sentences = [text for one in analysis.scorings if one.references for text in _of_scoring(analysis, one)]
    sentences = (sentences or _without_comparison(analysis.scorings[0])) + _of_overhead(analysis)
    sentences.append(of_seed_rule(analysis))
    if any(result.run.is_tuned_by_oracle for result in results):
        sentences.append("An oracle search chose these settings on the hidden labels, so the scores are optimistic.")
    elif any(cell.follows_a_rule for cell in analysis.cells):
        sentences.append("Some of these results were selected on hidden or test labels.")
    sentences += of_budgets(analysis.cells)
    if any(result.is_shown_stale for result in results):
        sentences.append("Some of these results are stale: their code has changed since.")
    if missing:
        sentences.append(f"Some of the {len(results):,} runs have no result: {missing}.")
    return [*filter(None, sentences)]


def _of_scoring(analysis: Analysis, scoring: Scoring) -> list[str]:
    opening = "with K estimated, " if scoring.suffix else ""
    measured = [(effect, effect.on_all) for effect in scoring.effects if effect.on_all]
    if not measured:
        text = f"no seed has finished for both a {scoring.contrast.noun} and {scoring.reference_title}."
        return [capitalised(opening + text)]
    # Effects on different images are no rivals, so the opening is about the images that most cells score.
    alike = grouped(measured, lambda pair: pair[0].planned[0].where(SCORING_KEYS.__contains__)).values()
    candidates = max(alike, key=lambda pairs: sum(len(effect.cells) for effect, _ in pairs))
    effect, difference = max(candidates, key=lambda pair: (pair[0].verdict == BETTER, pair[1].delta))
    reference = listed(scoring.contrast.reference_title(cell, scoring.references[cell]) for cell in effect.cells)
    title, against = effect.title + "," * ("," in effect.title), f"{reference}{_where(effect)}"
    claim = (
        f"against {against}{',' * bool(_of_regularizers(effect))} is {INCONCLUSIVE}"
        if effect.verdict == INCONCLUSIVE
        else f"is {effect.verdict} than {against}"
    )
    choice = f", the best of {len(candidates)} as chosen on hidden labels" * (len(candidates) > 1)
    sentences = [capitalised(f"{opening}{title} {claim}: {_size(effect, difference)}{choice}.")]
    if more := settling_effect(analysis, scoring, effect):
        sentences += _power(difference, more)
    if len(scoring.effects) > 1:
        sentences += [_tally(scoring), f"Only {effect.title} has a result." * (len(measured) == 1)]
    if not are_rivals(effect for effect, _ in measured):
        sentences.append("They are averaged over different cells, so compare them cell by cell.")
    return sentences


def _where(effect: Effect) -> str:
    """The data and the method, unless they are what is compared."""

    def titles(key: str) -> list[str]:
        found = (cell.describe([(key, cell.place[key])]) for cell in effect.cells if key not in dict(effect.subject))
        return list(dict.fromkeys(found))

    datasets, methods = titles("dataset"), titles("method")
    words = [f"on {listed(datasets, most=6)}"] * bool(datasets)
    words += [f"with {listed(methods) if len(methods) < 4 else count(len(methods), 'method')}"] * bool(methods)
    return "".join(f" {word}" for word in words) + _of_regularizers(effect)


def _of_regularizers(effect: Effect) -> str:
    """A method's lead may be owed to a regularizer that harms its rival, so an average that includes any says so."""
    names = list(dict.fromkeys(cell.place["regularizer"] for cell in effect.cells if cell.run.terms))
    if not names or "regularizer" in dict(effect.subject):
        return ""
    how = "with" if all(cell.run.terms for cell in effect.cells) else "with and without"
    return f", {how} {listed(names) if len(names) < 4 else count(len(names), 'regularizer')}"


def _tally(scoring: Scoring) -> str:
    noun = scoring.contrast.noun
    are_plain = all(len(effect.subject) == 1 for effect in scoring.effects) or noun == "setting"
    subjects = count(len(scoring.effects), noun if are_plain else f"{noun} setting")
    verdicts = Counter(effect.verdict for effect in scoring.effects if effect.p_holm is not None)
    if not verdicts:
        return f"None of the {subjects} can be tested against {scoring.reference_title}."
    tally = listed(
        f"{number or 'none'} {'are' if number > 1 else 'is'} {verdict}"
        for verdict in (BETTER, WORSE, INCONCLUSIVE)
        if (number := verdicts[verdict]) or verdict == BETTER
    )
    untested = len(scoring.effects) - verdicts.total()
    rest = f", and {untested} could not be tested" if untested else ""
    return f"Of {subjects} compared with {scoring.reference_title}, {tally} after Holm's correction{rest}."


def _of_overhead(analysis: Analysis) -> list[str]:
    """For the runs that were profiled, each regularizer's share of a step."""
    cells = [cell for cell in analysis.cells if cell.run.terms]
    shares = {cell: found.mean for cell in cells if (found := cell.summary("regularizer_share"))}
    parts = []
    for title, members in grouped(shares, lambda cell: cell.place["regularizer"]).items():
        ends = dict.fromkeys(f"{pick(shares[cell] for cell in members):.2f}%" for pick in (min, max))
        parts.append(f"{title} takes {' to '.join(ends)}")
    if not parts:
        return []
    datasets, epochs = listed(cell.place["dataset"] for cell in shares), max(cell.run.epochs for cell in shares)
    return [f"On {datasets}, {listed(parts)} of a training step, in runs of {count(epochs, 'epoch')}."]


def _size(effect: Effect, difference: Difference) -> str:
    text = f"{signed(difference.delta)} points of All accuracy"
    if len(effect.planned) > 1:
        some = f"{len(effect.cells)} of " if len(effect.cells) < len(effect.planned) else ""
        text += f", averaged over {some}{len(effect.planned)} cells"
    if difference.low is None or difference.high is None:
        return f"{text} (one seed: no interval, so this may be noise)"
    corrected = "" if effect.p_holm == difference.p else f", Holm p {p_value(effect.p_holm)}"
    interval = f"95% interval {signed(difference.low)} to {signed(difference.high)}"
    return f"{text} ({interval}, {difference.n} paired seeds{corrected})"


def _power(difference: Difference, more: Settling) -> list[str]:
    if not difference.detectable or not (difference.delta or difference.sd):
        return ["Every seed gave the same score with it as without."]
    size = signed(difference.detectable).removeprefix("+")
    settling = f"A Δ as small as the one seen would take over {MOST_SEEDS:,} seeds to settle."
    if more.seeds:
        cost = "" if more.seconds is None else f", in about {duration(more.seconds)} of run time"
        settling = f"If Δ and its spread are as seen, {count(more.seeds, 'more seed')} would probably settle it{cost}."
    return [f"These seeds could have detected a difference of about {size} points.", settling]


def _without_comparison(scoring: Scoring) -> list[str]:
    text = f"This recipe has no pair of {scoring.contrast.noun}s to compare."
    if len({cell.place["method"] for cell in scoring.cells}) > 1 and not scoring.contrast.axes:
        text += f" To test the methods, set report.against to {{method: {scoring.cells[0].run.method.portable_name}}}."
    scores = {cell: summary for cell in scoring.cells if (summary := cell.summary(scoring.all))}
    if not scores:
        return [text]
    rivals = next(iter(grouped(scores, lambda cell: (_data_of(cell), cell.label_budget)).values()))
    best = max(rivals, key=lambda cell: scores[cell].mean)
    score = scores[best]
    spread = "" if score.sd is None else f" ± {rounded(score.sd)}"
    rank = f", the highest of {len(rivals)} cells, as judged on hidden labels" if len(rivals) > 1 else ""
    accuracy = f"{rounded(score.mean)}{spread}% All accuracy{scoring.qualifier} over {count(score.n, 'seed')}"
    title = best.title(without=dict(_data_of(best)))
    return [f"On {best.describe(_data_of(best))}, {title} reaches {accuracy}{rank}.", text]


def _data_of(cell: Cell) -> Place:
    return cell.where(lambda key: key.partition(".")[0] == "dataset")
