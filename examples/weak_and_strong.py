"""A classifier whose strong view learns from the confident predictions for its weak view."""

from torch import Tensor
from torch.nn.functional import cross_entropy

from harness.bounds import Fraction, NonNegative, Positive
from harness.methods import Batch, Batches, Method, NeedsK, Step
from harness.methods.heads import Directions
from harness.methods.losses import entropy_shortfall, labelled_cross_entropy


class WeakAndStrong(NeedsK, Method):
    trains_on = Batches(views=("crop", "strong"))

    temperature: Positive = 0.1
    threshold: Fraction = 0.5
    entropy_weight: NonNegative = 1.0

    def build(self) -> None:
        self.prototypes = Directions(self.feature_dim, self.task.classes)

    def logits(self, features: Tensor) -> Tensor:
        return self.prototypes(features) / self.temperature

    def step(self, batch: Batch) -> Step:
        features = self.features(batch.inputs)
        logits = self.logits(features)
        weak, strong = logits.chunk(2)
        confidence, guesses = weak.detach().softmax(1).max(1)
        terms = {
            "labels": labelled_cross_entropy(weak, batch.labels),
            "guesses": (cross_entropy(strong, guesses, reduction="none") * (confidence > self.threshold)).mean(),
            "balance": entropy_shortfall(weak),
        }
        loss = terms["labels"] + terms["guesses"] + self.entropy_weight * terms["balance"]
        return Step(loss, terms, features, {"logits": logits})
