import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.functional import normalize

from harness.backbones.inputs import Inputs
from harness.data.images import ImageArray
from harness.data.pool import Pool
from harness.data.sampling import draw_probabilities
from harness.data.split import make_split
from harness.methods import Epoch, Request, Task
from harness.methods.proxies import kept_classes, kept_count, proxy_classification, proxy_contrast, proxy_regularisation
from harness.methods.rapl import RAPL, RAPLPretraining
from harness.methods.regions import region_alignment, region_of_channels
from harness.metrics.accuracy import standard_accuracy
from harness.recipe import load_recipe
from harness.recipe.schema import DatasetSettings, TrainSettings
from harness.scoring.heat_maps import examples, heat
from tests.methods.cases import assert_loss, build, labels_of, learning_rates, leaves_of
from tests.parity import assert_matches, case, tensor


def unit(x):
    return normalize(x, dim=-1)


class Pooling(nn.Module):
    """A tail for cases that give the last map."""

    def __init__(self, width):
        super().__init__()
        self.width = width

    def maps(self, inputs):
        return inputs.values

    def pooled(self, maps):
        return maps.mean((2, 3))


def attached(method, width, known, new=0, kind="ncd", labels=None):
    task = Task(torch.tensor(labels or [-1]), known, known + new, TrainSettings(), 0, 1, kind)
    return build(method, task, Pooling(width)).double()


@pytest.mark.parametrize("name", ["cra_even_groups", "cra_uneven_groups"])
def test_parity_region_alignment(name):
    found = case("rapl", name)
    maps = tensor(found.inputs["feature_maps"], grad=True)
    assert region_of_channels(maps.shape[1], maps[0, 0].numel()).bincount().tolist() == found.expected["group_sizes"]
    assert_loss(found, region_alignment(maps), feature_maps=maps)


def test_parity_region_alignment_at_full_size():
    found = case("rapl", "cra_full_size")
    table, size = tensor(found.inputs["table"]), found.params
    regions = size["height"] * size["width"]
    image, channel, region = torch.meshgrid(
        *map(torch.arange, (size["images"], size["channels"], regions)), indexing="ij"
    )
    maps = table[(image + size["a"] * channel + size["b"] * region) % len(table)].unflatten(2, (size["height"], -1))
    assert region_of_channels(size["channels"], regions).bincount().tolist() == found.expected["group_sizes"]
    assert_loss(found, region_alignment(maps))


@given(st.integers(1, 200), st.integers(0, 3000))
def test_channels_form_consecutive_groups_with_the_larger_ones_last(regions, spare):
    groups = region_of_channels(regions + spare, regions)
    sizes = groups.bincount()
    assert len(sizes) == regions
    assert (groups.diff() >= 0).all()
    assert (sizes.diff() >= 0).all()
    assert sizes[-1] - sizes[0] <= 1


@pytest.mark.parametrize("name", ["proxy_classification", "proxy_classification_default_fraction"])
def test_parity_proxy_classification(name):
    found = case("rapl", name)
    given, labels, fraction = leaves_of(found), labels_of(found), found.params["keep_fraction"]
    similarities = unit(given["embeddings"]) @ unit(given["old_proxies"]).T
    assert kept_count(len(given["old_proxies"]), fraction) == found.expected["k"]
    if "kept" in found.expected:
        is_true = labels[:, None] == torch.arange(similarities.shape[-1])
        assert_matches(kept_classes(similarities, is_true, fraction).double(), found.expected["kept"])
    assert_loss(found, proxy_classification(similarities, labels, fraction), **with_gradients(found, given))


def with_gradients(found, given):
    return {name: leaf for name, leaf in given.items() if f"grad_{name}" in found.expected}


def test_the_mask_always_keeps_a_rival():
    counts = {classes: kept_count(classes, 0.05) for classes in (1, 2, 20, 40, 60, 99, 198, 555)}
    assert counts == {1: 1, 2: 2, 20: 2, 40: 2, 60: 3, 99: 5, 198: 10, 555: 28}


def test_parity_proxy_regularisation():
    found = case("rapl", "proxy_regularisation")
    given = leaves_of(found)
    assert_loss(found, proxy_regularisation(unit(given["old_proxies"])), **given)


