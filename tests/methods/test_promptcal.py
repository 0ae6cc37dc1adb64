"""PromptCAL against the authors' program, and its prompts against the plain model."""

import pytest
import torch
from torch.nn.functional import normalize

from harness import InputError
from harness.backbones.inputs import Inputs
from harness.backbones.loading import load_backbone
from harness.backbones.parts import Trunk
from harness.methods.promptcal import PromptCAL, PromptCALWarmup, corrected, diffused, drift
from harness.recipe.schema import BackboneSettings
from tests.methods.cases import assert_loss, labels_of, leaves_of, made, task_for
from tests.parity import assert_matches, case, tensor
from tests.tiny import RESNET, identical, image_tree, method, train, weights


def units(found, name):
    return normalize(tensor(found.inputs[name]).view(-1, 4), dim=1)


def second_stage(found):
    own = made(PromptCAL, found, graph_neighbours=found.params.get("k", 5))
    own.task = task_for(found.params)
    return own


def test_parity_first_stage():
    found = case("promptcal", "stage1_total")
    own, leaves = made(PromptCALWarmup, found), leaves_of(found)
    both = (normalize(leaves[name], dim=1) for name in ("z", "z_prompt"))
    loss = own.with_prompt_branch(*(own.loss(z @ z.T, labels_of(found)) for z in both))[0]
    term = drift(leaves["kd_student"], leaves.pop("kd_frozen"))
    assert_loss(found, loss + own.distillation_weight(found.params["epoch"]) * term, {"kd": term}, **leaves)


@pytest.mark.parametrize("term", ["info_nce", "sup_con"])
def test_parity_student_against_teacher(term):
    found = case("promptcal", "teacher_contrastive")
    z = tensor(found.inputs["z"], True)
    value = second_stage(found).loss(normalize(z, dim=1) @ units(found, "z_teacher").T, labels_of(found))[1][term]
    assert_matches(value, found.expected[term])
    assert_matches(torch.autograd.grad(value, z)[0], found.expected[f"grad_{term}"])


def test_parity_affinity_share():
    found = case("promptcal", "affinity_weight")
    assert_matches([*map(second_stage(found).affinity_share, found.inputs["step"])], found.expected["beta"])


@pytest.mark.parametrize("name", ["affinity_graph", "affinity_graph_larger"])
def test_parity_graph(name):
    found = case("promptcal", name)
    rows, memory = units(found, "batch_nodes"), units(found, "memory")
    assert second_stage(found).edges(rows, memory).int().tolist() == found.expected["edges"]
    if "diffused" in found.expected:
        assert_matches(diffused(torch.cat([rows, memory]), found.params["k"]), found.expected["diffused"])


def test_parity_affinity_loss():
    found = case("promptcal", "affinity_loss")
    own, h = second_stage(found), tensor(found.inputs["h"], True)
    edges, drawn = (torch.tensor(found.inputs[name]).bool() for name in ("edges", "drawn"))
    assert (own.drawn(edges) & ~edges).sum(1).tolist() == found.expected["drawn_count"]
    pairs = corrected(edges, drawn, labels_of(found).repeat(2), torch.tensor(found.inputs["memory_labels"]))
    assert [mask.int().tolist() for mask in pairs] == [found.expected["positives"], found.expected["negatives"]]
    assert_loss(found, own.affinity_loss(h, units(found, "own_positive"), units(found, "memory"), *pairs), h=h)


@pytest.mark.parametrize("name", ["stage2_total", "stage2_empty_memory"])
def test_parity_second_stage(name):
    found = case("promptcal", name)
    own, leaves = second_stage(found), {key: tensor(found.inputs[key], True) for key in ("h", "g", "z", "z_prompt")}
    own.memory = torch.stack([units(found, "memory_h"), units(found, "memory_g")])
    own.memory_labels = torch.tensor(found.inputs["memory_labels"])
    taught = torch.stack([units(found, "h_teacher"), units(found, "g_teacher")])
    targets, rows = [units(found, "z_teacher"), units(found, "z_prompt_teacher")], [*leaves.values()]
    loss, _ = own.both_losses(rows[:2], rows[2:], taught, targets, labels_of(found), found.params["step"])
    assert_loss(found, loss, **leaves if name == "stage2_total" else {})


def test_each_block_reads_its_own_prompts_and_without_any_the_model_is_the_plain_one():
    settings = BackboneSettings("test_vit", "random", 32)
    trunk, pixels = Trunk.of(load_backbone(settings), settings), torch.randn(2, 3, 32, 32)
    tail, prompts = trunk.tail(settings), torch.randn(6, 5, 64, requires_grad=True)
    torch.testing.assert_close(trunk.with_prompts(tail, pixels, prompts[:, :0])[:, 0], tail(Inputs(trunk(pixels))))
    trunk.with_prompts(tail, pixels, prompts)[:, 0, 0].sum().backward()
    assert prompts.grad.abs().amax(2).all()


def test_the_distillation_needs_images_and_says_so(tmp_path, caplog):
    overrides = {"method": method("promptcal_warmup"), "train.epochs": 2, "evaluate.restarts": 1}
    (without,) = train(tmp_path, overrides)
    assert "leaves out its authors' distillation" in caplog.text
    own = {"method.distillation_images": image_tree(tmp_path / "other", 2, 5), "method.distillation_epochs": 1}
    (result,) = train(tmp_path, overrides | own)
    assert (result.curves[1]["loss/kd"] > 0, "loss/kd" in result.curves[2]) == (True, False)
    assert not identical(weights(tmp_path, result), weights(tmp_path, without))
    with pytest.raises(InputError, match="nowhere"):
        train(tmp_path, overrides | {"method.distillation_images": tmp_path / "nowhere"})


def test_a_convolutional_network_is_refused(tmp_path):
    with pytest.raises(InputError, match="need a transformer with a class token"):
        train(tmp_path, RESNET | {"method": method("promptcal")})


def test_training_every_block_is_refused_before_any_run_trains(tmp_path):
    with pytest.raises(InputError, match="trains some blocks, not all"):
        train(tmp_path, {"method": method("promptcal"), "backbone.trainable_blocks": "all"})
    assert not any(tmp_path.iterdir())
