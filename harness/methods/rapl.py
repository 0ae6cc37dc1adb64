"""Region-Aligned Proxy Learning (Liu et al., CVPR 2024)."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from harness.bounds import Count, Fraction, NonNegative, Positive, Whole
from harness.methods import (
    Backbone,
    Batch,
    Batches,
    Classifier,
    Epoch,
    Form,
    InputError,
    Inputs,
    KMeans,
    Pass,
    Problem,
    Request,
    Stage,
    Step,
    at_least_float32,
)
from harness.methods.heads import ROWS_AT_ONCE
from harness.methods.phases import Discovering, WarmingUp
from harness.methods.proxies import proxy_classification, proxy_contrast, proxy_regularisation
from harness.methods.regions import region_alignment

# Each term's weight, and how to compute it if that is not 0.
Terms = dict[str, tuple[float, Callable[[], Tensor]]]
_FIRST_LOOK = Pass(once=True)


class UnlabelledKMeans(KMeans):
    """Only the unlabelled images are clustered. A labelled one then goes to the nearest centre."""

    def cluster(self, embeddings: Tensor, request: Request) -> Tensor:
        unlabelled = request.labels < 0
        rows = embeddings[unlabelled]
        found, centres = self.centres(rows, replace(request, k=min(request.k, len(rows))))
        return torch.cdist(embeddings, centres).argmin(1).masked_scatter(unlabelled, found)


class RAPLPretraining(WarmingUp):
    """RAPL's first phase: a proxy for each old class, learnt from the labelled images."""

    name, title = "rapl_pretrain", "RAPL pre-training"
    presets = {
        "any": {
            "backbone.name": "resnet50.tv_in1k",
            "backbone.image_size": 448,
            "backbone.trainable_blocks": "all",
            "train.epochs": 100,
            "train.batch_size": 24,
            "train.lr": 0.01,
            "train.lr_floor_ratio": 0.01,
            "train.weight_decay": 0.0001,
            "train.augmentation": "strong",
        },
        "gcd": {"train.augmentation": "crop_upend"},
    }
    ignores = ("backbone.features",)
    trains_on = Batches(sampler="labelled", reads="maps", keeps_short_batch=True)

    hidden_dim: Count | None = None
    """The head's hidden layers have this width. By default they are five times as wide as the feature."""
    hidden_layers: Whole = 3
    """The head has this many hidden layers."""
    keep_fraction: Fraction = 0.05
    """The top-k mask keeps this share of the old classes, and at least two. A value of 1 removes the mask."""
    pretrain_pc_weight: NonNegative = 2.0
    """This weights the proxy classification loss in pre-training."""
    reg_weight: NonNegative = 1.0
    """This weights the proxy regularisation loss in pre-training."""
    cra_weight: NonNegative = 0.6
    """This weights the channel-wise region alignment loss."""

    def build(self) -> None:
        width, known = self.tail.width, self.task.known_classes
        widths = [width] + [self.hidden_dim or 5 * width] * self.hidden_layers
        hidden = [(nn.Linear(*ends), nn.BatchNorm1d(ends[1]), nn.ReLU()) for ends in pairwise(widths)]
        self.head = nn.Sequential(*(layer for block in hidden for layer in block), nn.Linear(widths[-1], width))
        self.old_proxies = nn.Parameter(torch.empty(known, width).uniform_(-(known**-0.5), known**-0.5))

    def check_settings(self, backbone: Backbone, epochs: int, steps_per_epoch: int) -> Iterator[str]:
        yield from super().check_settings(backbone, epochs, steps_per_epoch)
        channels, rows, columns = backbone.map_shape
        if self.cra_weight and channels < rows * columns:
            message = (
                f"region alignment needs a channel for each of {rows} × {columns} regions, and there are {channels}"
            )
            raise InputError(
                Problem(message, "Use smaller images, or set method.cra_weight: 0.", "backbone.image_size")
            )
        if self.cra_weight and rows * columns == 1:
            yield "The last map has one cell, so region alignment does nothing. Raise backbone.image_size."

    def maps_and_features(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        with self.autocast():
            maps = at_least_float32(self.tail.maps(inputs))
            return maps, at_least_float32(self.tail.pooled(maps))

    def features(self, inputs: Inputs) -> Tensor:
        return self.maps_and_features(inputs)[1]

    def project(self, features: Tensor) -> Tensor:
        with self.autocast():
            return at_least_float32(self.head(features))

    def embed(self, features: Tensor) -> Tensor:
        return normalize(torch.cat([self.project(part) for part in features.split(ROWS_AT_ONCE)]), dim=1)

    def logits(self, features: Tensor) -> Tensor | None:
        return self.similarities(self.embed(features)) if self.task.kind == "supervised" else None

    def build_classifier(self) -> Classifier:
        return Classifier("most similar proxy", temperature=0.1)

    def build_clusterer(self) -> KMeans:
        return UnlabelledKMeans(restarts=1)

    def similarities(self, embeddings: Tensor) -> Tensor:
        return embeddings @ normalize(self.old_proxies, dim=1).T

    def step(self, batch: Batch) -> Step:
        maps, features = self.maps_and_features(batch.inputs)
        projections = self.project(features)
        loss, terms = self.loss(maps, projections.unflatten(0, (2, -1)), batch.labels)
        return Step(loss, terms, features, {"projections": projections})

    def loss(self, maps: Tensor, projections: Tensor, labels: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        wanted = self.terms(normalize(projections, dim=-1), labels)
        wanted["cra"] = self.cra_weight, lambda: region_alignment(maps)
        terms = {name: compute() for name, (weight, compute) in wanted.items() if weight}
        return sum((wanted[name][0] * value for name, value in terms.items()), 0 * projections.sum()), terms

    def terms(self, embeddings: Tensor, labels: Tensor) -> Terms:
        return {
            "pc": (self.pretrain_pc_weight, lambda: self.classification(embeddings, labels)),
            "reg": (self.reg_weight, lambda: proxy_regularisation(normalize(self.old_proxies, dim=1))),
        }

    def classification(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        return proxy_classification(self.similarities(embeddings), labels, self.keep_fraction)


class RAPL(Discovering, RAPLPretraining):
    """Class proxies and region-aligned channels, for ultra-fine-grained data (Liu et al., CVPR 2024)."""

    name, title = "rapl", "RAPL"
    tasks = {
        "gcd": Form(trains_on=Batches(reads="maps", before_epoch=_FIRST_LOOK)),
        "ncd": Form(),
        "supervised": Form(),
    }
    trains_on = Batches(sampler="shuffled", reads="maps", keeps_short_batch=True, before_epoch=_FIRST_LOOK)
    earlier_stages = (
        Stage(
            RAPLPretraining,
            shares=("k", "k_max", "k_estimator", "hidden_dim", "hidden_layers", "pretrain_pc_weight", "reg_weight"),
            passes=("lr_warmup_epochs", "keep_fraction", "cra_weight"),
            is_pretraining=True,
        ),
    )

    pc_weight: NonNegative = 1.0
    """This weights the proxy classification loss in discovery."""
    contrast: Literal["pcl", "vcl"] = "pcl"
    """`pcl` is the proxy-guided contrastive loss, and `vcl` is the plain one."""
    contrast_weight: NonNegative = 0.8
    """This weights the contrastive loss."""
    temperature: Positive = 0.1
    """This is the temperature of the contrastive loss."""
    new_proxy_scaling: Literal["coordinates", "unit"] = "coordinates"
    """New proxies are k-means centres, scaled by `coordinates` as in the authors' code, or to `unit` length."""

    def build(self) -> None:
        super().build()
        self.old_proxies.requires_grad_(False)
        count = self.task.classes if self.task.kind == "gcd" else self.task.new_classes
        self.new_proxies = nn.Parameter(torch.zeros(count, self.tail.width))

    def begin_epoch(self, epoch: Epoch) -> None:
        """Where the unlabelled images are fewer than the proxies, the labelled ones are clustered too."""
        if epoch.index:
            return
        task, (features,), count = self.task, epoch.features, len(self.new_proxies)
        unlabelled = features[task.labels < 0]
        embeddings = self.embed(unlabelled if len(unlabelled) >= count else features)
        request = Request(count, task.labels, task.known_classes, task.seed)
        self.place_new_proxies(KMeans(restarts=1).centres(embeddings, request)[1])

    def place_new_proxies(self, centres: Tensor) -> None:
        """The authors' code normalises each coordinate across the centres, and not each centre."""
        self.new_proxies.data.copy_(normalize(centres, dim=0 if self.new_proxy_scaling == "coordinates" else 1))

    def terms(self, embeddings: Tensor, labels: Tensor) -> Terms:
        guides = (self.old_proxies, self.new_proxies) if self.contrast == "pcl" else ()
        proxies = [normalize(stored, dim=1) for stored in guides]
        return {
            "pc": (self.pc_weight, lambda: self.classification(embeddings, labels)),
            self.contrast: (self.contrast_weight, lambda: proxy_contrast(embeddings, proxies, self.temperature)),
        }
