"""Adding a run's regularizers to any method's step."""

import logging
from typing import Any

import torch
from torch import Tensor, nn

from harness.methods import Batch, Step
from harness.metrics.gradient_share import SHARE
from harness.recipe.runs import Term, logged_names
from harness.regularizers import Context
from harness.regularizers.spectral import Spectral
from harness.runtime.randomness import derived_seed
from harness.training.feature_gradients import FeatureGradients
from harness.training.gradient_checks import graph_of
from harness.training.gradient_shares import Lengths, to_log, warn_of_imbalance

log = logging.getLogger(__name__)


def build_term(term: Term, feature_dim: int, classes: int) -> nn.Module:
    supplied = {"feature_dim": feature_dim, "num_classes": classes}
    asked_for = getattr(term.component, "supplied", ())
    return term.component.build(term.arguments, **{name: supplied[name] for name in asked_for})


def _depends_on(value: Tensor, sources: list[Tensor]) -> bool:
    """A term's own parameters would satisfy `requires_grad`."""
    wanted = {source.grad_fn for source in sources} - {None}
    return any(node in wanted for node in graph_of(value))


def _by_view(name: str, rows: Tensor, batch: Batch) -> Tensor:
    if len(rows) % len(batch.labels):
        raise ValueError(
            f"the step's {name} have {len(rows)} rows, which are not whole views of {len(batch.labels)} images"
        )
    return rows.unflatten(0, (-1, len(batch.labels)))


