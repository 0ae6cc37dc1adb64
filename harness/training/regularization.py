"""Adding a run's regularizers to any method's step."""

import logging
from typing import Any

import torch
from torch import Tensor, nn

from harness.methods import Batch, Step
from harness.recipe.runs import Term
from harness.regularizers import Context
from harness.regularizers.spectral import Spectral
from harness.runtime.randomness import derived_seed
from harness.training.gradient_checks import graph_of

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
        names = [term.component.portable_name for term in terms]
        self.names = [name if names.count(name) == 1 else f"{name}_{place + 1}" for place, name in enumerate(names)]

    def avoid_decompositions(self) -> None:
        for part in self.modules():
            if isinstance(part, Spectral):
                part.iterates = True

    def forward(self, step: Step, batch: Batch, steps_done: int) -> tuple[Tensor, dict[str, Tensor]]:
        """The weighted sum, and each unweighted term."""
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
        total = step.features.new_zeros(())
        for weight, value in zip(self.weights(batch.epoch), values.values(), strict=True):
            total = total + weight * value
        return total, values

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
