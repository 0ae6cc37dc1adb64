"""What the runs of one split and one trunk share outside their steps: how they begin, and how they are scored."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from harness.backbones.inputs import Inputs
from harness.clustering.estimate_k import estimate_k_by_kmeans
from harness.clustering.neighbours import Whitening, neighbour_graph
from harness.clustering.spectral import EstimatedK, Spectrum
from harness.data.split import UNLABELLED, TrainingSet, with_label_noise
from harness.methods import Task
from harness.recipe import Run
from harness.recipe.schema import EvaluateSettings
from harness.scoring.protocols import Features
from harness.scoring.scorer import Scorer
from harness.scoring.selection import RULES
from harness.store.history import History
from harness.store.journal import event
from harness.training import checkpoints
from harness.training.building import build_method, continue_from, task_of
from harness.training.cohort_member import Member, sharing_time
from harness.training.k_trials import estimate_k_by_trials
from harness.training.passes import features_of, shared_pass
from harness.training.trainer import Trainer
from harness.training.view_bank_notes import note_bank, note_evaluation_cache
from harness.training.view_feed import Feed

# Where nobody knows K, GCD's search for it leaves each new class this many unlabelled images on average.
_LEAST_MEAN_SIZE = 10


@dataclass(eq=False)
class Source:
    """A cohort has several only if its runs share their views."""

    data: TrainingSet
    feed: Feed
    scorer: Scorer
    test_feed: Feed | None
    _estimates: dict[tuple[object, ...], int | EstimatedK] = field(default_factory=dict)
    _trial_scores: dict[str, dict[int, float]] = field(default_factory=dict)
    _noted: set[Member] = field(default_factory=set)

    @property
    def depth(self) -> int:
        """How many blocks its trunk has."""
        return self.feed.trunk.depth or 0

    def join(self, member: Member, cohort_size: int) -> None:
        run, start, machine = member.run, member.record.start, self.feed.machine
        state = checkpoints.restore(member.record)
        member.record.append(event("started", environment=machine.environment(), cohort=cohort_size))
        self._give_scorer_the_neighbours(run)
        first_stage = None
        if start and not state:
            if not start.weights.exists():
                raise RuntimeError(
                    f"the run that it starts from has no weights: {run.start} is {History.of(start).status()}"
                )
            first_stage = checkpoints.read(start.weights)
        noisy = with_label_noise(self.data.labels, self.data.known_classes, run.dataset.label_noise, run.seed)
        labels = torch.from_numpy(noisy).to(machine.device)
        # Stages that choose K in one way have one K.
        shares_k = run.start and run.start.settings.get("method.k", "known") == run.settings.get("method.k", "known")
        saved = state or (first_stage if shares_k else None)
        file_order = self.scorer.file_order().to(machine.device, copy=True)
        task = replace(task_of(run, labels, self.data.known_classes, 0, file_order), _views=self.feed.chosen_views)
        classes = saved["classes"] if saved else self._classes(member, task)
        budget = run.label_budget
        task = replace(task, _classes=classes, _oracle=self.scorer.oracle(budget) if budget else None)
        method = build_method(run, task, self.feed.trunk)
        if run.start and first_stage:
            continue_from(method, run.start, first_stage, self.feed)
        member.trainer = Trainer(run, method, classes)
        if not machine.exact:
            member.trainer.regularization.avoid_decompositions()
        if state:
            member.resume(state)

    def _classes(self, member: Member, task: Task) -> int:
        """The K to train with: the true one, a given one, or an estimate from short trainings or frozen features."""
        run, known, labels = member.run, task.known_classes, task.labels
        if run.tries_k:
            feed = replace(self.feed, run=run) if run.shares_views else self.feed
            feed.fill_bank()
            scores = self._trial_scores.setdefault(replace(run, terms=()).key, {})
            return estimate_k_by_trials(run, task, feed, member.record, scores)
        k, k_max = run.settings.get("method.k", "known"), run.settings.get("method.k_max", EvaluateSettings.k_max)
        if isinstance(k, int) or (k == "known" and self.data.classes):
            return self.data.classes if k == "known" else k
        noise, is_spectral = run.dataset.label_noise, run.settings.get("method.k_estimator") == "spectral"
        is_spectral |= not self.data.classes and run.settings.get("dataset.k_estimator") == "spectral"
        if k == "known" and not is_spectral:
            k_max = max(min(k_max, known + int((labels == UNLABELLED).sum()) // _LEAST_MEAN_SIZE), known)
        question = (noise, run.seed if noise else None, run.backbone.features, k_max, is_spectral)
        if question not in self._estimates:
            features = self._frozen_features(run)
            self._estimates[question] = (
                Spectrum(features, labels).estimate_k(known, k_max)
                if is_spectral
                else estimate_k_by_kmeans(features, labels, known, k_max=k_max)
            )
        if isinstance(estimate := self._estimates[question], int):
            return estimate
        member.record.append(event("noted", notes={"plausible_k": vars(estimate)}))
        return estimate.best

    def _frozen_features(self, run: Run) -> Tensor:
        trunk = self.feed.trunk
        tail = trunk.tail(replace(run.backbone, feature_dim=None)).eval()
        encode = (lambda inputs: tail(Inputs(trunk(inputs.values)))) if self.feed.run.reads_pixels else tail
        return normalize(features_of(encode, self.feed.centre_views(), len(self.data.labels)), dim=1)

    def _give_scorer_the_neighbours(self, run: Run) -> None:
        """Of the class token, whatever the run reads, so that a search's trials have one graph."""
        if run.hold_out and run.hold_out.is_empty and self.scorer.neighbours is None:
            plain = replace(run, settings=run.settings | {"backbone.features": "cls"})
            features, labels = self._frozen_features(plain), torch.from_numpy(self.data.labels)
            self.scorer.neighbours = neighbour_graph(Whitening.of(features, labels)(features), labels)

    def open_bank(self, members: list[Member]) -> None:
        if not members or not self.feed.bank:
            return
        with sharing_time(members):
            self.feed.fill_bank()
        bank = self.feed.bank.description()
        for member in members:
            note_bank(member.record, bank, bool(member.epoch or member.step), self.feed.crops_by_position)

    def evaluate(self, group: list[Member], done: int) -> None:
        """Add to the curves, and apply the authors' selection rule for the runs that opted in."""

        def is_due(member: Member) -> bool:
            every = member.run.evaluate.every
            return (done == member.job.pause_at or (every > 0 and done % every == 0)) and done < member.run.epochs

        def selects_on(member: Member, test_split: bool) -> bool:
            rule = member.run.selection_rule
            if rule is None or RULES[rule].reads_test_split != test_split:
                return False
            return done % RULES[rule].every == 0 or done == member.run.epochs

        def select(member: Member, features: Tensor) -> None:
            member.consider(self.scorer.merit(member.run.selection_rule or "", member.trainer.method, features[0]))

        def on_scored_images(member: Member, features: Features) -> None:
            if is_due(member):
                member.metrics |= self.scorer.of(method := member.trainer.method).during_training(
                    member.run, method, features
                )
            if selects_on(member, test_split=False):
                select(member, features.training[None])

        self._scoring_pass(
            [member for member in active(group) if is_due(member) or selects_on(member, test_split=False)],
            on_scored_images,
        )
        if self.test_feed and (due := [member for member in active(group) if selects_on(member, test_split=True)]):
            shared_pass(due, self.test_feed.centre_views(), len(self.test_feed.images), select)

    def finish(self, members: list[Member]) -> None:
        ready = [member for member in active(members) if member.epoch == member.run.epochs]
        for member in ready:
            with member.guarded():
                member.save_weights()
        self._scoring_pass(active(ready), lambda member, features: member.score(self.scorer, features))

    def _scoring_pass(self, members: list[Member], use: Callable[[Member, Features], None]) -> None:
        """Over the training images, and first the test split if that is scored."""
        on_test: dict[Member, Tensor] = {}

        def keep(member: Member, features: Tensor) -> None:
            on_test[member] = features[0].cpu()

        def use_both(member: Member, features: Tensor) -> None:
            use(member, Features(features[0], on_test.pop(member).to(features.device) if on_test else None))

        self._note_evaluation_cache([member for member in members if member not in self._noted])
        if members and self.test_feed and self.scorer.scores_test_split:
            shared_pass(members, self.test_feed.centre_views(), len(self.test_feed.images), keep)
        if members := active(members):
            shared_pass(members, self.feed.centre_views(), len(self.feed.images), use_both)

    def _note_evaluation_cache(self, members: list[Member]) -> None:
        if not members:
            return
        with sharing_time(members):
            makers = {one for feed in (self.test_feed, self.feed) if feed for one in feed.evaluation_cache_makers()}
        for member in members:
            note_evaluation_cache(member.record, makers)
        self._noted.update(members)


Group = dict[Source, list[Member]]


def active(members: list[Member]) -> list[Member]:
    return [member for member in members if member.active]