@pytest.mark.parametrize("name", ["proxy_guided_contrastive", "vanilla_contrastive"])
def test_parity_contrast(name):
    found = case("rapl", name)
    given = leaves_of(found)
    proxies = [unit(given[kind]) for kind in ("old_proxies", "new_proxies") if kind in given]
    loss = proxy_contrast(unit(given["embeddings"]), proxies, found.params["temperature"])
    assert_loss(found, loss, **with_gradients(found, given))


def total_of(method, found):
    given = leaves_of(found)
    attached(method, given["embeddings"].shape[-1], len(given["old_proxies"]), len(given.get("new_proxies", ())))
    for name in given.keys() & {"old_proxies", "new_proxies"}:
        getattr(method, name).data.copy_(given[name])
        given[name] = getattr(method, name)
    return *method.loss(given["feature_maps"].flatten(0, 1), given["embeddings"], labels_of(found)), given


def test_parity_pretraining():
    found = case("rapl", "pretrain_total")
    settings = {f"{term}_weight": found.params[f"weight_{term}"] for term in ("reg", "cra")}
    settings |= {"pretrain_pc_weight": found.params["weight_pc"], "keep_fraction": found.params["keep_fraction"]}
    loss, terms, given = total_of(RAPLPretraining(**settings), found)
    assert terms.keys() == {"pc", "reg", "cra"}
    assert_loss(found, loss, terms, **given)


@pytest.mark.parametrize("name", ["discover_total", "discover_total_vanilla", "discover_total_no_labelled"])
def test_parity_discovery(name):
    found = case("rapl", name)
    params = found.params
    settings = {f"{term}_weight": params[f"weight_{term}"] for term in ("pc", "cra")}
    settings |= {"contrast": params["contrastive"], "contrast_weight": params["weight_contrastive"]}
    method = RAPL(keep_fraction=params["keep_fraction"], temperature=params["temperature"], **settings)
    loss, terms, given = total_of(method, found)
    terms["contrastive"] = terms.pop(params["contrastive"])
    assert terms.keys() == {"pc", "contrastive", "cra"}
    assert not given.pop("old_proxies").requires_grad
    assert_loss(found, loss, terms, **given)


def test_parity_head():
    found = case("rapl", "head_forward")
    maps = tensor(found.inputs["feature_maps"]).flatten(0, 1)
    method = attached(RAPLPretraining(), maps.shape[1], len(found.inputs["old_proxies"]))
    layers = [layer for layer in method.head if isinstance(layer, nn.Linear)]
    for layer, weight, bias in zip(layers, found.inputs["weights"], found.inputs["biases"], strict=True):
        layer.load_state_dict({"weight": tensor(weight), "bias": tensor(bias)})
    method.old_proxies.data.copy_(tensor(found.inputs["old_proxies"]))
    embeddings = method.embed(method.features(Inputs(maps))).unflatten(0, (2, -1))
    assert_matches(embeddings, found.expected["unit_embeddings"])
    assert_matches(method.similarities(embeddings), found.expected["similarities"])


def test_the_head_has_the_published_size():
    with torch.device("meta"):
        method = attached(RAPLPretraining(), 2048, 99)
    assert sum(parameter.numel() for parameter in method.head.parameters()) == 251_752_448


def test_parity_new_proxies():
    found = case("rapl", "new_proxy_initialisation")
    centres = tensor(found.inputs["centres"])
    methods = [
        attached(RAPL(new_proxy_scaling=how), centres.shape[1], 2, len(centres)) for how in ("coordinates", "unit")
    ]
    for method in methods:
        method.place_new_proxies(centres)
    assert_matches(methods[0].new_proxies, found.expected["new_proxies"])
    assert_matches(methods[1].new_proxies, unit(centres).tolist())


