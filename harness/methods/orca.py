import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from harness.bounds import Fraction, Positive
from harness.methods import Batch, Batches, Classifier, Epoch, Method, NeedsK, Pass, Step
from harness.methods.heads import Directions
from harness.methods.losses import entropy_shortfall, labelled_cross_entropy, other_rows

_LOWEST_LOG = -100


class ORCA(NeedsK, Method):
    """A cosine classifier with an adaptive margin and a loss on near pairs (Cao, Brbić and Leskovec, ICLR 2022)."""

    name, title = "orca", "ORCA"
    trains_on = Batches(before_epoch=Pass())

    scale: Positive = 10.0
    """The cosines are multiplied by this before the softmax."""
    margin_cap: Fraction = 0.5
    """The margin is the model's uncertainty on the unlabelled images, but at most this."""

    def build(self) -> None:
        self.prototypes = Directions(self.feature_dim, self.task.classes)
        self.prototypes.weight.data = normalize(self.prototypes.weight.data, dim=1)

    def begin_epoch(self, epoch: Epoch) -> dict[str, float]:
        return {"margin": self.margin(self.prototypes(epoch.features[0, self.task.labels < 0]))}

    def margin(self, logits: Tensor) -> float:
        return min(1 - (self.scale * logits).softmax(1).amax(1).mean().item(), self.margin_cap)

    def step(self, batch: Batch) -> Step:
        features = self.features(batch.inputs)
        logits, partners = self.prototypes(features), self.partners(features[: len(batch.labels)], batch.labels)
        return Step(*self.loss(logits, batch.labels, partners, batch.state["margin"]), features, {"logits": logits})

    @torch.no_grad()
    def partners(self, features: Tensor, labels: Tensor) -> Tensor:
        """A labelled image draws another of its class, if there is one. An unlabelled one takes its nearest."""
        units = normalize(features, dim=1)
        others = other_rows(cosines := units @ units.T)
        draws = (1 + torch.rand(cosines.shape)).to(cosines).where(others, 0.5) * (labels[:, None] == labels)
        return torch.where(labels >= 0, draws.argmax(1), cosines.where(others, -torch.inf).argmax(1))

    def loss(self, logits: Tensor, labels: Tensor, partners: Tensor, margin: float) -> tuple[Tensor, dict[str, Tensor]]:
        first, second = (self.scale * logits).chunk(2)
        agreement = (first.log_softmax(1) + second.log_softmax(1)[partners]).logsumexp(1)
        terms = {
            "margin_ce": self.margin_loss(logits[: len(labels)], labels, margin),
            "pair": -agreement.clamp_min(_LOWEST_LOG).mean(),
            "entropy": math.log(first.shape[1]) - entropy_shortfall(first),
        }
        return terms["margin_ce"] + terms["pair"] - terms["entropy"], terms

    def margin_loss(self, logits: Tensor, labels: Tensor, margin: float) -> Tensor:
        """The margin is added to the true class, so that known classes are learnt slowly while the model is unsure."""
        is_true = labels[:, None] == torch.arange(logits.shape[1], device=labels.device)
        return labelled_cross_entropy(self.scale * (logits + margin * is_true.to(logits)), labels)

    def logits(self, features: Tensor) -> Tensor:
        return self.prototypes(features)

    def build_classifier(self) -> Classifier:
        return Classifier(temperature=1 / self.scale)
