"""The length of a loss's gradient at a step's features. It takes a backward pass through the head, not the tail."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction
from torch.autograd.graph import GradientEdge, get_gradient_edge

from harness.training.gradient_checks import graph_of


class FeatureGradients:
    """Of one run's loss, or of stacked runs' losses, which have the runs along their first axis."""

    def __init__(self, loss: Tensor, features: Tensor) -> None:
        self._loss = loss
        self._edges = _read_by(loss, features) if features.requires_grad else []

    @property
    def exist(self) -> bool:
        return bool(self._edges)

    def run_users_code(self, values: Sequence[Tensor]) -> bool:
        """A hand-written backward pass may update a memory bank or free its buffers, and so mind being repeated."""
        below = {edge.node for edge in self._edges}
        nodes = (node for value in (self._loss, *values) for node in graph_of(value, until=below))
        return any(isinstance(node, BackwardCFunction) for node in nodes)

    def length(self, value: Tensor, scale: Tensor | None = None) -> Tensor:
        """For each run. `scale` keeps a gradient from vanishing in float16, and is divided out again."""
        scale, lengths = torch.ones_like(value) if scale is None else scale, [torch.zeros_like(value)]
        if value.requires_grad and self.exist:
            gradients = torch.autograd.grad(value, self._edges, scale, retain_graph=True, allow_unused=True)
            for gradient in (gradient for gradient in gradients if gradient is not None):
                if gradient.shape[: value.ndim] != value.shape:
                    raise ValueError("the features' gradient cannot be divided among the runs")
                lengths.append(gradient.to(value.dtype).reshape(*value.shape, -1).norm(dim=-1))
        return torch.stack(lengths).norm(dim=0) / scale


def _read_by(loss: Tensor, features: Tensor) -> list[GradientEdge]:
    """The features, or what they were made from if the loss reads that: a method may reshape or join its views."""
    used, seen = set(graph_of(loss)), set()

    def nearest(node: Any, output: int) -> Iterator[GradientEdge]:
        if node is None or (node, output) in seen:
            return
        seen.add((node, output))
        if node in used:
            yield GradientEdge(node, output)
        else:
            for earlier in node.next_functions:
                yield from nearest(*earlier)

    own = get_gradient_edge(features)
    return [own] if own.node in used else list(nearest(own.node, own.output_nr))
