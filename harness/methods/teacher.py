"""A frozen copy of some of a method's modules."""

import copy
from typing import Any, Self

import torch
from torch import nn


class Teacher(nn.ModuleList):
    """Frozen copies of `students`, which stay in evaluation mode. Calling it applies them one after another.

    A teacher of the tail reads the same inputs as the student, so it costs no pass through the trunk. In a method
    that starts from an earlier stage, it begins as its students then are, unless `continue_from` gives it weights.

    Example:
        self.teacher = Teacher(self.tail, self.head)   # in build
        targets = self.teacher(batch.inputs)           # in step
        self.teacher.follow(0.99)                      # in after_step
    """

    def __init__(self, *students: nn.Module) -> None:
        super().__init__(copy.deepcopy(students))
        self._students = students  # a tuple, so that their weights are not saved twice
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    @torch.no_grad()
    def forward(self, inputs: Any) -> Any:
        for module in self:
            inputs = module(inputs)
        return inputs

    @torch.no_grad()
    def follow(self, momentum: float) -> None:
        """Keep this share of each weight and take the rest from the student. Buffers are copied."""
        for module, student in zip(self, self._students, strict=True):
            for own, theirs in zip(module.parameters(), student.parameters(), strict=True):
                own.mul_(momentum).add_(theirs, alpha=1 - momentum)
            for buffer, their_buffer in zip(module.buffers(), student.buffers(), strict=True):
                buffer.copy_(their_buffer)
