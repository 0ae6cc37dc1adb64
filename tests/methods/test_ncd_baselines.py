import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy

from harness.backbones.inputs import Inputs
from harness.methods import Batch, FinishedStage, Task
from harness.methods.comex import ComEx, Queue
from harness.methods.iic import IIC
from harness.methods.rankstats import RankStats, RankStatsPretraining, pair_targets
from harness.methods.rkd import RKD
from harness.methods.swapping import sinkhorn
from harness.methods.uno import UNO, UNOPretraining
from harness.recipe.schema import TrainSettings
from harness.scoring.answers import Answers
from tests.methods.cases import (
    Passthrough,
    assert_loss,
    batch_of,
    build,
    labels_of,
    learning_rates,
    leaves_of,
    settings_for,
    unlabelled_in,
)
from tests.parity import assert_matches, case, tensor

FILE = "ncd-baselines"
OUR_SETTINGS = {"rampup_length": "ramp_epochs"} | {
    f"weight_{x}": f"{x}_weight" for x in ("inter", "intra", "kd", "reg")
}
OUR_OUTPUTS = {
    "logits_old": "old",
    "logits_new": "new",
    "logits_over": "over",
    "logits_lab_expert": "labelled_expert",
    "logits_unlab_expert": "new_expert",
    "logits_unlab_expert_over": "over_expert",
    "proj_new": "new_projections",
    "proj_over": "over_projections",
    "proj_unlab_expert": "new_expert_projections",
    "proj_unlab_expert_over": "over_expert_projections",
}


def made(kind, known=2, new=3, task="ncd", width=6, train=None, **params):
    method = kind(**settings_for(kind, params, OUR_SETTINGS))
    torch.manual_seed(0)
    told = Task(torch.tensor([-1]), known, known + new, train or TrainSettings(), 0, 1, task)
    return build(method, told, Passthrough(width)).double()


def on_logits(kind, found):
    """The method, the case's leaves, and those as the method's outputs."""
    leaves = {name: leaf for name, leaf in leaves_of(found).items() if name in OUR_OUTPUTS}
    _, heads, _, new = leaves["logits_new"].shape
    method = made(kind, leaves["logits_old"].shape[-1], new, heads=heads, hidden_dim=2, **found.params)
    return method, leaves, {OUR_OUTPUTS[name]: leaf for name, leaf in leaves.items()}


def batch(labels, width=6, epoch=0, step=0):
    labels = torch.tensor(labels)
    rows = torch.randn(2 * len(labels), width, generator=torch.Generator().manual_seed(step)).double()
    return Batch(Inputs(rows), labels, torch.arange(len(labels)), epoch, step, unlabelled_in(labels))


def test_parity_rankstats():
    found = case(FILE, "rankstats_il_step")
    leaves, params = leaves_of(found), found.params
    features, method = leaves.pop("features"), made(RankStats, params["num_old"], **params)
    assert_matches(
        pair_targets(features[labels_of(found) < 0], params["top_k"]).double(), found.expected["pair_targets"]
    )
    assert_matches(method.ramp(params["epoch"]), found.expected["ramp"])
    loss, terms = method.loss(features, leaves["logits_all"], leaves["logits_new"], batch_of(found, features))
    terms["incremental"] = terms["incremental"] * params["incremental_weight"] * found.expected["ramp"]
    assert_loss(found, loss, terms, **leaves)


def test_parity_sinkhorn():
    found = case(FILE, "sinkhorn")
    ours = sinkhorn(
        tensor(found.inputs["logits"]), found.params["sinkhorn_epsilon"], found.params["sinkhorn_iterations"]
    )
    assert_matches(ours, found.expected["assignments"])


@given(st.integers(1, 30), st.integers(1, 12), st.floats(1e-3, 1), st.integers(0, 100))
def test_soft_labels_are_finite_and_sum_to_one_at_any_sharpness(images, classes, epsilon, seed):
    logits = 2 * torch.rand(images, classes, generator=torch.Generator().manual_seed(seed)) - 1
    torch.testing.assert_close(sinkhorn(logits, epsilon, 3).sum(1), torch.ones(images))


