"""The baseline: SimGCD with BIA as a plain PyTorch loop on timm's whole model, one run at a time.

It takes the harness's images, draws, crops and first weights, so that the two must reach the same loss.
The model's forward pass, the losses, the optimiser and the loop are its own. It is tuned as far as stock PyTorch
allows: on a CPU it works in slices that fit the processor's cache, and keeps freed memory for reuse.
"""

import argparse
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize
from torch.utils.data import DataLoader, Dataset

from harness.backbones.inputs import slices
from harness.data.images import Images
from harness.data.sampling import epoch_draws
from harness.data.views import cut_views, random_crops
from harness.execution.resources import Resources
from harness.metrics.accuracy import matched_accuracy
from harness.recipe import Run, load_recipe
from harness.runtime.allocator import keeping_freed_memory
from harness.runtime.devices import Machine
from harness.runtime.precision import full_float32
from harness.runtime.randomness import generator
from harness.training.building import build_method, task_of


@dataclass(eq=False)
class Views(Dataset):
    images: Images
    size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    indices: np.ndarray
    crops: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, place: int) -> tuple[Tensor, int]:
        index, crops = self.indices[place], None if self.crops is None else self.crops[place]
        views = torch.from_numpy(np.stack(cut_views(self.images.open(index), self.size, crops)))
        views = (views / 255 - torch.tensor(self.mean)) / torch.tensor(self.std)
        return views.permute(0, 3, 1, 2), index


class PlainLoop:
    def __init__(self, run: Run, machine: Machine) -> None:
        resources = Resources(machine)
        self.run, self.machine = run, machine
        self.split, self.backbone = resources.split(run), resources.backbone(run)
        data = self.split.training
        self.labels = torch.from_numpy(data.labels).to(machine.device)
        self.model = self.backbone.model.to(machine.device)
        task = task_of(run, self.labels, data.known_classes, data.classes)
        start = build_method(run, task, resources.trunk(run))
        self.projector, self.prototypes = start.projector, start.prototypes.weight
        self.model.blocks[-run.backbone.trainable_blocks :].requires_grad_()
        trained = [one for one in self.model.parameters() if one.requires_grad]
        trained += [*self.projector.parameters(), self.prototypes]
        groups = [
            {"params": [one for one in trained if one.ndim > 1], "weight_decay": run.train.weight_decay},
            {"params": [one for one in trained if one.ndim == 1]},
        ]
        self.optimizer = torch.optim.SGD(groups, run.train.lr, run.train.momentum)
        floor = run.train.lr * run.train.lr_floor_ratio
        self.schedule = torch.optim.lr_scheduler.CosineAnnealingLR(self.optimizer, run.epochs, floor)

    def batches(self, indices: np.ndarray, crops: np.ndarray | None = None) -> Iterator[tuple[Tensor, Tensor]]:
        device, backbone = self.machine.device, self.backbone
        loader = DataLoader(
            Views(self.split.training.images, backbone.image_size, backbone.mean, backbone.std, indices, crops),
            self.run.train.batch_size,
            drop_last=crops is not None,
            num_workers=self.machine.loaders,
            pin_memory=device.type == "cuda",
        )
        for views, batch in loader:
            pixels = torch.cat(views.to(device, non_blocking=True).unbind(1))
            yield pixels, self.labels[batch.to(device, non_blocking=True)]

    def features(self, pixels: Tensor) -> Tensor:
        return torch.cat([self.model(part) for part in slices(pixels, math.prod(self.backbone.token_shape))])

    def logits(self, features: Tensor) -> Tensor:
        return normalize(features, dim=1) @ normalize(self.prototypes, dim=1).T

    def epoch(self, epoch: int) -> Iterator[Tensor]:
        """Train for an epoch, and yield each step's loss once the step is taken."""
        run = self.run
        draws = epoch_draws(self.split.training.labels >= 0, "half_labelled", run.seed, epoch)
        crops = random_crops(generator(run.seed, "views", "steps", epoch), len(draws), ["crop"] * 2, run.train.flip)
        for pixels, labels in self.batches(draws, crops):
            features = self.features(pixels)
            loss = simgcd_loss(self.projector(features), self.logits(features), labels, epoch, run.arguments("method"))
            for term in run.terms:
                loss = loss + term.weight * bia_loss(features, labels)
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            yield loss.detach()
        self.schedule.step()

    @torch.no_grad()
    def pass_before_epoch(self) -> None:
        """What CMS adds to an epoch: the features of two more views of every image."""
        count = len(self.labels)
        crops = random_crops(generator(self.run.seed, "views", "pass"), count, ["crop"] * 2, self.run.train.flip)
        for pixels, _ in self.batches(np.arange(count), crops):
            self.projector(self.features(pixels))

    @torch.no_grad()
    def accuracy(self) -> float:
        hidden = np.flatnonzero(self.split.training.labels < 0)
        clusters = torch.cat([self.logits(self.features(pixels)).argmax(1) for pixels, _ in self.batches(hidden)])
        return 100 * matched_accuracy(self.split.truth[hidden], clusters.cpu().numpy())


