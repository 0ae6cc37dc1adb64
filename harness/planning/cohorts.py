"""Grouping runs that draw the same images through the same frozen layers."""

import re
from collections import defaultdict
from dataclasses import dataclass

from harness.planning import DEFAULT_MAX_COHORT
from harness.recipe import Run
from harness.utils.files import digest

_CONVOLUTIONAL = re.compile(r"(?!.*(/|vit)).*(resne[xs]?t|convnext|efficientnet|regnet|densenet|mobilenet|vgg)")


@dataclass(frozen=True)
class Cohort:
    """Each of `trainings` is one set of weights: the runs with one key, which may be scored in several ways."""

    trainings: list[list[Run]]

    @property
    def runs(self) -> list[Run]:
        return [run for runs in self.trainings for run in runs]

    @property
    def leader(self) -> Run:
        """Stands for all of them in what they share."""
        return self.trainings[0][0]


def pool_key(run: Run) -> str:
    return digest([run.reader.name, run.reader.code, run.dataset.root, run.arguments("dataset")])


def split_key(run: Run) -> str:
    """Label noise is left out: it changes what one run is told, not which images are drawn."""
    return digest(run.section("dataset") | {"split_seed": run.split_seed, "label_noise": None})


def backbone_key(run: Run) -> str:
    return digest([run.backbone.name, run.backbone.weights, run.backbone.checkpoint_key, run.backbone.image_size])


def is_convolutional(run: Run) -> bool:
    """Told by the name, without torch. A network that this misses only shares less, and is priced as a ViT."""
    return bool(_CONVOLUTIONAL.match(run.backbone.name))


def tail_blocks(run: Run) -> int | None:
    """None where the run has the whole model to itself, and a cohort shares only the pixels."""
    return None if is_convolutional(run) else run.backbone.tail_blocks


def most_views(run: Run) -> int:
    """Of one image in one epoch, for its steps or for a pass, even one that is made only once."""
    wanted = run.batches.before_epoch
    return max(len(run.augmentations), wanted.views if wanted else 0)


def trunk_key(run: Run) -> str:
    return digest([split_key(run), backbone_key(run), tail_blocks(run)])


def stream_key(run: Run) -> str:
    """Equal for the runs that draw the same images through the same trunk."""
    train = run.train
    views = [train.flip, run.augmentations, train.precision, run.banked_views, run.bank_seed]
    alone = run.key if train.profile else None
    method = [bool(run.epochs), run.batches.sampler, run.reads_pixels, len(run.stages)]
    return digest([trunk_key(run), run.seed, views, method, alone])


def _cohort_key(run: Run) -> str:
    if not run.shares_views or run.train.profile:
        return stream_key(run)
    train = run.train
    views = [train.flip, run.augmentations, train.precision, train.refresh, train.window]
    return digest([pool_key(run), run.dataset.max_per_class, backbone_key(run), views, len(run.stages)])


def form_cohorts(runs: list[Run], max_cohort: int = DEFAULT_MAX_COHORT) -> list[Cohort]:
    """In an order to train in: every run after the one that it starts from."""
    streams: dict[str, dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in sorted(runs, key=lambda run: len(run.stages)):
        streams[stream_key(run) + _cohort_key(run)][run.key].append(run)
    # A stream's runs stand together, so that cutting a cohort seldom parts them.
    cohorts: dict[str, list[list[Run]]] = defaultdict(list)
    for trainings in (training for by_key in streams.values() for training in by_key.values()):
        cohorts[_cohort_key(trainings[0])].append(trainings)
    groups = cohorts.values()
    return [Cohort(group[first : first + max_cohort]) for group in groups for first in range(0, len(group), max_cohort)]