def test_parity_uno_heads():
    found = case(FILE, "uno_heads")
    inputs = {name: tensor(values) for name, values in found.inputs.items()}
    (hidden, width), (new, projection) = inputs["weight_1"].shape, inputs["new_prototypes"].shape
    sizes = {"hidden_dim": hidden, "projection_dim": projection, "heads": 1, "overclustering": 0}
    method = made(UNO, len(inputs["old_prototypes"]), new, width=width, **sizes)
    heads = method.branches["new"]
    for layer, number in ((heads.projectors[0][0], 1), (heads.projectors[0][3], 2)):
        layer.load_state_dict({part: inputs[f"{part}_{number}"] for part in ("weight", "bias")})
    method.old_head.weight.data.copy_(inputs["old_prototypes"])
    heads.prototypes[0].weight.data.copy_(inputs["new_prototypes"])
    method.rescale_prototypes()
    outputs = method.outputs(inputs["features"])
    assert_matches(outputs["old"], found.expected["logits_old"])
    assert_matches(outputs["new"][:, 0], found.expected["logits_new"])
    (gradient,) = torch.autograd.grad(outputs["old"].sum(), method.old_head.weight)
    assert_matches(gradient, found.expected["grad_old_prototypes"])


def test_parity_uno_pretraining():
    found = case(FILE, "uno_pretrain")
    leaves = leaves_of(found)
    loss = made(UNOPretraining, **found.params).supervised_loss(leaves["logits_old"].flatten(0, 1), labels_of(found))
    assert_loss(found, loss, **leaves)


@pytest.mark.parametrize(("kind", "name"), [(UNO, "uno_step"), (UNO, "uno_step_multicrop"), (IIC, "iic_step")])
def test_parity_uno_and_iic(kind, name):
    found = case(FILE, name)
    method, leaves, outputs = on_logits(kind, found)
    assert_loss(found, *method.loss(outputs, batch_of(found, None)), **leaves)
    assert_matches(method.head_losses, found.expected["cluster_per_head"])


def test_parity_rkd(monkeypatch):
    found = case(FILE, "rkd_step")
    method, leaves, outputs = on_logits(RKD, found)
    monkeypatch.setattr(
        method, "teacher_logits", lambda one: tensor(found.inputs["teacher_logits"])[:2, one.unlabelled]
    )
    assert_loss(found, *method.loss(outputs, batch_of(found, None)), **leaves)


@pytest.mark.parametrize("name", ["comex_step_queue_filling", "comex_step_queue_full"])
def test_parity_comex(name):
    found = case(FILE, name)
    method, leaves, outputs = on_logits(ComEx, found)
    for branch, ending in (("new", ""), ("over", "_over")):
        logits = outputs[branch]
        for part in ("_projections", "_expert_projections"):
            outputs.setdefault(branch + part, torch.ones(*logits.shape[:3], 2).double())
        width = outputs[f"{branch}_projections"].shape[-1]
        method.queues[branch] = Queue(method.heads, method.queue_size, width, logits.shape[-1]).double()
        if f"queue_keys{ending}" in found.inputs:
            method.queues[branch].push(*(tensor(found.inputs[f"queue_{part}{ending}"]) for part in ("keys", "targets")))
    assert_loss(found, *method.loss(outputs, batch_of(found, None)), **leaves)


def test_a_queue_keeps_the_latest_entries_in_order():
    queue, full = Queue(1, 3, 1, 1), []
    for entries in ([1.0], [], [2.0, 3.0, 4.0]):
        queue.push(*[torch.tensor(entries).reshape(1, 1, len(entries), 1).expand(2, -1, -1, -1)] * 2)
        full.append(bool(queue.is_full))
    assert (full, queue.keys[0].flatten().tolist()) == ([False, False, True], [2, 3, 4])


