"""Handing each of an epoch's batches to the runs whose turn it is. Nothing here makes the host wait for the device."""

import logging

import numpy as np
import torch
from torch import Tensor

from harness.backbones.inputs import Inputs
from harness.runtime.devices import Machine
from harness.runtime.faults import is_out_of_memory
from harness.training.cohort_member import Member
from harness.training.optimization import MODEL
from harness.training.stacked_step import backward_together, stacks
from harness.utils.text import count

log = logging.getLogger(__name__)


class Stepper:
    """`draws` has the image at each position of the epoch, and `labelled` whether it is."""

    def __init__(
        self, members: list[Member], epoch: int, draws: np.ndarray, labelled: np.ndarray, machine: Machine
    ) -> None:
        self._members, self._epoch = members, epoch
        self._indices = torch.from_numpy(draws).to(machine.device)
        self._unlabelled = torch.from_numpy(np.flatnonzero(~labelled)).to(machine.device)
        self._unlabelled_before = np.concatenate([[0], np.cumsum(~labelled)])
        # One that was stopped after its last step has nothing left of its epoch to stack.
        owners = {member.trainer: member for member in members if not (machine.exact or member.metrics)}
        self._stacks = [[owners[trainer] for trainer in stack] for stack in stacks(list(owners))]

    def step(self, size: int, step: int, inputs: Inputs) -> None:
        """For the runs with this batch size whose next step it is."""
        first, end = step * size, min((step + 1) * size, len(self._indices))
        unlabelled = self._unlabelled[self._unlabelled_before[first] : self._unlabelled_before[end]] - first
        given = (inputs, self._indices[first:end], self._epoch, step, unlabelled)

        def is_due(member: Member) -> bool:
            is_next = member.active and (member.run.train.batch_size, member.step) == (size, step)
            return is_next and step < member.steps_per_epoch

        for stack in self._stacks:
            if len(due := list(filter(is_due, stack))) > 1:
                self._together(due, given)
        for member in filter(is_due, self._members):
            with member.guarded():
                member.trainer.step(member.trainer.batch(*given))
                member.step += 1

    def _together(self, members: list[Member], given: tuple[Inputs, Tensor, int, int, Tensor]) -> None:
        trainers = [member.trainer for member in members]
        batch = trainers[0].batch(*given)
        try:
            losses = backward_together(trainers, batch)
        except Exception as error:
            if is_out_of_memory(error):
                raise
            # If it is one run's fault, that run will meet it again by itself.
            log.warning("%s could not step together, and will step one by one: %s", count(len(members), "run"), error)
            self._stacks = [stack for stack in self._stacks if members[0] not in stack]
            return
        for member, own in zip(members, losses, strict=True):
            with member.guarded():
                member.trainer.descend(batch.epoch, batch.step, own, [MODEL])
                member.step += 1
