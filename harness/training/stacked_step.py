"""Stepping like runs as one batch, for a GPU, where launching a run's many small kernels takes longer than they do.

The runs' weights are stacked for the step, and the method's own code is mapped over them. Each run keeps its
weights, optimiser and checkpoint. The sums come in another order, so results differ from a lone run's by rounding.
"""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import groupby, zip_longest
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from harness.methods import Batch, Method, Step
from harness.regularizers import BIA, IsoEnt, IsoFrob, VICReg
from harness.training.feature_gradients import FeatureGradients
from harness.training.gradient_shares import MEASURED_EVERY, Lengths
from harness.training.trainer import Trainer, named_losses
from harness.utils.files import digest

# The others keep state or are a user's, whose code may branch on values, draw random numbers or raise.
_STACKABLE = (BIA, IsoEnt, IsoFrob, VICReg)
# A stack's weights take at most this share of a GPU's memory, and its whole step about four times as much.
_MEMORY_SHARE = 0.025
_BYTES_ELSEWHERE = 2**30


def stacks(trainers: list[Trainer]) -> list[list[Trainer]]:
    """The runs that can step together, once their epoch has begun."""
    alike: dict[str, list[Trainer]] = defaultdict(list)
    for trainer in sorted(filter(_is_stackable, trainers), key=_regularizers):
        run = trainer.run
        shapes = [tensor.shape for tensor in _tensors(trainer)]
        settings = [run.method.name, run.arguments("method"), run.section("backbone"), run.train.batch_size]
        alike[digest([settings, shapes])].append(trainer)
    found = []
    for group in alike.values():
        count = -(-len(group) // _most_in_a_stack(group[0]))
        found += [group[len(group) * place // count : len(group) * (place + 1) // count] for place in range(count)]
    return [stack for stack in found if len(stack) > 1]


def _is_stackable(trainer: Trainer) -> bool:
    """A run with blocks that work on every token keeps a GPU busy by itself. Only trained weights are stacked."""
    method = trainer.method
    frozen = [name for name, parameter in method.named_parameters() if not parameter.requires_grad]
    has_state = type(method).after_step is not Method.after_step or any(True for _ in method.buffers())
    has_state |= any(not name.startswith("tail.") for name in frozen) or bool(frozen and trainer.run.start)
    is_light = trainer.run.method.declared.is_stackable and method.tail.is_light and not has_state
    return is_light and all(type(part) in _STACKABLE for part in trainer.regularization.parts)


def _regularizers(trainer: Trainer) -> str:
    """Equal for the runs whose terms differ in weight and warm-up at most."""
    return digest([[term.component.portable_name, term.arguments] for term in trainer.run.terms])


def _tensors(trainer: Trainer) -> list[Tensor]:
    state = trainer.epoch_state or {}
    kept = (one for value in state.values() for one in (value if isinstance(value, list) else [value]))
    return [*trainer.method.parameters(), *filter(torch.is_tensor, kept)]


def _most_in_a_stack(trainer: Trainer) -> int:
    room: float = _BYTES_ELSEWHERE
    if trainer.device.type == "cuda":
        room = _MEMORY_SHARE * torch.cuda.get_device_properties(trainer.device).total_memory
    return max(int(room // sum(tensor.nbytes for tensor in _tensors(trainer))), 1)


def backward_together(trainers: list[Trainer], batch: Batch) -> list[dict[str, Tensor]]:
    """Give each run its gradients, and return its losses. `batch` is any one's. If this raises, no run has changed."""
    methods, leader = [trainer.method for trainer in trainers], trainers[0].method
    trained = [{name: one for name, one in method.named_parameters() if one.requires_grad} for method in methods]
    with torch.no_grad():
        weights, kept = _stacked(trained), _stacked([dict(trainer.epoch_state or {}) for trainer in trainers])
    leaves = [weight.requires_grad_() for weight in weights.values()]
    labels = torch.stack([method.task.labels for method in methods])[:, batch.indices]

    def step(own_weights: dict[str, Tensor], own_kept: dict[str, Any], own_labels: Tensor) -> tuple[Any, ...]:
        named = {f"method.{name}": weight for name, weight in own_weights.items()}
        result = functional_call(_Stepping(leader), named, replace(batch, labels=own_labels, state=own_kept))
        return result.loss, result.terms, result.features, result.outputs

    try:
        leader.train()
        losses, terms, features, outputs = vmap(step)(weights, kept, labels)
    finally:
        leader.eval()
    penalties, own_terms = _penalties(trainers, losses, features, outputs, batch)
    losses = losses + penalties
    scaled = [trainer.scaler.scale(loss) for trainer, loss in zip(trainers, losses, strict=True)]
    gradients = torch.autograd.grad(torch.stack(scaled).sum(), leaves)
    for name, stacked in zip(weights, [gradient.contiguous() for gradient in gradients], strict=True):
        for own, gradient in zip(trained, stacked, strict=True):
            own[name].grad = gradient
    return [
        named_losses(loss, shared) | own
        for loss, shared, own in zip(losses.detach(), _unstacked(terms, len(trainers)), own_terms, strict=True)
    ]


def _unweighted(trainers: list[Trainer], features: Tensor, outputs: dict[str, Tensor], batch: Batch) -> list[Tensor]:
    """Every run's first term, then every run's second, and so on. A run that has no such term has 0."""
    groups = [[trainer.regularization for trainer in group] for _, group in groupby(trainers, _regularizers)]
    sizes, most = [*map(len, groups)], max(len(group[0].terms) for group in groups)
    outputs_by_group = {name: output.split(sizes) for name, output in outputs.items()}
    columns = []
    for number, (group, own) in enumerate(zip(groups, features.split(sizes), strict=True)):
        own_outputs = {name: parts[number] for name, parts in outputs_by_group.items()}
        values = vmap(partial(group[0].unweighted, batch=batch))(own, own_outputs) if group[0].terms else {}
        columns.append([*values.values(), *(own.new_zeros(len(group)) for _ in range(most - len(values)))])
    return [torch.cat(row) for row in zip(*columns, strict=True)]


def _penalties(
    trainers: list[Trainer], losses: Tensor, features: Tensor, outputs: dict[str, Tensor], batch: Batch
) -> tuple[Tensor, list[dict[str, Tensor]]]:
    """Each run's weighted sum, and what is logged of its terms."""
    every, total = [trainer.regularization for trainer in trainers], features.new_zeros(len(trainers))
    if not (values := _unweighted(trainers, features, outputs, batch)):
        return total, [{} for _ in trainers]
    weights = _by_term([one.weights(batch.epoch) for one in every], values[0])
    has_shares, is_logged, lengths = any(one.has_shares for one in every), batch.step % MEASURED_EVERY == 0, None
    if has_shares or is_logged:
        lengths = _lengths(trainers, losses, features, values, are_needed=has_shares)
    if lengths and has_shares:
        are_shares = _by_term([[term.is_share for term in one.terms] for one in every], values[0])
        weights = [
            lengths.weight_for(place, weight).where(is_share > 0, weight)
            for place, (weight, is_share) in enumerate(zip(weights, are_shares, strict=True))
        ]
    for weight, value in zip(weights, values, strict=True):
        total = total + weight * value
    logged = [
        {f"loss/{name}": value for name, value in zip(one.names, own, strict=False)}
        for one, own in zip(every, _by_run(values), strict=True)
    ]
    if lengths and is_logged:
        weighted = [weight * length for weight, length in zip(weights, lengths.terms, strict=True)]
        by_run = zip(lengths.method.unbind(), _by_run(weighted), _by_run(weights), strict=True)
        for one, own, measured in zip(every, logged, by_run, strict=True):
            own |= one.named_measurements(*measured) if one.terms else {}
    return total, logged


def _lengths(
    trainers: list[Trainer], losses: Tensor, features: Tensor, values: list[Tensor], are_needed: bool
) -> Lengths | None:
    gradients = FeatureGradients(losses, features)
    if gradients.exist and not gradients.run_users_code(values):
        scales = [trainer.scaler.scale(one) for trainer, one in zip(trainers, torch.ones_like(losses), strict=True)]
        return Lengths.of(gradients, losses, torch.stack(scales), values)
    if are_needed:
        raise ValueError("their gradient shares cannot be measured together")
    return None


def _by_term(runs: list[list[Any]], like: Tensor) -> list[Tensor]:
    """From each run's numbers to each term's, on the device, without waiting for it."""
    rows = torch.tensor([*zip_longest(*runs, fillvalue=0)], dtype=like.dtype)
    return list(rows.to(like.device, non_blocking=True))


def _by_run(terms: list[Tensor]) -> list[list[Tensor]]:
    return [list(own) for own in zip(*(term.detach().unbind() for term in terms), strict=True)]


class _Stepping(nn.Module):
    """`functional_call` calls a module's `forward`."""

    def __init__(self, method: Method) -> None:
        super().__init__()
        self.method = method

    def forward(self, batch: Batch) -> Step:
        return self.method.step(batch)


def _stacked(states: list[dict[str, Any]]) -> dict[str, Any]:
    """Each value is a tensor, or a list of them."""
    columns = {name: [state[name] for state in states] for name in states[0]}
    return {
        name: [*map(torch.stack, zip(*column, strict=True))] if isinstance(column[0], list) else torch.stack(column)
        for name, column in columns.items()
    }


def _unstacked(values: dict[str, Tensor], count: int) -> list[dict[str, Tensor]]:
    columns = {name: value.detach().unbind() for name, value in values.items()}
    return [{name: column[place] for name, column in columns.items()} for place in range(count)]
