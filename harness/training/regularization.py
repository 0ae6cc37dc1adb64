"""Adding a run's regularizers to any method's step."""

from typing import Any

import torch
from torch import Tensor, nn

from harness.methods.base import Batch, Step
from harness.randomness import derived_seed
from harness.recipe.runs import Term
from harness.regularizers import Context
from harness.regularizers.spectral import Spectral


def build_term(term: Term, feature_dim: int, classes: int) -> nn.Module:
    supplied = {"feature_dim": feature_dim, "num_classes": classes}
    asked_for = getattr(term.component, "supplied", ())
    return term.component.build(term.arguments, **{name: supplied[name] for name in asked_for})


def _depends_on(value: Tensor, sources: list[Tensor]) -> bool:
    """This follows the graph and computes nothing. A term's own parameters would satisfy `requires_grad`."""
    wanted = {source.grad_fn for source in sources} - {None}
    seen, waiting = set(), [value.grad_fn]
    while waiting:
        if (node := waiting.pop()) in wanted:
            return True
        if node is not None and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return False


class Regularization(nn.Module):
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
        self._accounted_for: set[str] = set()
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
        if step.features.requires_grad:
            for name in values.keys() - self._accounted_for:
                self._detached.add(name)
                if _depends_on(values[name], [step.features, *step.outputs.values()]):
                    self._detached.remove(name)
                    self._accounted_for.add(name)
        total = step.features.new_zeros(())
        for weight, value in zip(self.weights(batch.epoch), values.values(), strict=True):
            total = total + weight * value
        return total, values

    def newly_detached(self, means: dict[str, float], is_last_epoch: bool) -> list[str]:
        """The terms that have given no gradient so far, each once. One that is 0 may be waiting for its time."""
        weighted = (name for name, term in zip(self.names, self.terms, strict=True) if term.weight)
        found = [name for name in weighted if name in self._detached and (is_last_epoch or means.get(f"loss/{name}"))]
        self._detached.difference_update(found)
        self._accounted_for.update(found)
        return found

    def weights(self, epoch: int) -> list[float]:
        return [term.weight * (min(epoch / term.warmup_epochs, 1) if term.warmup_epochs else 1) for term in self.terms]

    def unweighted(
        self, rows: Tensor, outputs: dict[str, Tensor], batch: Batch, **more_context: Any
    ) -> dict[str, Tensor]:
        features = rows.unflatten(0, (2, -1))
        context = Context(
            labels=batch.labels.clone(),
            indices=batch.indices.clone(),
            outputs={name: output.unflatten(0, (2, -1)) for name, output in outputs.items()},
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
