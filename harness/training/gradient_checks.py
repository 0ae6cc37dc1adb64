"""Following a value's gradient without computing it, to notice what would never train."""

from collections.abc import Container, Iterable, Iterator
from typing import Any

from torch import Tensor, nn


def graph_of(value: Tensor, until: Container[Any] = ()) -> Iterator[Any]:
    """Yield each node that the value's gradient would pass through before those of `until`. This computes nothing."""
    seen, waiting = set(), [value.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen and node not in until:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
            yield node


def refuse_unoptimised(method: nn.Module, optimised: Iterable[nn.Parameter], loss: Tensor) -> None:
    """A layer that was made after `build`, or is kept in a plain list, would keep its first values."""
    known, used = set(optimised), (getattr(node, "variable", None) for node in graph_of(loss))
    for stray in (one for one in used if isinstance(one, nn.Parameter) and one not in known):
        if name := next((name for name, parameter in method.named_parameters() if parameter is stray), None):
            raise ValueError(f"{name} is in no optimiser, so it would never train. Make or unfreeze it in build")
        raise ValueError(
            f"the loss depends on a parameter of shape {tuple(stray.shape)} that the method does not hold, so it "
            "would never train. Keep its layer in an attribute or an nn.ModuleList, or freeze it"
        )
