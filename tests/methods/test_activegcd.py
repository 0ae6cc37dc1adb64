"""ActiveGCD against the authors' program, and the oracle that answers it."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import harness
from harness import InputError
from harness.backbones.inputs import Inputs
from harness.methods.activegcd import ActiveGCD, farthest, label_map, novelty
from harness.metrics.accuracy import matched_accuracy
from harness.recipe import Run, load_recipe
from harness.reporting.report import write_report
from harness.training import checkpoints
from harness.training.trainer import Trainer
from tests.interface.plugins import trained
from tests.methods.cases import assert_loss, labels_of, made, task_for, unlabelled_in, with_head
from tests.parity import assert_matches, case, tensor
from tests.tiny import TINY, method, record_of, train


def open_rows(found, count):
    return torch.tensor([row for row in range(count) if row not in found.inputs["queried"]])


@pytest.mark.parametrize("name", ["queries", "queries_small_budget"])
def test_parity_queries(name):
    found = case("activegcd", name)
    rows = open_rows(found, len(logits := tensor(found.inputs["logits"])))
    for key, expected in found.expected.items():
        strategy, _, number = key.partition("_round_")
        own = made(ActiveGCD, found, strategy=strategy)
        own.task = replace(task_for({}), known_classes=found.params["n_old"])
        assert sorted(rows[own.picks(logits[rows], found.params["n_query"], int(number or 1))].tolist()) == expected


def test_a_random_pick_among_the_novel_gives_a_rare_class_no_quota():
    own, logits = ActiveGCD(strategy="novel_random"), torch.eye(3)[[0] * 500 + [1] * 990 + [2] * 10]
    own.task = task_for({})
    torch.manual_seed(0)
    old, _, rare = logits[own.picks(logits, 20, 1)].sum(0)
    assert (old, rare < 3) == (0, True)


def test_a_first_stage_with_more_labels_is_refused():
    with pytest.raises(InputError, match=r"labelled_fraction: is 0\.2 for ActiveGCD, and 0\.5 for SimGCD before it"):
        load_recipe(TINY, {"method": {"name": "activegcd", "start": {"method": "simgcd"}}})


def test_parity_coreset():
    found = case("activegcd", "coreset")
    rows = open_rows(found, len(h := tensor(found.inputs["h"])))
    covered = torch.cat([tensor(found.inputs["h_labelled"]), h[found.inputs["queried"]]])
    assert sorted(rows[farthest(h[rows], covered, found.params["n_query"])].tolist()) == found.expected["picked"]


def test_parity_label_map_and_novelty():
    found = case("activegcd", "label_map")
    assert label_map(torch.tensor(found.inputs["predictions"]), labels_of(found), 5).tolist() == found.expected["map"]
    found = case("activegcd", "novelty")
    assert novelty(labels_of(found), 2, 3) == pytest.approx(found.expected, abs=1e-8)


def test_parity_query_loss():
    found = case("activegcd", "query_loss")
    z, logits = tensor(found.inputs["z"], True), tensor(found.inputs["logits"], True)
    loss = made(ActiveGCD, found).query_loss(z, logits, labels_of(found), torch.tensor(found.inputs["map"]))
    assert_loss(found, *loss, z=z, logits=logits)


def test_parity_learning_rate_in_each_round():
    found, own = case("activegcd", "learning_rate"), ActiveGCD()
    own.task = task_for(found.params | {"epochs": 75})
    assert_matches([own.learning_rate(epoch, 0) for epoch in range(75)], 5 * found.expected["lr"])


def test_parity_a_round_through_the_trainer():
    found = case("activegcd", "round_steps")
    found.params["rounds"] = 1
    own, parameters = with_head(ActiveGCD, found)
    own.average.follow(0.0)
    given, labels = {name: tensor(values) for name, values in found.inputs.items()}, labels_of(found)
    # Some of the map's images stand for those that were asked about, and the others for the labelled ones.
    visible, queried = found.inputs["map_labels"], []
    for answer in found.inputs["query_labels"]:
        queried.append(visible.index(answer))
        visible[queried[-1]] = -1
    own.queried, own.answers = torch.tensor(queried), torch.tensor(found.inputs["query_labels"])

    def views(indices, count, seed):
        if not count:
            return Inputs(given["h_map"][indices])
        return Inputs(given["h_query"].unflatten(0, (2, -1))[:, [*map(queried.index, indices)]].flatten(0, 1))

    own.task, own.begin_epoch = replace(own.task, labels=torch.tensor(visible), _views=views), lambda epoch: None
    trainer, losses = Trainer(Run({"method.name": own.name, "dataset.name": "digits"}, 0), own, 4), []
    for epoch in range(found.params["epochs"]):
        trainer.begin_epoch(epoch, None)
        for step in range(found.params["steps_per_epoch"]):
            batch = trainer.batch(Inputs(given["h"]), torch.arange(len(labels)), epoch, step, unlabelled_in(labels))
            losses.append(trainer.step(replace(batch, labels=labels)).item())
        losses.append(trainer.end_epoch(epoch)["loss/after_epoch"])
    assert_matches(losses, found.expected["losses"])
    assert_matches(parameters["V"], found.expected["V"]), assert_matches(parameters["W3"], found.expected["W3"])
    assert_matches(own.average[1].weight, found.expected["averaged_V"])


def test_it_gets_true_labels_within_its_budget_and_is_scored_on_the_other_images(tmp_path):
    overrides = {"method": method("activegcd"), "report.figures": [], "evaluate": {"k": "both", "k_max": 6}}
    overrides |= {"dataset.scored_on": "unlabelled"}
    results = train(tmp_path, overrides)
    result, state = results[-1], checkpoints.read(record_of(tmp_path, results[-1]).weights)
    run = harness.load(result.run_id, store=tmp_path)
    assert run.model.trained.label_budget == 12
    split, asked = run._opened._split, state["model"]["queried"].numpy()
    assert (len(set(asked)), set(split.training.labels[asked]), state["asked"]) == (12, {-1}, sorted(asked))
    assert state["model"]["answers"].tolist() == split.truth[asked].tolist()
    assert np.flatnonzero(run.images.asked.to_numpy()[split.file_order]).tolist() == sorted(asked)
    scored = np.setdiff1d(np.flatnonzero(split.training.labels < 0), asked)
    expected = 100 * matched_accuracy(split.truth[scored], run.predictions[split.file_order][scored])
    assert result.metrics["acc_all"] == pytest.approx(expected)
    assert (result.uses_hidden_labels, "12 hidden labels asked for" in result.protocol) == (True, True)
    assert result.metrics["k_error"] == 10 * (10 - result.metrics["k_estimated"])
    write_report(load_recipe(TINY, overrides), results, tmp_path / "report")
    assert "ActiveGCD asks for up to 12 hidden labels" in (tmp_path / "report/index.html").read_text()


@pytest.mark.parametrize(
    ("bases", "message"),
    [("AsksForLabels, Linear", "asked for 4 labels, and method.label_budget is 3"), ("Linear", "only a method that")],
)
def test_a_method_gets_no_label_beyond_its_budget(bases, message, tmp_path):
    source = f"""
    from harness.methods import AsksForLabels

    class Mine({bases}):
        label_budget: int = 3

        def begin_epoch(self, epoch):
            self.task.ask((self.task.labels < 0).nonzero()[: 2 + epoch.index, 0].tolist())
    """
    result = trained(tmp_path, source)
    assert (result.status, message in result.message) == ("failed", True), result.message


def test_a_budget_that_leaves_nothing_to_score_is_refused(tmp_path):
    with pytest.raises(InputError, match="would leave none of the 135 unlabelled images without a label"):
        train(tmp_path, {"method": "activegcd", "dataset.scored_on": "unlabelled"})


@pytest.mark.parametrize("bank", [0, 2])
def test_chosen_views_are_of_those_images_and_follow_their_purpose(bank, tmp_path):
    source = """
    class Mine(Linear):
        trains_on = Batches(before_epoch=Pass())

        def begin_epoch(self, epoch):
            images = list(range(149, 70, -1))
            torch.testing.assert_close(self.features(self.task.views(images, 0)), epoch.features[0, images])
            first, again, other = (self.task.views(images, purpose=(number,)).values for number in (1, 1, 2))
            assert (len(first), torch.equal(first, again), torch.equal(first, other)) == (158, True, False)
    """
    result = trained(tmp_path, source, {"train.view_bank": bank, "train.epochs": 2})
    assert result.status == "finished", result.message
