import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, l1_loss

from harness.bounds import Count, NonNegative, Positive
from harness.methods import Backbone, Batch, Batches, ChoosesEpoch, Group, Inputs, Method, Optimizer, Step

_COVARIANCES = 4 * 3 * 3


class MaskCOV(ChoosesEpoch, Method):
    """A supervised classifier that also reads masked and shuffled tiles (Yu et al., Pattern Recognition 2021)."""

    name, title = "maskcov", "MaskCOV"
    presets = {
        "any": {
            "backbone.name": "resnet50.tv_in1k",
            "backbone.image_size": 384,
            "backbone.trainable_blocks": "all",
            "train.augmentation": "crop_turn",
            "train.epochs": 160,
            "train.batch_size": 16,
            "train.lr": 0.001,
            "train.weight_decay": 0.0,
        },
        "cotton80": {"train.batch_size": 8},
        "cars": {"method.covariance_weight": 0.01},
    }
    tasks = ("supervised",)
    ignores = ("train.lr_floor_ratio",)
    trains_on = Batches(sampler="labelled", views=(None,), reads="pixels", keeps_short_batch=True)
    authors_rule = "test_top_1"

    covariance_weight: NonNegative = 1.0
    """This weights the error in each tile's colour covariance."""
    head_lr_scale: Positive = 10.0
    """The heads' learning rate is this multiple of the backbone's."""
    decay_every: Count = 60
    """The learning rate falls to a tenth after every so many epochs."""

    def check_settings(self, backbone: Backbone, epochs: int, steps_per_epoch: int) -> list[str]:
        if backbone.image_size % 2:
            raise ValueError("four equal tiles need an even backbone.image_size")
        return []

    def build(self) -> None:
        self.classifier, self.order, self.covariance = (
            nn.Linear(self.feature_dim, outputs, bias=False) for outputs in (self.task.classes, 2, _COVARIANCES)
        )
        backbone = self.trunk.backbone
        self.mean, self.std = (
            nn.Buffer(torch.tensor(values)[:, None, None], persistent=False) for values in (backbone.mean, backbone.std)
        )

    def build_optimizers(self) -> dict[str, Optimizer]:
        return {"model": Optimizer([Group(self.tail), Group(lr_scale=self.head_lr_scale)], schedule=self.learning_rate)}

    def learning_rate(self, epoch: int, step: int) -> float:
        return self.task.train.lr * 0.1 ** (epoch // self.decay_every)

    def features(self, inputs: Inputs) -> Tensor:
        with self.autocast():
            tokens = self.trunk(inputs.values)
        return super().features(Inputs(tokens))

    def step(self, batch: Batch) -> Step:
        images, device = batch.inputs.values * self.std + self.mean, batch.labels.device
        coins, masked = torch.randint(2, (len(images), 3)).to(device), torch.randint(4, (len(images),)).to(device)
        views = three_views(images, coins, masked)
        features = self.features(Inputs((views - self.mean) / self.std))
        logits = self.classifier(features)
        return Step(*self.loss(features, batch.labels, covariances(views)), features, {"logits": logits})

    def loss(self, features: Tensor, labels: Tensor, targets: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        is_in_order = torch.arange(len(features), device=labels.device) < 2 * len(labels)
        terms = {
            "class_ce": cross_entropy(self.classifier(features), labels.repeat(3)),
            "order_ce": cross_entropy(self.order(features), is_in_order.long()),
            "covariance": l1_loss(self.covariance(features), targets),
        }
        return terms["class_ce"] + terms["order_ce"] + self.covariance_weight * terms["covariance"], terms

    def logits(self, features: Tensor) -> Tensor:
        return self.classifier(features)


def _tiles(images: Tensor) -> Tensor:
    """Images × 4 × 3 × rows × columns, row by row from the top left."""
    return images.unflatten(3, (2, -1)).unflatten(2, (2, -1)).permute(0, 2, 4, 1, 3, 5).flatten(1, 2)


def three_views(images: Tensor, coins: Tensor, masked: Tensor) -> Tensor:
    """Every image, then each masked, then each shuffled and masked at the same position.

    An image's `coins` swap its top tiles, its bottom tiles, and then its two rows.
    """
    tiles, positions = _tiles(images), torch.arange(4, device=images.device)
    source_rows = (positions // 2) ^ coins[:, 2:]
    sources = 2 * source_rows + ((positions % 2) ^ coins.gather(1, source_rows))
    shuffled = tiles.take_along_dim(sources[..., None, None, None], dim=1)
    is_shown = (positions != masked[:, None])[..., None, None, None]
    views = torch.cat([tiles, tiles * is_shown, shuffled * is_shown])
    return views.unflatten(1, (2, 2)).permute(0, 3, 1, 4, 2, 5).flatten(4).flatten(2, 3)


def covariances(images: Tensor) -> Tensor:
    """Of the colours in each tile, as a row for each image."""
    pixels = _tiles(images).flatten(3)
    centred = pixels - pixels.mean(3, keepdim=True)
    return (centred @ centred.mT).flatten(1) / (pixels.shape[3] - 1)
