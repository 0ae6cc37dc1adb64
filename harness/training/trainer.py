"""One run's own part of training: the hooks around an epoch, and a step from its batch to its optimiser."""

import math
from collections import defaultdict
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor

from harness.backbones.inputs import Inputs
from harness.methods import Batch, Epoch, Group, Method, Optimizer, Step
from harness.methods.given import CLASSES
from harness.recipe import Run
from harness.runtime.random_state import reseed
from harness.training.checkpoints import State
from harness.training.gradient_checks import refuse_unoptimised
from harness.training.gradient_shares import MEASURED_EVERY, with_shares
from harness.training.optimization import MODEL, ScheduledOptimizer, optimizers_of
from harness.training.plain_state import encoded, is_plain, on_device
from harness.training.profiling import Profile
from harness.training.regularization import Regularization
from harness.training.restoring import restore

_REGULARIZER = "regularizer"


class DivergedError(ArithmeticError):
    """The loss or the weights are no longer finite."""


class Trainer:
    """`epoch_state` is what the method's `begin_epoch` returned, and None between epochs."""

    def __init__(self, run: Run, method: Method, classes: int) -> None:
        self.run, self.method, self.classes, self.device = run, method, classes, method.task.labels.device
        reseed(torch.device("cpu"), run.seed, "regularizer initialisation")
        self.regularization = Regularization(run.terms, method.tail.width, classes, run.seed, self.device)
        self.regularization.features_train = any(parameter.requires_grad for parameter in method.tail.parameters())
        if any("num_classes" in getattr(term.component, "supplied", ()) for term in run.terms):
            method.task.disclosed.add(CLASSES)
        self.optimizers = optimizers_of(method) if run.epochs else {}
        if own := [parameter for parameter in self.regularization.parameters() if parameter.requires_grad]:
            groups = [Group(own, weight_decay=0.0)]
            self.optimizers[_REGULARIZER] = ScheduledOptimizer(Optimizer(), groups, run.train, fused=False)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=run.train.precision == "fp16")
        self.profile: Profile | None = None
        self.epoch_state: Mapping[str, Any] | None = None
        # A checkpoint within the epoch would lose what `begin_epoch` has put into attributes or into objects.
        self.can_pause_within_epoch = not run.train.profile
        self._idle_optimizers = self.optimizers.keys() - {MODEL, _REGULARIZER}
        self._losses: dict[str, list[Tensor]] = defaultdict(list)

    def begin_epoch(self, epoch: int, features: Tensor | None) -> None:
        reseed(self.device, self.run.seed, "begin epoch", epoch)
        before = dict(vars(self.method))
        with torch.no_grad():
            state = self.method.begin_epoch(Epoch(epoch, features))
        if not isinstance(state, Mapping | None):
            raise TypeError(f"begin_epoch must return a dict or None, and returned {type(state).__name__}")
        self.epoch_state = state or {}
        for optimizer in self.optimizers.values():
            optimizer.begin_epoch(epoch)
        self.can_pause_within_epoch &= is_plain(encoded(dict(self.epoch_state)))
        self.can_pause_within_epoch &= all(before.get(name) is value for name, value in vars(self.method).items())

    def batch(self, inputs: Inputs, indices: Tensor, epoch: int, step: int, unlabelled: Tensor) -> Batch:
        """The arguments are the cohort's, so the run gets copies, which it may change."""
        labels, state = self.method.task.labels[indices], self.epoch_state or {}
        return Batch(inputs.for_one_run(), labels, indices.clone(), epoch, step, unlabelled.clone(), state)

    def step(self, batch: Batch) -> Tensor:
        """Take one optimiser step, and return the loss before it."""
        steps_done = batch.epoch * self.method.task.steps_per_epoch + batch.step
        reseed(self.device, self.run.seed, "step", steps_done)
        result = self.method.train().step(batch)
        if not isinstance(result, Step):
            raise TypeError(f"step must return Step(loss, terms, features), and returned {type(result).__name__}")
        loss, names = result.loss, _optimizers_named(result)
        terms = {name: _scalar(name, value, loss) for name, value in result.terms.items()}
        if not batch.step:
            refuse_unoptimised(self.method, self.parameters(), loss)
        measured: dict[str, Tensor] = {}
        if self.run.terms and result.regularized:
            penalty, penalties, measured = self._penalty(result, batch, steps_done)
            loss, terms = loss + penalty, terms | penalties
            names += [_REGULARIZER] if _REGULARIZER in self.optimizers else []
        self._backward(loss, names)
        self.descend(batch.epoch, batch.step, named_losses(loss, terms) | measured, names)
        self.method.after_step(batch)
        self.method.eval()
        return loss.detach()

    def _backward(self, loss: Tensor, names: list[str]) -> None:
        self.scaler.scale(loss).backward(inputs=[one for name in names for one in self.optimizers[name].parameters])

    def _take_steps_after_epoch(self, epoch: int) -> None:
        """They have the learning rate of the epoch's last batch, and no regularizer."""
        reseed(self.device, self.run.seed, "steps after epoch", epoch)
        for step in self.method.train().steps_after_epoch(epoch):
            terms = {f"loss/{name}": _scalar(name, value, step.loss) for name, value in step.terms.items()}
            self._backward(step.loss, names := _optimizers_named(step))
            self.descend(epoch, self.method.task.steps_per_epoch - 1, terms | {"loss/after_epoch": step.loss}, names)
        self.method.eval()

    def _penalty(
        self, step: Step, batch: Batch, steps_done: int
    ) -> tuple[Tensor, dict[str, Tensor], dict[str, Tensor]]:
        """The regularizers' weighted sum, each unweighted term, and what is logged of their gradients."""
        regularization, lengths = self.regularization, None
        is_logged = len(self._losses.get(f"loss/{regularization.names[0]}", ())) % MEASURED_EVERY == 0
        with self.timing("forward"):
            values = regularization(step, batch, steps_done)
        if is_logged or regularization.has_shares:
            with self.timing("forward" if regularization.has_shares else "shares"):
                lengths = regularization.measure(step, values, self.scaler.scale(step.loss.new_ones(())))
        penalty = regularization.total(values, batch.epoch, lengths)
        if self.profile and penalty.requires_grad:
            with self.timing("backward"):
                torch.autograd.grad(penalty, step.features, retain_graph=True, allow_unused=True)
        return penalty, values, regularization.measurements(batch.epoch, lengths) if lengths and is_logged else {}

    def descend(self, epoch: int, step: int, losses: dict[str, Tensor], names: list[str]) -> None:
        """Step the optimisers with these names, whose gradients are in place. A regularizer has the model's rate."""
        for name, optimizer in self.optimizers.items():
            source = self.optimizers[MODEL] if name == _REGULARIZER else optimizer
            optimizer.set_learning_rate(source.learning_rate_at(epoch, step))
        for name in names:
            self.optimizers[name].step(self.scaler)
        self.scaler.update()
        self._idle_optimizers.difference_update(names)
        for name, value in losses.items():
            self._losses[name].append(value.detach())

    def end_epoch(self, epoch: int) -> dict[str, float]:
        """Give the epoch's metrics. Its losses are read only here, so that no step waits for the device."""
        self._take_steps_after_epoch(epoch)
        reseed(self.device, self.run.seed, "end epoch", epoch)
        with torch.no_grad():
            own = {f"method/{name}": float(value) for name, value in (self.method.end_epoch() or {}).items()}
        read = torch.stack([torch.stack(values).mean() for values in self._losses.values()]).tolist()
        means = with_shares(dict(zip(self._losses, read, strict=True)))
        self._losses.clear()
        self.epoch_state = None
        if not all(map(math.isfinite, means.values())) or not self.is_finite():
            raise DivergedError
        self.regularization.check_gradients(str(self.run), means, is_last_epoch=epoch + 1 == self.run.epochs)
        self.regularization.check_shares(str(self.run), means, epoch)
        if self._idle_optimizers and epoch + 1 == self.run.epochs:
            name = min(self._idle_optimizers)
            raise ValueError(f"no step named the optimiser '{name}'. Return Step(..., optimizer=('model', '{name}'))")
        last_step = self.method.task.steps_per_epoch - 1
        return means | own | {"lr": self.optimizers[MODEL].learning_rate_at(epoch, last_step)}

    def parameters(self) -> list[torch.nn.Parameter]:
        """Those of the tail, the heads and the regularizers that an optimiser moves."""
        return [parameter for optimizer in self.optimizers.values() for parameter in optimizer.parameters]

    def is_finite(self) -> bool:
        filled = (parameter.detach() for parameter in self.method.parameters() if parameter.numel())
        extremes = [extreme for parameter in filled for extreme in parameter.aminmax()]
        return bool(torch.stack(extremes).isfinite().all())

    def timing(self, purpose: str) -> AbstractContextManager[Any]:
        return self.profile.timing(purpose) if self.profile else nullcontext()

    def weights(self) -> State:
        state = {"model": self.method.state_dict(), "regularizers": self.regularization.state_dict()}
        task = self.method.task
        return state | {"classes": self.classes, "disclosed": sorted(task.disclosed), "asked": sorted(task.asked)}

    def state(self) -> State:
        optimizers = {name: optimizer.torch.state_dict() for name, optimizer in self.optimizers.items()}
        within = self.epoch_state is not None and {"method": dict(self.epoch_state), "values": dict(self._losses)}
        progress = {"within_epoch": within, "idle_optimizers": sorted(self._idle_optimizers)}
        return self.weights() | {"optimizers": optimizers, "scaler": self.scaler.state_dict()} | progress

    def load(self, state: State) -> None:
        """Take up what `weights` or `state` gave."""
        restore(self.method, state["model"], self.device)
        restore(self.regularization, state["regularizers"], self.device)
        self.method.task.disclosed.update(state.get("disclosed", ()))
        self.method.task.asked.clear()  # an authors' rule may go back to an earlier epoch
        self.method.task.asked.update(state.get("asked", ()))
        if "optimizers" in state:
            for name, optimizer in self.optimizers.items():
                optimizer.torch.load_state_dict(state["optimizers"][name])
            self.scaler.load_state_dict(state["scaler"])
            self._idle_optimizers = set(state.get("idle_optimizers", ()))
        if within := on_device(state.get("within_epoch"), self.device):
            self.epoch_state = within["method"]
            self._losses.update(within["values"])


def _optimizers_named(step: Step) -> list[str]:
    return [step.optimizer] if isinstance(step.optimizer, str) else [*step.optimizer]


def named_losses(loss: Tensor, terms: dict[str, Tensor]) -> dict[str, Tensor]:
    return {"loss": loss} | {f"loss/{name}": value for name, value in terms.items()}


def _scalar(name: str, value: Any, loss: Tensor) -> Tensor:
    """A user's method may log a plain number or a count."""
    if (term := torch.as_tensor(value)).numel() != 1:
        raise TypeError(f"the term '{name}' must have one value, and has the shape {tuple(term.shape)}")
    return term.reshape(()).to(loss)