@pytest.mark.parametrize(("kind", "count"), [("ncd", 2), ("gcd", 3)])
def test_new_proxies_start_at_the_centres_of_the_unlabelled_images(kind, count):
    method = attached(RAPL(hidden_layers=0, new_proxy_scaling="unit"), 4, 1, 2, kind, [0, 0] + [-1] * 2 * count)
    method.head[0].load_state_dict({"weight": torch.eye(4), "bias": torch.zeros(4)})
    with torch.no_grad():
        method.begin_epoch(Epoch(0, torch.eye(4).double()[None, [3, 3, *range(count), *range(count)]]))
    assert sorted(method.new_proxies.argmax(1).tolist()) == list(range(count))


def test_under_gcd_the_labelled_images_do_not_pull_the_clusters():
    """Among all the points, two clusters would part the far, labelled ones from the rest."""
    request = Request(2, torch.tensor([0, 0, -1, -1, -1, -1]), known_classes=1)
    clusters = RAPL().build_clusterer().cluster(tensor([[90], [91], [0], [0.1], [1], [1.1]]), request).tolist()
    assert clusters[2] == clusters[3] != clusters[4] == clusters[5] == clusters[0]


def test_parity_learning_rate():
    found = case("rapl", "learning_rate")
    params = found.params
    train = TrainSettings(params["total_epochs"], lr=params["lr"], lr_floor_ratio=params["min_lr"] / params["lr"])
    rates = learning_rates(RAPL(lr_warmup_epochs=params["warmup_epochs"]), train, found.inputs["epochs"])
    assert_matches(rates, found.expected["lr"])
    assert learning_rates(RAPL(lr_warmup_epochs=1), train, [0]) == [train.lr]


def test_the_preset_has_the_authors_schedule():
    for run in load_recipe({"dataset": "soyageing_r1", "method": "rapl"}).runs:
        rates = learning_rates(run.method.build(run.arguments("method")), run.train, (0, 9, 55))
        assert rates == pytest.approx([1e-4, 0.01, 0.00505])


def test_parity_accuracy():
    found = case("rapl", "cluster_accuracy")
    accuracy = standard_accuracy(
        *(np.array(found.inputs[name]) for name in ("labels", "clusters")), found.params["num_old"]
    )
    assert_matches([*vars(accuracy).values()], [found.expected[part] for part in ("all", "old", "new")])


def test_parity_gcd_split():
    found = case("rapl", "gcd_split")
    labels, params = np.array(found.inputs["class_ids"]) - 1, found.params
    images = ImageArray(np.arange(len(labels), dtype=np.uint8).reshape(-1, 1, 1))
    settings = DatasetSettings(known_classes=params["num_old"], labelled_fraction=params["labelled_fraction"])
    split = make_split(Pool(images, labels, [*map(str, range(labels.max() + 1))]), settings, params["seed"])
    labelled = split.training.labels >= 0
    assert sorted(split.file_order[labelled]) == found.expected["labelled"]
    assert sorted(split.file_order[~labelled]) == found.expected["unlabelled"]
    chances = draw_probabilities(labelled, "half_labelled")
    assert_matches(chances[~labelled][0] / chances[labelled][0], found.expected["unlabelled_weight"])


def test_the_heat_is_the_mean_of_the_strongest_regions_that_are_not_blank():
    """Channel c is in region c, and fires only in that cell. The first row of patches is blank."""
    maps = torch.diag(torch.arange(25.0, 0, -1)).reshape(25, 5, 5)
    pixels = torch.rand(3, 5, 4, 5, 4, generator=torch.Generator().manual_seed(0))
    pixels[:, 0] = 0.5
    found = heat(maps, pixels.reshape(3, 20, 20)).reshape(5, 4, 5, 4)[:, 1:3, :, 1:3].mean((1, 3))
    assert (found > 0.2).flatten().nonzero().flatten().tolist() == list(range(5, 20))
    assert found.argmax() == 5
    assert not heat(maps, torch.full((3, 20, 20), 0.5)).any()


def test_heat_maps_show_old_and_new_classes_that_have_two_images():
    truth = np.array([-1, 0, *np.repeat(np.arange(1, 13), 3)])
    assert list(examples(truth, known_classes=7)) == [1, 2, 3, 4, 7, 8, 9, 10]
    assert list(examples(truth, known_classes=12)) == [1, 2, 3, 4, 5, 6, 7, 12]
    assert examples(truth, known_classes=7)[2].tolist() == [5, 6]
