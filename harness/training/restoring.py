"""Loading saved weights into a user's module."""

from typing import Any

import torch
from torch import nn


def restore(module: nn.Module, state: dict[str, Any], device: torch.device) -> None:
    """Also restores a buffer that starts as None or empty, and takes its size from the first batch."""
    for name, saved in state.items():
        path, _, leaf = name.rpartition(".")
        buffers = module.get_submodule(path)._buffers
        if leaf in buffers:
            buffers[leaf] = torch.empty_like(saved, device=device)
    module.load_state_dict(state)
