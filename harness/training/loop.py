"""Training runs side by side on one pass through the trunk. The loop knows no method by name."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from harness.clustering.estimate_k import estimate_k_by_kmeans
from harness.data.sampling import epoch_draws
from harness.data.split import UNLABELLED, TrainingSet, with_label_noise
from harness.recipe import Run
from harness.recipe.schema import EvaluateSettings
from harness.runtime import stopping
from harness.runtime.allocator import keeping_freed_memory
from harness.runtime.faults import DamagedCacheError
from harness.runtime.random_state import restored_afterwards
from harness.scoring.protocols import Features
from harness.scoring.scorer import Scorer
from harness.scoring.selection import RULES
from harness.store.history import History
from harness.store.journal import event
from harness.training import checkpoints
from harness.training.building import build_method, continue_from, task_of
from harness.training.cohort_member import Member, sharing_time
from harness.training.epoch_steps import Stepper
from harness.training.job import Job
from harness.training.passes import features_of, shared_pass
from harness.training.profiling import Profile
from harness.training.trainer import Trainer
from harness.training.view_bank_notes import note_bank, note_evaluation_cache
from harness.training.view_feed import CHUNK, Feed, batches
from harness.utils.progress import Advance

# Where nobody knows K, the search for it leaves each new class this many unlabelled images on average.
LEAST_MEAN_SIZE = 10


@dataclass(eq=False)
class CohortLoop:
    """`advance` is told each share of the cohort's training, from 0 to 1, as it is done."""

    data: TrainingSet
    feed: Feed
    scorer: Scorer
    test_feed: Feed | None
    advance: Advance
    _estimates: dict[tuple[object, ...], int] = field(default_factory=dict)
    _noted: set[Member] = field(default_factory=set)

    def train(self, jobs: list[Job]) -> None:
        """The caller holds the jobs' locks, and deals with a stop, a damaged cache, a full disk or no memory."""
        members = [Member(job) for job in jobs]
        with restored_afterwards(self.feed.machine.device), stopping.deferred(), keeping_freed_memory():
            try:
                self._train(members)
            except (stopping.Stopped, DamagedCacheError):
                for member in _active(members):
                    member.checkpoint()
                raise
            except Exception as error:  # in the shared work, so it ends everyone's
                for member in _active(members):
                    member.leave(error)

    def _train(self, members: list[Member]) -> None:
        for member in members:
            stopping.check()
            with member.guarded():
                self._join(member, len(members))
                member.leave_if_paused()
        epochs = {epoch for member in _active(members) for epoch in range(member.epoch, member.job.last_epoch)}
        self._finish(members)
        self._open_bank(_active(members))
        for epoch in sorted(epochs):
            # Runs that were cut off at different epochs join as the others reach them.
            group = [member for member in _active(members) if member.epoch == epoch]
            self._epoch(group, epoch, 1 / len(epochs))
            for member in _active(group):
                with member.guarded():
                    member.end_epoch()
                    member.checkpoint_if_due(len(group))
            self._finish(group)

    def _join(self, member: Member, cohort_size: int) -> None:
        run, start, machine = member.run, member.record.start, self.feed.machine
        state = checkpoints.restore(member.record)
        member.record.append(event("started", environment=machine.environment(), cohort=cohort_size))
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
        classes = saved["classes"] if saved else self._classes(run, labels)
        task = task_of(
            run, labels, self.data.known_classes, classes, self.scorer.file_order().to(machine.device, copy=True)
        )
        method = build_method(run, task, self.feed.trunk)
        if run.start and first_stage:
            continue_from(method, run.start, first_stage, self.feed)
        member.trainer = Trainer(run, method, classes)
        if not machine.exact:
            member.trainer.regularization.avoid_decompositions()
        if state:
            member.resume(state)

    def _classes(self, run: Run, labels: Tensor) -> int:
        """The K to train with: the true one, a given one, or one estimated from the frozen features."""
        k, k_max = run.settings.get("method.k", "known"), run.settings.get("method.k_max", EvaluateSettings.k_max)
        if k == "known" and not self.data.classes:
            most = self.data.known_classes + int((labels == UNLABELLED).sum()) // LEAST_MEAN_SIZE
            k_max = max(min(k_max, most), self.data.known_classes)
        elif k != "estimated":
            return self.data.classes if k == "known" else k
        question = (run.dataset.label_noise, run.backbone.features, k_max)
        if question not in self._estimates:
            frozen = self.feed.trunk.tail(replace(run.backbone, feature_dim=None)).eval()
            features = normalize(features_of(frozen, self.feed.centre_views(), len(labels)), dim=1)
            self._estimates[question] = estimate_k_by_kmeans(features, labels, self.data.known_classes, k_max=k_max)
        return self._estimates[question]

    def _open_bank(self, members: list[Member]) -> None:
        if not members or not self.feed.bank:
            return
        with sharing_time(members):
            self.feed.fill_bank()
        bank = self.feed.bank.description()
        for member in members:
            note_bank(member.record, bank, bool(member.epoch or member.step), self.feed.crops_by_position)

    def _epoch(self, group: list[Member], epoch: int, share: float) -> None:
        if not group:
            return
        for member in group:
            member.trainer.profile = Profile(self.feed.machine) if member.run.train.profile else None
        with _timing(group, "epoch"):
            self._begin_epoch(group, epoch)
            with sharing_time(group), _timing(group, "steps"):
                self._steps(group, epoch, share)
        for member in _active(group):
            with member.guarded():
                profile = member.trainer.profile
                member.metrics = member.metrics or member.trainer.end_epoch(epoch) | (
                    profile.metrics() if profile else {}
                )
        self._evaluate(group, epoch + 1)

    def _begin_epoch(self, group: list[Member], epoch: int) -> None:
        """Each pass that some runs ask for is made once for all of them."""
        count, asking = len(self.data.labels), defaultdict(list)
        for member in (member for member in group if not member.has_begun_epoch):
            if (wanted := member.run.batches.before_epoch) and not (wanted.once and epoch):
                asking[wanted.views].append(member)
            else:
                with member.guarded():
                    member.trainer.begin_epoch(epoch, None)
        for views, members in sorted(asking.items()):
            chunks = (
                self.feed.random_views(np.arange(count), views, "pass", epoch) if views else self.feed.centre_views()
            )
            shared_pass(members, chunks, count, lambda member, features: member.trainer.begin_epoch(epoch, features))

    def _steps(self, group: list[Member], epoch: int, share: float) -> None:
        run, group = self.feed.run, _active(group)
        if not group:
            return
        labelled = self.data.labels != UNLABELLED
        draws = epoch_draws(labelled, run.batches.sampler, run.seed, epoch)
        stepper = Stepper(group, epoch, draws, labelled[draws], self.feed.machine)
        by_length = sorted(group, key=lambda member: member.steps_per_epoch)
        sizes = {member.run.train.batch_size: member.steps_per_epoch for member in by_length}
        total = sum(sizes.values())
        # Runs that were stopped within the epoch join as the others reach them.
        first = min(member.step * member.run.train.batch_size for member in group) // CHUNK * CHUNK
        self.advance(share / total * sum(math.ceil(first / size) for size in sizes))
        views = self.feed.random_views(draws, len(run.augmentations), "steps", epoch, first=first)
        for size, step, inputs in batches(views, len(draws), sizes, first):
            stepper.step(size, step, inputs)
            self.advance(share / total)
            stopping.check()
            if not _active(group):
                return

    def _evaluate(self, group: list[Member], done: int) -> None:
        """Add to the curves, and apply the authors' selection rule for the runs that opted in."""

        def is_due(member: Member) -> bool:
            every = member.run.evaluate.every
            return (done == member.job.pause_at or (every > 0 and done % every == 0)) and done < member.run.epochs

        def selects_on(member: Member, test_split: bool) -> bool:
            rule = member.run.selection_rule
            return rule is not None and RULES[rule].reads_test_split == test_split

        def select(member: Member, features: Tensor) -> None:
            member.consider(self.scorer.merit(member.run.selection_rule or "", member.trainer.method, features[0]))

        def on_scored_images(member: Member, features: Features) -> None:
            if is_due(member):
                member.metrics |= self.scorer.during_training(member.run, member.trainer.method, features)
            if selects_on(member, test_split=False):
                select(member, features.training[None])

        self._scoring_pass(
            [member for member in _active(group) if is_due(member) or selects_on(member, test_split=False)],
            on_scored_images,
        )
        if self.test_feed and (due := [member for member in _active(group) if selects_on(member, test_split=True)]):
            shared_pass(due, self.test_feed.centre_views(), len(self.test_feed.images), select)

    def _finish(self, members: list[Member]) -> None:
        ready = [member for member in _active(members) if member.epoch == member.run.epochs]
        for member in ready:
            with member.guarded():
                member.save_weights()
        self._scoring_pass(_active(ready), lambda member, features: member.score(self.scorer, features))

    def _scoring_pass(self, members: list[Member], use: Callable[[Member, Features], None]) -> None:
        """Over the training images, and first the test split if the task is scored on it."""
        on_test: dict[Member, Tensor] = {}

        def keep(member: Member, features: Tensor) -> None:
            on_test[member] = features[0].cpu()

        def use_both(member: Member, features: Tensor) -> None:
            use(member, Features(features[0], on_test.pop(member).to(features.device) if on_test else None))

        self._note_evaluation_cache([member for member in members if member not in self._noted])
        if members and self.test_feed and self.feed.run.dataset.task != "gcd":
            shared_pass(members, self.test_feed.centre_views(), len(self.test_feed.images), keep)
        if members := _active(members):
            shared_pass(members, self.feed.centre_views(), len(self.feed.images), use_both)

    def _note_evaluation_cache(self, members: list[Member]) -> None:
        if not members:
            return
        with sharing_time(members):
            makers = {one for feed in (self.test_feed, self.feed) if feed for one in feed.evaluation_cache_makers()}
        for member in members:
            note_evaluation_cache(member.record, makers)
        self._noted.update(members)


def _active(members: list[Member]) -> list[Member]:
    return [member for member in members if member.active]


@contextmanager
def _timing(group: list[Member], purpose: str) -> Iterator[None]:
    with ExitStack() as stack:
        for member in _active(group):
            stack.enter_context(member.trainer.timing(purpose))
        yield
