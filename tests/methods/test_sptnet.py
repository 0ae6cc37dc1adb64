from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from harness.backbones.inputs import Inputs
from harness.methods.sptnet import Prompts, SPTNet
from harness.recipe.components import built_in
from harness.recipe.presets import preset
from harness.training.trainer import Trainer
from tests.methods.cases import (
    assert_loss,
    batch_of,
    build,
    labels_of,
    learning_rates,
    losses_of_training,
    settings_for,
    task_for,
)
from tests.parity import assert_matches, case, tensor
from tests.tiny import method as tiny_method
from tests.tiny import train

FLOOR = preset(built_in("method")["sptnet"].declared, "cub")["train.lr_floor_ratio"]


class ToyTail(nn.Linear):
    @property
    def width(self):
        return self.out_features

    def forward(self, inputs):
        return super().forward(inputs.values)


class ToyTrunk(SimpleNamespace):
    def __call__(self, pixels):
        return torch.tanh(pixels.flatten(1) @ self.frozen.T)


def toy(found):
    """The method around the case's toy network, its parameters by the case's names, and the batch's rows."""
    given = {name: tensor(values) for name, values in found.inputs.items()}
    backbone = SimpleNamespace(image_size=given["view1"].shape[-1], patch_size=found.params["patch_size"])
    method = SPTNet(**settings_for(SPTNet, found.params), hidden_dim=1)
    task = task_for(found.params, len(given["labels"]), len(given["prototypes"]), lr_floor_ratio=FLOOR)
    build(method, task, ToyTail(*given["W"].T.shape), ToyTrunk(backbone=backbone, frozen=given["F"]))
    method.projector = nn.Linear(*given["U"].T.shape)
    method.double()
    parameters = {"patch_prompt": method.prompter.patch, "frame_prompt": method.prompter.frame}
    parameters |= {"W": method.tail.weight, "b": method.tail.bias, "prototypes": method.prototypes.weight}
    parameters |= {"U": method.projector.weight, "c": method.projector.bias}
    for name, parameter in parameters.items():
        parameter.data.copy_(given[name])
    return method, parameters, torch.cat([given["view1"], given["view2"]])


@pytest.mark.parametrize("name", ["patch_prompt", "both_prompts"])
def test_parity_prompts(name):
    found = case("sptnet", name)
    images, params = tensor(found.inputs["images"]), found.params
    prompts = Prompts(images.shape[-1], params["patch_size"], params["border"], params.get("frame_width", 0)).double()
    prompts.patch.data.copy_(tensor(found.inputs["patch_prompt"]))
    prompts.frame.data.copy_(tensor(found.inputs.get("frame_prompt", 1.0)))
    assert_matches(prompts(images), found.expected["prompted"])


def test_the_prompts_have_the_published_sizes():
    prompts = Prompts(224, 16, 1, 30)
    assert (3 * prompts.patch_mask.sum(), 3 * prompts.frame_mask.sum()) == (35_280, 69_840)


def test_parity_sptnet_loss_terms():
    found = case("sptnet", "loss_terms")
    projections, logits = (tensor(found.inputs[name], grad=True) for name in ("projections", "logits"))
    method = SPTNet(**settings_for(SPTNet, found.params))
    loss, terms = method.loss(projections, logits, labels_of(found), found.params["epoch"])
    terms["classification"], terms["distillation"] = terms.pop("sup_ce"), terms.pop("distill")
    assert_loss(found, loss, terms, projections=projections, logits=logits)


@pytest.mark.parametrize(("kind", "step"), [("prompt", 0), ("model", 19)])
def test_parity_step_gradients(kind, step):
    found = case("sptnet", "step_gradients")
    method, parameters, rows = toy(found)
    result = method.step(batch_of(found, rows, step))
    assert result.optimizer == kind
    assert_matches(result.loss, found.expected[f"{kind}_step_loss"])
    result.loss.backward()
    for name, expected in found.expected[f"{kind}_step_grads"].items():
        assert_matches(parameters[name].grad, expected)


def test_parity_alternating_run():
    found = case("sptnet", "alternating_run")
    method, parameters, rows = toy(found)
    assert_matches(losses_of_training(method, found, rows), found.expected["losses"])
    for name, expected in found.expected["final"].items():
        assert_matches(parameters[name], expected)
    assert_matches(method.prototypes(method.features(Inputs(rows[: len(rows) // 2]))), found.expected["eval_logits"])


def test_parity_phase_schedule():
    found = case("sptnet", "phase_schedule")
    method = SPTNet(period=found.params["period"])
    epoch = [int(method.kind_of_step(step) == "model") for step in range(found.params["steps_per_epoch"])]
    assert [epoch] * found.params["epochs"] == found.expected["is_model_step"]


def test_parity_learning_rates():
    found = case("sptnet", "learning_rates")
    method = SPTNet(**settings_for(SPTNet, found.params))
    method.task = task_for(found.params, lr_floor_ratio=FLOOR)
    method.prompter = nn.Identity()
    places = [divmod(done, method.task.steps_per_epoch) for done in found.inputs["steps"]]
    schedule = method.build_optimizers()["prompt"].schedule
    assert_matches([schedule(epoch, step) for epoch, step in places], found.expected["lr_prompt"])
    assert_matches(learning_rates(method, method.task.train, found.inputs["epochs"]), found.expected["lr_model"])


def test_an_epoch_too_short_for_a_model_step_is_warned_of():
    transformer = SimpleNamespace(patch_size=16, image_size=224)
    assert "never the model" in next(SPTNet().check_settings(transformer, 1, 19))
    assert list(SPTNet().check_settings(transformer, 1, 20)) == []


@pytest.mark.parametrize(("size", "rate", "is_warned"), [(224, 25, False), (56, 5, False), (28, 5, True)])
def test_a_prompt_rate_that_is_high_for_the_image_size_is_warned_of(size, rate, is_warned):
    warnings = SPTNet(prompt_lr=rate).check_settings(SimpleNamespace(patch_size=14, image_size=size), 1, 20)
    assert ["acts like 320" in warning for warning in warnings] == [True] * is_warned


def test_a_prompt_step_computes_no_weights_gradient_and_a_model_step_none_for_the_trunk(tmp_path):
    """A product's backward pass costs as much as its forward pass for each of its operands that gets a gradient."""
    counted, step, backward = {}, Trainer.step, torch.Tensor.backward

    def counting(trainer, batch):
        with FlopCounterMode(display=False) as counter:

            def after_the_forward_pass(*given, **named):
                nonlocal forward
                forward = counter.flop_counts["Global"][torch.ops.aten.addmm]
                backward(*given, **named)

            forward, before = 0, counter.flop_counts["Global"]
            with patch.object(torch.Tensor, "backward", after_the_forward_pass):
                loss = step(trainer, batch)
            if trainer.run.reads_pixels:
                counted[trainer.method.kind_of_step(batch.step)] = before[torch.ops.aten.mm] / forward
        return loss

    with patch.object(Trainer, "step", counting):
        train(tmp_path, {"method": tiny_method("sptnet"), "train.epochs": 1})
    assert 1 < counted["prompt"] < 1.2
    assert counted["model"] < 0.3