class Regularization(nn.Module):
    # Whether the features could have a gradient, so that a method which detaches them is noticed too.
    features_train = False

    def __init__(
        self, terms: tuple[Term, ...], feature_dim: int, classes: int, seed: int, device: torch.device
    ) -> None:
        super().__init__()
        self.terms, self.seed, self.device = terms, seed, device
        self.parts = nn.ModuleList(build_term(term, feature_dim, classes) for term in terms).to(device)
        # A plug-in may hand a built-in one a context with other labels, to which the loop's places do not apply.
        self._is_built_in = all(type(part).__module__.startswith("harness.regularizers.") for part in self.parts)
        # The terms that have had something to train, and have not yet been seen to give it a gradient.
        self._detached: set[str] = set()
        self._attached: set[str] = set()
        self._had_a_graph: set[str] = set()
        self._warned_of: set[str] = set()
        self._repeats_users_code = False
        self.has_shares = any(term.is_share for term in terms)
        self.names = logged_names(terms)

    def avoid_decompositions(self) -> None:
        for part in self.modules():
            if isinstance(part, Spectral):
                part.iterates = True

    def forward(self, step: Step, batch: Batch, steps_done: int) -> dict[str, Tensor]:
        """Each unweighted term."""
        values = self.unweighted(
            step.features,
            step.outputs,
            batch,
            step=steps_done,
            generator=torch.Generator(self.device).manual_seed(derived_seed(self.seed, "regularizer", steps_done)),
        )
        if step.features.requires_grad or self.features_train:
            for name in values.keys() - self._attached:
                self._detached.add(name)
                self._had_a_graph.update([name] * values[name].requires_grad)
                if _depends_on(values[name], [step.features, *step.outputs.values()]):
                    self._detached.remove(name)
                    self._attached.add(name)
        return values

    def measure(self, step: Step, values: dict[str, Tensor], scale: Tensor) -> Lengths | None:
        """None where only the log would need them, and there is no gradient or measuring it might change the run."""
        gradients, terms = FeatureGradients(step.loss, step.features), [*values.values()]
        if self.has_shares and not (gradients.exist or self.features_train):
            raise ValueError(
                "regularizer.gradient_share is a share of the gradient at the features, and these features do not "
                "train. Raise backbone.trainable_blocks, or give regularizer.weight"
            )
        runs_users_code = gradients.run_users_code(terms)
        if not self.has_shares and (runs_users_code or not gradients.exist):
            return None
        self._repeats_users_code |= runs_users_code
        return Lengths.of(gradients, step.loss.reshape(()), scale, terms)

    def total(self, values: dict[str, Tensor], epoch: int, lengths: Lengths | None) -> Tensor:
        pairs = zip(self._applied(epoch, lengths), values.values(), strict=True)
        return sum((weight * value for weight, value in pairs), next(iter(values.values())).new_zeros(()))

    def _applied(self, epoch: int, lengths: Lengths | None) -> list[float | Tensor]:
        return [
            lengths.weight_for(place, weight) if lengths and term.is_share else weight
            for place, (term, weight) in enumerate(zip(self.terms, self.weights(epoch), strict=True))
        ]

    def measurements(self, epoch: int, lengths: Lengths) -> dict[str, Tensor]:
        weights = self._applied(epoch, lengths)
        weighted = [weight * length for weight, length in zip(weights, lengths.terms, strict=True)]
        return self.named_measurements(lengths.method, weighted, weights)

    def named_measurements(self, method: Tensor, weighted: list[Tensor], weights: list[Any]) -> dict[str, Tensor]:
        """What gives each term's share, and the weight that a share came to."""
        chosen = zip(self.names, self.terms, weights, strict=False)
        logged = {f"weight/{name}": weight for name, term, weight in chosen if term.is_share}
        return to_log(method, dict(zip(self.names, weighted, strict=False))) | logged

    def check_shares(self, title: str, means: dict[str, float], epoch: int) -> None:
        """After a term's first epoch at its full weight, so that nobody waits for the report to learn of it."""
        for name, term in zip(self.names, self.terms, strict=True):
            # A term with no gradient at all may be waiting for its time.
            if epoch == term.warmup_epochs and (share := means.get(SHARE + name)):
                warn_of_imbalance(title, name, share, epoch)
        if self._repeats_users_code and not epoch:
            log.warning(
                "%s: regularizer.gradient_share runs a hand-written backward pass twice in each step. If that pass "
                "updates any state, give regularizer.weight.",
                title,
            )

    def check_gradients(self, title: str, means: dict[str, float], is_last_epoch: bool) -> None:
        """A term may be waiting for its time, so it is warned of at once, and refused only at the end."""
        weighted = (name for name, term in zip(self.names, self.terms, strict=True) if term.weight)
        for name in (name for name in weighted if name in self._detached):
            has_value = bool(means.get(f"loss/{name}"))
            message = (
                f"{name} has given the model no gradient, and so has changed nothing. Its value must be computed "
                "from the step's features or outputs, and neither it nor the method may detach them"
            )
            if is_last_epoch and has_value and name not in self._had_a_graph:
                raise ValueError(message)
            if (is_last_epoch or has_value) and name not in self._warned_of:
                self._warned_of.add(name)
                log.warning("%s: so far, %s.", title, message)

    def weights(self, epoch: int) -> list[float]:
        """Each term's weight, or its share."""
        return [term.weight * (min(epoch / term.warmup_epochs, 1) if term.warmup_epochs else 1) for term in self.terms]

    def unweighted(
        self, rows: Tensor, outputs: dict[str, Tensor], batch: Batch, **more_context: Any
    ) -> dict[str, Tensor]:
        features = _by_view("features", rows, batch)
        context = Context(
            labels=batch.labels.clone(),
            indices=batch.indices.clone(),
            outputs={name: _by_view(name, output, batch) for name, output in outputs.items()},
            epoch=batch.epoch,
            _unlabelled=batch.unlabelled if self._is_built_in else None,
            **more_context,
        )
        values = {}
        for name, part in zip(self.names, self.parts, strict=True):
            value = part(features, context)
            if not isinstance(value, Tensor) or value.numel() != 1:
                found = f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
                raise TypeError(f"{name} must return a tensor with one value, and returned {found}")
            values[name] = value.reshape(()).to(features)
        return values