def contrastive(z: Tensor, groups: Tensor, temperature: float) -> Tensor:
    """Each row's positives are the other rows of its group."""
    itself = torch.eye(len(z), dtype=torch.bool, device=z.device)
    log_odds = (z @ z.T / temperature).masked_fill(itself, -1e30).log_softmax(1)
    positives = (groups[:, None] == groups) & ~itself
    return -((log_odds * positives).sum(1) / positives.sum(1)).mean()


def simgcd_loss(projections: Tensor, logits: Tensor, labels: Tensor, epoch: int, settings: dict) -> Tensor:
    z, student = normalize(projections, dim=1), logits / settings["student_temperature"]
    images, labels = torch.arange(len(labels), device=z.device).repeat(2), labels.repeat(2)
    known = labels >= 0
    supervised = contrastive(z[known], labels[known], settings["sup_temperature"])
    supervised = supervised + cross_entropy(student[known], labels[known])
    ends = [settings["teacher_temperature_start"], settings["teacher_temperature_end"]]
    first, second = (logits.detach() / np.interp(epoch, [0, settings["teacher_warmup_epochs"] - 1], ends)).chunk(2)
    mean = student.softmax(1).mean(0)
    unsupervised = (
        contrastive(z, images, settings["unsup_temperature"])
        + cross_entropy(student, torch.cat([second, first]).softmax(1))
        + settings["entropy_weight"] * (math.log(len(mean)) + (mean * mean.log()).sum())
    )
    return (1 - settings["sup_weight"]) * unsupervised + settings["sup_weight"] * supervised


def bia_loss(features: Tensor, labels: Tensor) -> Tensor:
    unlabelled = features.unflatten(0, (2, -1))[:, labels < 0]
    return -torch.linalg.svdvals(normalize(unlabelled, dim=2)).sum(1).mean()


def main() -> None:
    """One whole run, as a paper's own training script does it: train, evaluate on schedule, save."""
    parser = argparse.ArgumentParser(description=main.__doc__)
    parser.add_argument("recipe", type=Path, help="its first run is trained")
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    run = load_recipe(arguments.recipe).runs[0]
    loop, losses, accuracy = PlainLoop(run, Machine.choose(arguments.device)), [], None
    for done in range(1, run.epochs + 1):
        losses.append(torch.stack(list(loop.epoch(done - 1))).mean().item())
        if done == run.epochs or (run.evaluate.every and done % run.evaluate.every == 0):
            accuracy = loop.accuracy()
    torch.save(nn.ModuleList([loop.model, loop.projector]).state_dict() | {"prototypes": loop.prototypes}, "plain.pt")
    Path("plain.json").write_text(json.dumps({"losses": losses, "accuracy": accuracy}))


if __name__ == "__main__":
    with full_float32(), keeping_freed_memory():
        main()
