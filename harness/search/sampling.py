"""Asking Optuna for points, and for how much each setting mattered."""

import itertools
import math
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.importance import FanovaImportanceEvaluator, get_param_importances
from optuna.samplers import RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState, create_trial
from scipy.stats import rankdata

from harness.recipe.search_settings import Dimension
from harness.runtime.randomness import derived_seed
from harness.search.ledger import Trial
from harness.search.study import Study

# With fewer outcomes than this, points are drawn at random and no importances are given.
LEAST_TO_LEARN_FROM = 6
_GUIDED_DRAWS, _RANDOM_DRAWS, _MOST_TO_LIST = 3, 100, 100_000
_ENDED = ("finished", "pruned", "diverged")

optuna.logging.set_verbosity(optuna.logging.WARNING)


class Sampler:
    """A study's next points. They depend only on the search's seed and on the trials so far."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._distributions = {one.key: _distribution(study, one) for one in study.dimensions}
        self._history = optuna.create_study(direction="maximize")
        self._is_guided = sum(trial.status in _ENDED for trial in study.trials) >= LEAST_TO_LEARN_FROM
        for trial in study.trials:
            self.tell(trial)

    def tell(self, trial: Trial) -> None:
        """A diverged trial goes in as one that was pruned before any score, so that its region is avoided."""
        states = {"pending": TrialState.RUNNING, "finished": TrialState.COMPLETE, "failed": TrialState.FAIL}
        has_left = trial.status == "pruned" and trial.score is not None
        self._history.add_trial(
            create_trial(
                state=states.get(trial.status, TrialState.PRUNED),
                value=trial.score if trial.status == "finished" else None,
                params=trial.point,
                distributions=self._distributions,
                intermediate_values=dict([trial.standing]) if has_left else {},
            )
        )

    def candidates(self, number: int) -> Iterator[dict[str, float]]:
        """For the trial of this number, best first. They end with the whole space, where that can be listed."""
        for attempt in range(_GUIDED_DRAWS * self._is_guided):
            # Optuna keeps no sampler's state, so one seed for the study would repeat its points after a restart.
            self._history.sampler = TPESampler(seed=self._seed(number, attempt), n_startup_trials=1)
            asked = self._history.ask(self._distributions)
            self._history.tell(asked, state=TrialState.FAIL)  # the caller tells of the point that it takes
            yield self._tidy(asked.params)
        for attempt in range(_RANDOM_DRAWS):
            yield self._tidy({key: self._draw(key, number, attempt) for key in self._distributions})
        space, dimensions = self._study.space, self._study.dimensions
        if math.prod(map(space.size_of, dimensions)) <= _MOST_TO_LIST:
            ticks = [
                [_tick(space.ends(one)[0], one, at) for at in range(int(space.size_of(one)))] for one in dimensions
            ]
            for values in itertools.product(*ticks):
                yield self._tidy(dict(zip(self._distributions, values, strict=True)))

    def _seed(self, *purpose: str | int) -> int:
        return derived_seed(self._study.search.settings.seed, "search", *purpose)

    def _draw(self, key: str, number: int, attempt: int) -> Any:
        """Each setting has its own seed, so that every cell tries the same values of it."""
        alone = optuna.create_study(sampler=RandomSampler(self._seed(number, attempt, key)))
        return alone.ask({key: self._distributions[key]}).params[key]

    def _tidy(self, params: dict[str, Any]) -> dict[str, float]:
        """Rounded to about a thousandth of the range or finer, so that a paper can print the values in full."""
        point: dict[str, float] = {}
        for one in self._study.dimensions:
            value, (low, high) = params[one.key], self._study.space.ends(one)
            if not isinstance(self._distributions[one.key], FloatDistribution):
                point[one.key] = int(value)
            elif one.step:
                point[one.key] = _tick(low, one, round((value - low) / one.step))
            else:
                digits = 3 + max(0, math.ceil(math.log10(max(abs(low), abs(high)) / (high - low))))
                point[one.key] = min(max(float(f"{value:.{digits}g}"), low), high)
        return point


def _tick(low: float, dimension: Dimension, steps: int) -> Any:
    """In decimal, since three binary steps of 0.1 are not 0.3."""
    return float(Decimal(str(low)) + steps * Decimal(str(dimension.step or 1)))


def _distribution(study: Study, dimension: Dimension) -> BaseDistribution:
    low, high = study.space.ends(dimension)
    if not dimension.is_range:
        return CategoricalDistribution(range(len(dimension.values)))
    if study.space.is_whole(dimension):
        return IntDistribution(int(low), int(high), dimension.log, int(dimension.step or 1))
    return FloatDistribution(low, high, dimension.log, dimension.step)


def importances(study: Study) -> dict[str, float]:
    """Each setting's share, by fANOVA on the trials' ranks; nothing where there is too little to go on.

    Ranks let the pruned and the diverged trials count, which are those that show what goes wrong.
    """
    trials = [trial for trial in study.trials if trial.status in _ENDED]
    standings = sorted({trial.standing for trial in trials})
    if len(trials) < LEAST_TO_LEARN_FROM or len(standings) < 2 or len(study.dimensions) < 2:
        return {}
    ranks = rankdata([standings.index(trial.standing) for trial in trials])
    ranked = optuna.create_study()
    ranked.add_trials([_straightened(study, trial, float(rank)) for trial, rank in zip(trials, ranks, strict=True)])
    return get_param_importances(ranked, evaluator=FanovaImportanceEvaluator(n_trees=32, seed=0))


def _straightened(study: Study, trial: Trial, value: float) -> FrozenTrial:
    """Optuna's fANOVA takes every range for linear, and would give the top decade of a logarithmic one most say."""
    distributions, params = {}, dict(trial.point)
    for one in study.dimensions:
        distributions[one.key] = _distribution(study, one)
        if one.log:
            low, high = map(math.log, study.space.ends(one))
            distributions[one.key], params[one.key] = FloatDistribution(low, high), math.log(params[one.key])
    return create_trial(value=value, params=params, distributions=distributions)
