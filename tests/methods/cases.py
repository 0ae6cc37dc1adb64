"""Putting a reference case's numbers into the real method classes."""

from dataclasses import fields, is_dataclass

import torch
from torch import nn

from harness.backbones.inputs import Inputs
from harness.methods import Batch, Task
from harness.methods.heads import Directions
from harness.recipe import Run
from harness.recipe.components import built_in
from harness.recipe.schema import TrainSettings
from harness.training.optimization import ScheduledOptimizer
from harness.training.trainer import Trainer
from tests.parity import assert_matches, tensor

OUR_NAMES = {
    "tau_u": "unsup_temperature",
    "tau_s": "sup_temperature",
    "tau_p": "student_temperature",
    "tau_t_start": "teacher_temperature_start",
    "tau_t_end": "teacher_temperature_end",
    "warmup_epochs": "teacher_warmup_epochs",
    "memax_weight": "entropy_weight",
    "k": "neighbours",
    "border": "patch_border",
    "lr_prompt": "prompt_lr",
    "lr_model": "lr",
    "tau_t": "teacher_temperature_end",
    "tau_o": "detector_temperature",
    "tau_c": "concept_temperature",
    "ratio_start": "hard_share_start",
    "ratio_end": "hard_share_end",
    "cov_weight": "covariance_weight",
    "head_factor": "head_lr_scale",
    "n_negatives": "contrasted",
}


def settings_for(kind, params, our_names=OUR_NAMES):
    names = [field.name for field in fields(kind)] if is_dataclass(kind) else built_in("method")[kind.name].settings
    renamed = {our_names.get(name, name): value for name, value in params.items()}
    return {name: renamed[name] for name in names if name in renamed}


def made(kind, case, **more):
    return kind(**settings_for(kind, case.params) | more)


def build(method, task, tail, trunk=None):
    method.task, method.trunk, method.tail = task, trunk, tail
    method.build()
    return method


def learning_rates(method, train, epochs):
    """The model's learning rate at the start of each of these epochs."""
    optimizer = ScheduledOptimizer(method.build_optimizers()["model"], [], train)
    return [optimizer.learning_rate_at(epoch, 0) for epoch in epochs]


def task_for(params, images=2, classes=2, **defaults):
    train = TrainSettings(**defaults | settings_for(TrainSettings, params) | {"batch_size": images})
    steps = params.get("steps_per_epoch", 1)
    return Task(torch.full((images * steps,), -1), 1, classes, train, 0, steps)


class Passthrough(nn.Module):
    """A tail for cases that give the backbone's features."""

    has_batch_norm = False

    def __init__(self, width):
        super().__init__()
        self.width = width

    def forward(self, inputs):
        return inputs.values


def with_head(kind, case):
    """The method with the case's head, and that head's parameters under the case's names."""
    given = {name: tensor(values) for name, values in case.inputs.items()}
    sizes = {"hidden_dim": len(given["W1"]), "projection_dim": len(given["W3"]), "output_dim": len(given["V"])}
    method = kind(**settings_for(kind, case.params | sizes))
    build(method, task_for(case.params, len(given["labels"]), len(given["V"])), Passthrough(given["h"].shape[1]))
    method.double()
    parameters = {"V": next(part for part in method.modules() if isinstance(part, Directions)).weight}
    for number, layer in enumerate(method.projector[::2], start=1):
        parameters |= {f"W{number}": layer.weight, f"b{number}": layer.bias}
    for name, parameter in parameters.items():
        parameter.data.copy_(given[name])
    return method, parameters


def leaves_of(case):
    """Its inputs but for the labels, ready for gradients."""
    return {name: tensor(values, grad=True) for name, values in case.inputs.items() if name != "labels"}


def labels_of(case):
    return torch.tensor(case.inputs["labels"])


def unlabelled_in(labels):
    return (labels < 0).nonzero()[:, 0]


def batch_of(case, rows, step=0, state=None):
    labels, epoch = labels_of(case), case.params.get("epoch", 0)
    return Batch(Inputs(rows), labels, torch.arange(len(labels)), epoch, step, unlabelled_in(labels), state or {})


def assert_loss(case, loss, terms=None, **leaves):
    """The loss, the terms that the case lists, and the gradient of each named leaf."""
    expected = case.expected
    assert_matches(loss, expected["total" if "total" in expected else "loss"])
    for name, value in (terms or {}).items():
        assert_matches(value, expected[name])
    gradients = torch.autograd.grad(loss, list(leaves.values()), materialize_grads=True) if leaves else ()
    for name, gradient in zip(leaves, gradients, strict=True):
        assert_matches(gradient, expected[f"grad_{name}"])


def losses_of_training(method, case, rows, features_before_epoch=None):
    """Step the method through the training loop's own trainer, on one repeated batch."""
    labels = labels_of(case)
    method.task.labels[: len(labels)] = labels
    trainer = Trainer(Run({"method.name": method.name}, 0), method, method.task.classes)
    losses = []
    for epoch in range(case.params["epochs"]):
        trainer.begin_epoch(epoch, features_before_epoch)
        steps = range(case.params["steps_per_epoch"])
        given = Inputs(rows), torch.arange(len(labels))
        losses += [trainer.step(trainer.batch(*given, epoch, step, unlabelled_in(labels))).item() for step in steps]
    return losses
