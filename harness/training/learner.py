"""One run's own part of training: its model, optimisers and step."""

import logging
import math
from collections import defaultdict
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor

from harness.backbones.inputs import Inputs
from harness.backbones.parts import Trunk
from harness.methods.base import Batch, Method, Step, Task
from harness.methods.optimising import set_rate
from harness.recipe import Run
from harness.training.checkpoints import State
from harness.training.profiling import Profile
from harness.training.random_state import reseed
from harness.training.regularization import Regularization
from harness.training.restoring import restore

log = logging.getLogger(__name__)
_CPU = torch.device("cpu")


class DivergedError(ArithmeticError):
    """The loss or the weights are no longer finite."""


def task_of(run: Run, labels: Tensor, known_classes: int, classes: int) -> Task:
    steps = run.steps_per_epoch(len(labels), int((labels >= 0).sum()))
    return Task(labels, known_classes, classes, run.train, run.seed, steps, run.dataset.task)


def build_method(run: Run, task: Task, trunk: Trunk) -> Method:
    """The first weights are drawn on the CPU from the seed alone: twins, and devices, start alike."""
    reseed(_CPU, run.seed, "initialisation")
    method: Method = run.method.build(run.arguments("method"))
    method.attach(task, trunk, trunk.tail(run.backbone))
    return method.to(task.labels.device).eval()


def _moved(state: State, device: torch.device) -> State:
    return {
        name: value.to(device) if isinstance(value, Tensor) else [one.to(device) for one in value]
        for name, value in state.items()
    }


def _parameters(optimizer: torch.optim.Optimizer) -> list[Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _scalar(name: str, value: Any, loss: Tensor) -> Tensor:
    """A user's method may log a plain number or a count."""
    if (term := torch.as_tensor(value)).numel() != 1:
        raise TypeError(f"the term '{name}' must have one value, and has the shape {tuple(term.shape)}")
    return term.reshape(()).to(loss)


def named_losses(loss: Tensor, terms: dict[str, Tensor]) -> dict[str, Tensor]:
    return {"loss": loss} | {f"loss/{name}": value for name, value in terms.items()}


class Learner:
    def __init__(self, run: Run, method: Method) -> None:
        task = method.task
        self.run, self.method, self.device = run, method, task.labels.device
        reseed(_CPU, run.seed, "regularizer initialisation")
        self.regularization = Regularization(run.terms, self.method.tail.width, task.classes, run.seed, self.device)
        self.optimizers = self.method.optimizers() if run.epochs else {}
        if own := [parameter for parameter in self.regularization.parameters() if parameter.requires_grad]:
            self.optimizers["regularizer"] = torch.optim.SGD(own, run.train.lr, run.train.momentum)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=run.train.precision == "fp16")
        self.profile: Profile | None = None
        self._epoch = 0
        self._values: dict[str, list[Tensor]] = defaultdict(list)

    def weights(self) -> State:
        state = {"model": self.method.state_dict(), "regularizers": self.regularization.state_dict()}
        return state | {"classes": self.method.task.classes}

    def state(self) -> State:
        optimizers = {name: optimizer.state_dict() for name, optimizer in self.optimizers.items()}
        return self.weights() | {"optimizers": optimizers, "scaler": self.scaler.state_dict()}

    def load(self, state: State) -> None:
        restore(self.method, state["model"], self.device)
        restore(self.regularization, state["regularizers"], self.device)
        if "optimizers" in state:
            for name, optimizer in self.optimizers.items():
                optimizer.load_state_dict(state["optimizers"][name])
            self.scaler.load_state_dict(state["scaler"])

    def epoch_state(self) -> State:
        """What must be saved besides `state` between two steps of an epoch."""
        return {"method": self.method.epoch_state(), "values": dict(self._values)}

    def resume_epoch(self, state: State) -> None:
        self.method.resume_epoch(_moved(state["method"], self.device))
        self._values.update(_moved(state["values"], self.device))

    def timing(self, purpose: str) -> AbstractContextManager[Any]:
        return self.profile.timing(purpose) if self.profile else nullcontext()

    def batch(self, inputs: Inputs, indices: Tensor, epoch: int, step: int, unlabelled: Tensor) -> Batch:
        return Batch(inputs, self.method.task.labels[indices], indices, epoch, step, unlabelled)

    def step(self, inputs: Inputs, indices: Tensor, epoch: int, step: int, unlabelled: Tensor) -> Tensor:
        """Take one optimiser step, and return the loss before it."""
        method, self._epoch = self.method.train(), epoch
        steps_done = epoch * method.task.steps_per_epoch + step
        reseed(self.device, self.run.seed, "step", steps_done)
        method.schedule(self.optimizers, epoch, step)
        batch = self.batch(inputs, indices, epoch, step, unlabelled)
        result = method.step(batch)
        if not isinstance(result, Step):
            raise TypeError(f"step must return Step(loss, terms, features), and returned {type(result).__name__}")
        terms = {name: _scalar(name, value, result.loss) for name, value in result.terms.items()}
        loss, optimizers = result.loss, [self.optimizers[result.optimizer]]
        if self.run.terms and result.regularized:
            with self.timing("forward"):
                penalty, penalties = self.regularization(result, batch, steps_done)
            if self.profile and penalty.requires_grad:
                with self.timing("backward"):
                    torch.autograd.grad(penalty, result.features, retain_graph=True, allow_unused=True)
            loss, terms = loss + penalty, terms | penalties
            if own := self.optimizers.get("regularizer"):
                set_rate(own, self.rate)
                optimizers.append(own)
        self.scaler.scale(loss).backward(inputs=[one for optimizer in optimizers for one in _parameters(optimizer)])
        self._descend(optimizers, named_losses(loss, terms))
        method.eval()
        return loss.detach()

    def finish_step(self, losses: dict[str, Tensor], epoch: int, step: int) -> None:
        """For a run that has been given its gradients."""
        self.method.schedule(self.optimizers, epoch, step)
        self._descend([self.optimizers["model"]], losses)

    def _descend(self, optimizers: list[torch.optim.Optimizer], losses: dict[str, Tensor]) -> None:
        """The gradients are freed at once, so that a cohort holds one run's at a time."""
        for optimizer in optimizers:
            if any(parameter.grad is not None for parameter in _parameters(optimizer)):
                self.scaler.step(optimizer)
                optimizer.zero_grad()
        self.scaler.update()
        for name, value in losses.items():
            self._values[name].append(value.detach())

    @property
    def rate(self) -> float:
        return self.optimizers["model"].param_groups[0]["lr"]

    def end_epoch(self) -> dict[str, float]:
        """The epoch's mean losses. They are read only here, so that no step waits for the device."""
        self.method.end_epoch()
        read = torch.stack([torch.stack(values).mean() for values in self._values.values()]).tolist()
        means = dict(zip(self._values, read, strict=True))
        self._values.clear()
        if not all(map(math.isfinite, means.values())) or not self.is_finite():
            raise DivergedError
        for name in self.regularization.newly_detached(means, is_last_epoch=self._epoch + 1 == self.run.epochs):
            log.warning(
                "%s: up to epoch %d, %s has given the model no gradient, and so has changed nothing. Its value must be "
                "computed from the features or the context's outputs, without detach(), item() or NumPy.",
                *(self.run, self._epoch + 1, name),
            )
        return means | {"lr": self.rate}

    def is_finite(self) -> bool:
        filled = (parameter.detach() for parameter in self.method.parameters() if parameter.numel())
        extremes = [extreme for parameter in filled for extreme in parameter.aminmax()]
        return bool(torch.stack(extremes).isfinite().all())
