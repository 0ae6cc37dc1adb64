"""What the results say, in a sentence or two."""

from collections import Counter

from harness.reporting.analysis import Analysis, Effect, Scoring, are_rivals
from harness.reporting.cells import unfinished
from harness.reporting.grouping import grouped
from harness.reporting.statistics import BETTER, INCONCLUSIVE, WORSE, Difference
from harness.reporting.wording import capitalised, listed, p_value, rounded, signed
from harness.utils.text import count


def finding(analysis: Analysis) -> str:
    results = analysis.results
    missing = unfinished(result for result in results if not result.counts)
    if not any(result.counts for result in results):
        return f"No run has finished{f': {missing}' if missing else ''}."
    if not any(result.run.reader.facts["has_truth"] for result in results):
        return "These images have no ground truth, so no accuracy can be given."
    sentences = [_of_scoring(scoring) for scoring in analysis.scorings if scoring.references]
    sentences = _of_overhead(analysis) + (sentences or [_without_comparison(analysis.scorings[0])])
    if any(result.run.is_tuned_by_oracle for result in results):
        sentences.append("An oracle search chose these settings on the hidden labels, so the scores are optimistic.")
    elif any(result.uses_hidden_labels for result in results):
        sentences.append("Some of these results were selected on hidden or test labels.")
    if any(result.is_shown_stale for result in results):
        sentences.append("Some of these results are stale: their code has changed since.")
    if missing:
        sentences.append(f"Some of the {len(results):,} runs have no result: {missing}.")
    return " ".join(sentences)


def _of_scoring(scoring: Scoring) -> str:
    reference = scoring.reference_title
    opening = "With K estimated, " if scoring.suffix else ""
    measured = [(effect, effect.on_all) for effect in scoring.effects if effect.on_all]
    if not measured:
        return capitalised(f"{opening}no seed has finished for both a regularizer and {reference}.")
    effect, difference = max(measured, key=lambda pair: pair[1].delta)
    size = _size(effect, difference)
    if len(scoring.effects) == 1:
        if difference.p is None:
            return f"{opening}{effect.title} differs from {reference} by {size}."
        if effect.verdict == INCONCLUSIVE:
            return f"{opening}{effect.title} against {reference} is inconclusive: {size}.{_power(difference)}"
        return f"{opening}{effect.title} is {effect.verdict} than {reference}: {size}."
    settings = f"{len(scoring.effects)} regularizer settings"
    verdicts = Counter(effect.verdict for effect in scoring.effects if effect.p_holm is not None)
    tally = listed(
        f"{number or 'none'} {'are' if number > 1 else 'is'} {verdict}"
        for verdict in (BETTER, WORSE, INCONCLUSIVE)
        if (number := verdicts[verdict]) or verdict == BETTER
    )
    if not verdicts:
        overall = f"none of the {settings} can be tested against {reference}"
    else:
        overall = f"of {settings} compared with {reference}, {tally} after Holm's correction"
        if untested := len(scoring.effects) - verdicts.total():
            overall += f", and {untested} could not be tested"
    if len(measured) == 1:
        highest = f"Only {effect.title} has a result: {size}."
    elif are_rivals(effect for effect, _ in measured):
        highest = f"The highest, chosen on hidden labels, is {effect.title}: {size}."
    else:
        highest = "They are averaged over different cells, so compare them cell by cell."
    return f"{capitalised(opening + overall)}. {highest}"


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
    return [
        f"{listed(parts)} of a training step, in runs of {count(max(cell.run.epochs for cell in shares), 'epoch')}."
    ]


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


def _power(difference: Difference) -> str:
    if not difference.detectable or not (difference.delta or difference.sd):
        return " Every seed gave the same score with it as without."
    size = signed(difference.detectable).removeprefix("+")
    return f" These seeds could have detected a difference of about {size} points."


def _without_comparison(scoring: Scoring) -> str:
    text = "This recipe has no pair of regularizers to compare."
    scores = {cell: summary for cell in scoring.cells if (summary := cell.summary(scoring.all))}
    if len({cell.where(lambda key: key.partition(".")[0] == "dataset") for cell in scores}) != 1:
        return text
    best = max(scores, key=lambda cell: scores[cell].mean)
    score = scores[best]
    spread = "" if score.sd is None else f" ± {rounded(score.sd)}"
    rank = f", the highest of {len(scores)} cells, as judged on hidden labels" if len(scores) > 1 else ""
    accuracy = f"{rounded(score.mean)}{spread}% All accuracy{scoring.qualifier}"
    return f"{best.title(without=['dataset'])} reaches {accuracy} over {count(score.n, 'seed')}{rank}. {text}"
