import pytest
import torch
from torch.nn.functional import normalize

from harness.clustering.hierarchy import cluster_gaps
from harness.methods import Epoch, Task
from harness.methods.heads import Directions, projector
from harness.methods.selex import SelEx, separations, soft_targets
from harness.recipe.schema import TrainSettings
from tests.methods.cases import Passthrough, build, labels_of, settings_for
from tests.parity import assert_matches, case, tensor


def gaps_of(found):
    return [cluster_gaps(tensor(centres)) for centres in found.inputs["centres"]]


def separations_of(found):
    inputs = found.inputs
    return separations(tensor(inputs["backbone_features"]), torch.tensor(inputs["pseudo_labels"]), gaps_of(found))


def losses_of(found, **settings):
    """The method's loss and terms for the case's head outputs, with blanks for what the case does not give."""
    outputs = tensor(found.inputs["head_outputs"], grad=True)
    images, z = len(outputs) // 2, normalize(outputs, dim=1)
    pseudo_labels = torch.tensor(found.inputs.get("pseudo_labels", [[0] * images]))
    widths = [z.shape[1] // 2**level for level in range(len(pseudo_labels) + 1)]
    targets = soft_targets(separations_of(found)) if "centres" in found.inputs else z.new_zeros(len(z), len(z))
    labels = labels_of(found) if "labels" in found.inputs else torch.full((images,), -1)
    method = SelEx(**settings_for(SelEx, found.params) | settings)
    return *method.loss([z[:, :width] @ z[:, :width].T for width in widths], targets, labels, pseudo_labels), outputs


def test_parity_selex_head():
    found = case("selex", "head")
    features, last = tensor(found.inputs["backbone_features"]), tensor(found.inputs["last_directions"])
    mlp = projector(features.shape[1], len(found.inputs["biases"][0]), last.shape[1]).double()
    for layer, weight, bias in zip(mlp[::2], found.inputs["weights"], found.inputs["biases"], strict=True):
        layer.load_state_dict({"weight": tensor(weight), "bias": tensor(bias)})
    directions = Directions(last.shape[1], len(last)).double()
    directions.load_state_dict({"weight": last})
    assert_matches(directions(mlp(features)), found.expected["head_outputs"])


def test_parity_soft_targets():
    found = case("selex", "soft_targets")
    for gaps, expected in zip(gaps_of(found), found.expected["gaps"], strict=True):
        assert_matches(gaps, expected)
    assert_matches(separations_of(found), found.expected["C"])
    assert_matches(soft_targets(separations_of(found)), found.expected["S"])


def test_parity_soft_targets_large_features():
    found = case("selex", "soft_targets_large_features")
    assert_matches(soft_targets(separations_of(found)), found.expected["S"])


def test_parity_unsupervised_loss():
    found = case("selex", "unsupervised_loss")
    _, terms, _ = losses_of(found, unsup_temperature=found.params["temperature"])
    assert_matches(terms["unsupervised"], found.expected["loss"])


def test_parity_supervised_loss():
    found = case("selex", "supervised_loss")
    _, terms, _ = losses_of(found, sup_temperature=found.params["temperature"])
    assert_matches(terms["sup_con"], found.expected["loss"])


def test_parity_level_losses():
    found = case("selex", "level_losses")
    _, terms, _ = losses_of(found, sup_temperature=found.params["temperature"])
    assert_matches([value.item() for name, value in terms.items() if "level" in name], found.expected["losses"])


@pytest.mark.parametrize("name", ["total_loss", "total_loss_alpha_one"])
def test_parity_selex_total(name):
    found = case("selex", name)
    loss, _, outputs = losses_of(found)
    assert_matches(loss, found.expected["loss"])
    assert_matches(torch.autograd.grad(loss, outputs)[0], found.expected["grad_head_outputs"])


def test_features_that_nothing_separates_give_zero_targets():
    gaps = [torch.tensor([torch.inf])]
    assert not soft_targets(separations(torch.ones(4, 3), torch.zeros(1, 2, dtype=torch.long), gaps)).any()


@pytest.mark.parametrize(("form", "moves"), [("aligned", False), ("published", True)])
def test_shuffling_the_unlabelled_files_moves_pseudo_labels_only_in_the_published_form(form, moves):
    random = torch.Generator().manual_seed(0)
    truth = torch.arange(8).repeat_interleave(12)
    features = torch.randn(8, 6, generator=random)[truth] + 0.7 * torch.randn(96, 6, generator=random)
    labels = truth.where((truth < 4) & (torch.arange(96) % 2 == 0), -1)
    shuffled = torch.arange(96)
    shuffled[labels < 0] = shuffled[labels < 0][torch.randperm(72, generator=random)]

    def pseudo_labels(order):
        method = SelEx(pseudo_labels=form, hidden_dim=4, output_dim=8)
        build(method, Task(labels[order], 4, 8, TrainSettings(), 0, 1, "gcd", torch.arange(96)), Passthrough(6))
        return method.begin_epoch(Epoch(0, features[order][None]))["labels"][:, order.argsort()]

    assert torch.equal(pseudo_labels(torch.arange(96)), pseudo_labels(shuffled)) is not moves
