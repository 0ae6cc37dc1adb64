import math
from collections.abc import Iterator
from typing import Literal

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from harness.bounds import Count, Fraction, Positive
from harness.methods import AsksForLabels, Batch, ChoosesEpoch, Epoch, Group, Inputs, Optimizer, Stage, Step, Teacher
from harness.methods.losses import sup_con
from harness.methods.simgcd import SimGCD

_IMAGES_AT_ONCE = 64
_AmongAll = Literal["least_confidence", "margin", "entropy", "random", "coreset"]
Strategy = Literal["adaptive", "novel_margin", "novel_entropy", "novel_random", _AmongAll]


class ActiveBase(SimGCD, stackable=True):
    """ActiveGCD's first stage: SimGCD with a fifth of the known classes' images labelled."""

    name, title = "activegcd_base", "ActiveGCD's base"
    presets = {
        "any": {
            "train.epochs": 100,
            "dataset.labelled_fraction": 0.2,
            "dataset.scored_on": "test",
            "method.entropy_weight": 2.0,
        },
        "cifar100": {"dataset.known_classes": 50},
    }
    tasks = ("gcd",)


class ActiveGCD(AsksForLabels, ChoosesEpoch, ActiveBase):
    """Asks for some unlabelled images' classes in rounds, and trains on them (Ma et al., CVPR 2024)."""

    name, title = "activegcd", "ActiveGCD"
    presets = {"any": {"train.epochs": 75}, "cifar100": ActiveBase.presets["cifar100"]}
    earlier_stages = (
        Stage(ActiveBase, shares=("hidden_dim", "projection_dim", "k", "k_max", "k_estimator"), is_pretraining=True),
    )
    authors_rule = "test_all"

    teacher_temperature_start: Positive = 0.04
    rounds: Count = 5
    """The epochs and the budget are divided among this many rounds, or among the epochs if those are fewer."""
    strategy: Strategy = "adaptive"
    """This chooses the images to ask about. `adaptive` takes the surest of those that seem novel, and from the switch
    round on the least sure."""
    switch_round: Count = 2
    """From this round on, counting from 1, `adaptive` takes the least sure images."""
    query_batch_size: Count = 8
    """After each epoch's batches, the images that were asked about train in batches of this size."""
    average_decay: Fraction = 0.9
    """The averaged network, which gives the answers, keeps this share of its weights at each step."""

    def build(self) -> None:
        super().build()
        self.average = Teacher(self.tail, self.prototypes)
        # The images that it has asked about, and their classes.
        self.queried: Tensor = nn.Buffer(torch.empty(0, dtype=torch.long))
        self.answers: Tensor = nn.Buffer(torch.empty(0, dtype=torch.long))

    def features(self, inputs: Inputs) -> Tensor:
        return super().features(inputs) if self.training else self.average[0](inputs)

    def logits(self, features: Tensor) -> Tensor:
        return self.average[1](features)

    @property
    def round_starts(self) -> list[int]:
        """The first epoch of each round, and then the end."""
        epochs, rounds = self.task.train.epochs, min(self.rounds, self.task.train.epochs)
        return [epochs * number // rounds for number in range(rounds + 1)]

    def build_optimizers(self) -> dict[str, Optimizer]:
        groups = [Group(decay_vectors=False)]
        return {"model": Optimizer(groups, schedule=self.learning_rate, restarts=self.round_starts)}

    def learning_rate(self, epoch: int, step: int) -> float:
        """As in the authors' code, it falls until the middle of a round and then rises again."""
        first, train = max(start for start in self.round_starts if start <= epoch), self.task.train
        length = min(start for start in self.round_starts if start > epoch) - first
        cosine = (1 + math.cos(2 * math.pi * (epoch - first) / length)) / 2
        return train.lr * (train.lr_floor_ratio + (1 - train.lr_floor_ratio) * cosine)

    def begin_epoch(self, epoch: Epoch) -> None:
        if epoch.index not in self.round_starts:
            return
        number, labels = self.round_starts.index(epoch.index) + 1, self.task.labels
        count = self.label_budget * number // (len(self.round_starts) - 1) - len(self.queried)
        features = self._features_of(self.tail, torch.arange(len(labels)))
        is_open = (labels < 0).index_fill(0, self.queried, False)
        if self.strategy == "coreset":
            picks = farthest(features[is_open], features[~is_open], count)
        else:
            picks = self.picks(self.prototypes(features[is_open]), count, number)
        chosen = is_open.nonzero()[:, 0][picks]
        self.queried = torch.cat([self.queried, chosen])
        self.answers = torch.cat([self.answers, self.task.ask(chosen.tolist())])

    def _features_of(self, tail: nn.Module, images: Tensor) -> Tensor:
        return torch.cat([tail(self.task.views(part.tolist(), 0)) for part in images.split(_IMAGES_AT_ONCE)])

    def picks(self, logits: Tensor, count: int, round_number: int) -> Tensor:
        """Rows of the candidates' `logits`."""
        shares = (logits / self.student_temperature).softmax(1)
        (first, second), known = shares.topk(2).values.T, self.task.known_classes
        merits = {
            "adaptive": second - first if round_number >= self.switch_round else first - second,
            "margin": second - first,
            "least_confidence": -first,
            "entropy": torch.special.entr(shares).sum(1),
            "random": torch.rand(len(shares)).to(shares),
        }
        order = merits[self.strategy.removeprefix("novel_")].argsort(descending=True, stable=True)
        if self.strategy == "adaptive" or self.strategy.startswith("novel_"):
            guesses, quota = shares.argmax(1)[order], count // max(shares.shape[1] - known, 1)
            quota = 0 if self.strategy == "novel_random" else quota
            # First each novel class's quota, then the other images that seem novel, and then the rest.
            tiers = torch.where(guesses < known, 2, 1)
            for novel in range(known, shares.shape[1]):
                tiers[(guesses == novel).nonzero()[:quota, 0]] = 0
            order = order[tiers.argsort(stable=True)]
        return order[:count]

    def after_step(self, batch: Batch) -> None:
        self.average.follow(self.average_decay)

    def steps_after_epoch(self, epoch: int) -> Iterator[Step]:
        if not len(self.queried):
            return
        labelled = (self.task.labels >= 0).nonzero()[:, 0]
        with torch.no_grad():
            guesses = self.logits(self._features_of(self.average[0], torch.cat([labelled, self.queried]))).argmax(1)
        prototype_of = label_map(guesses, torch.cat([self.task.labels[labelled], self.answers]), self.task.classes)
        for number, rows in enumerate(torch.randperm(len(self.queried)).split(self.query_batch_size)):
            features = self.features(self.task.views(self.queried[rows].tolist(), purpose=(epoch, number)))
            loss, terms = self.query_loss(
                self.project(features), self.prototypes(features), self.answers[rows], prototype_of
            )
            yield Step(loss, {f"query_{name}": value for name, value in terms.items()}, features)
            self.average.follow(self.average_decay)

    def query_loss(
        self, projections: Tensor, logits: Tensor, labels: Tensor, prototype_of: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        units, targets = normalize(projections, dim=1), prototype_of[labels].repeat(2)
        # With a K that is too small, some classes have no prototype.
        sup_ce = cross_entropy(logits / self.student_temperature, targets, ignore_index=-1, reduction="sum") / len(
            logits
        )
        terms = {"sup_ce": sup_ce, "sup_con": sup_con(units @ units.T / self.sup_temperature, labels)}
        return self.sup_weight * (terms["sup_ce"] + terms["sup_con"]), terms

    def end_epoch(self) -> dict[str, float]:
        return novelty(self.answers, self.task.known_classes, self.task.new_classes)


def farthest(candidates: Tensor, covered: Tensor, count: int) -> Tensor:
    """Rows of `candidates`, each as far as can be from what is covered and from the earlier picks."""
    units, picks = normalize(candidates, dim=1), []
    nearest = (units @ normalize(covered, dim=1).T).amax(1)
    for _ in range(count):
        picks.append(int(nearest.argmin()))
        nearest = torch.maximum(nearest, units @ units[picks[-1]])
        nearest[picks[-1]] = torch.inf
    return torch.tensor(picks, dtype=torch.long)


def label_map(guesses: Tensor, labels: Tensor, prototypes: int) -> Tensor:
    """The prototype that is matched to each class, or −1."""
    side = max(prototypes, int(labels.max()) + 1)
    counts = (guesses * side + labels).bincount(minlength=side**2).view(side, side).cpu().numpy()
    matched = torch.from_numpy(linear_sum_assignment(counts.max() - counts)[1].argsort()).to(labels.device)
    return matched.where(matched < prototypes, -1)


def novelty(answers: Tensor, known_classes: int, new_classes: int) -> dict[str, float]:
    """How many of the novel classes the answers cover, how many answers are of one, and how evenly."""
    counts = answers[answers >= known_classes].unique(return_counts=True)[1].cpu().double()
    return {
        "coverage": len(counts) / max(new_classes, 1),
        "ratio": counts.sum().item() / max(len(answers), 1),
        "entropy": torch.special.entr(counts / counts.sum()).sum().item(),
    }