@pytest.mark.parametrize("labels", [[0, 1, 1], [-1, -1, -1]], ids=["all labelled", "none labelled"])
@pytest.mark.parametrize(
    ("kind", "task"), [*((kind, "ncd") for kind in (RankStats, UNO, IIC, RKD, ComEx)), (RankStats, "gcd"), (UNO, "gcd")]
)
def test_a_batch_of_one_kind_gives_finite_losses_and_gradients(kind, task, labels):
    method = made(kind, task=task, hidden_dim=8, projection_dim=4, queue_size=2)
    step = method.step(batch(labels))
    step.loss.backward()
    gradients = [one.grad for one in method.parameters() if one.grad is not None]
    assert all(value.isfinite().all() for value in (step.loss, *step.terms.values(), *gradients))
    assert step.terms.get("inter", 0) == 0


def test_rankstats_widens_its_head_with_unlikely_new_classes():
    first, second = made(RankStatsPretraining), made(RankStats)
    first.head.weight.data += 1
    fresh = second.head.weight[2:].clone()
    second.continue_from(FinishedStage(first.state_dict(), clusters=None))
    assert torch.equal(second.head.weight, torch.cat([first.head.weight, fresh]))
    assert second.head.bias.tolist() == first.head.bias.tolist() + [first.head.bias.min().item() - 1] * 3


@pytest.mark.parametrize(
    ("kind", "rates"), [(RankStatsPretraining, {9: 0.1, 10: 0.05, 20: 0.025}), (RankStats, {169: 0.1, 170: 0.01})]
)
def test_rankstats_lowers_its_rate_in_steps(kind, rates):
    method = made(kind)
    assert learning_rates(method, method.task.train, rates) == pytest.approx(list(rates.values()))


def test_rankstats_plus_has_one_head_and_learns_labels_among_the_old_classes_alone():
    method, one = made(RankStats, task="gcd"), batch([1, -1, -1])
    terms = method.step(one).terms
    assert (method.new_head, terms.keys()) == (None, {"ce", "bce", "consistency"})
    assert_matches(terms["ce"], cross_entropy(method.head(one.inputs.values[:1])[:, :2], one.labels[:1]).item())


@pytest.mark.parametrize(("task", "may_be_old"), [("gcd", True), ("ncd", False)])
def test_only_uno_plus_gives_unlabelled_images_to_old_classes(task, may_be_old):
    """Each image has one logit far ahead, so the loss is nil if its pseudo-label can follow that logit."""
    logits = (2 * torch.eye(4) - 1).double().expand(2, 1, -1, -1)
    method = made(UNO, 2, 2, task, heads=1, overclustering=0)
    loss, _ = method.loss({"old": logits[:, 0, :, :2], "new": logits[..., 2:]}, batch([-1] * 4))
    assert (loss < 1e-6) == may_be_old


def test_the_head_with_the_lowest_loss_in_the_latest_epoch_predicts():
    method = made(UNO, heads=3, hidden_dim=8).eval()
    for losses, step in (([0.0, 9, 9], 0), ([3.0, 1, 2], 0), ([1.0, 2, 0.5], 1)):
        method.over_heads({"new": tensor(losses)}, batch([-1], step=step))
    features = batch([-1] * 5).inputs.values
    assert method.head_losses.tolist() == [4, 3, 2.5]
    assert torch.equal(method.logits(features), method.logits_of_heads(features)[2])
    assert not torch.equal(method.logits(features), method.logits_of_heads(features)[0])


def test_comex_adds_each_expert_once_and_rankstats_uses_its_own_head_for_new_images():
    comex, features = made(ComEx, heads=1, hidden_dim=8).eval(), batch([-1] * 5).inputs.values
    parts = {name: output[0].squeeze(0) for name, output in comex.outputs(features[None]).items()}
    whole = torch.cat([parts["old"], parts["new"]], 1) + parts["labelled_expert"] + parts["new_expert"]
    torch.testing.assert_close(comex.logits(features), whole)
    torch.testing.assert_close(comex.build_classifier().new_logits(features), parts["new"] + parts["new_expert"][:, 2:])
    rankstats = made(RankStats)
    assert torch.equal(Answers(rankstats).for_other_images(features, "new", 3), rankstats.new_head(features).argmax(1))
