"""ProtoGCD's and PIM's own estimates of K."""

from dataclasses import replace
from unittest.mock import patch

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from harness.clustering.estimate_k import bisection_search
from harness.methods import Request
from harness.methods.pim import InformationMaximisation
from harness.methods.protogcd import ProtoGCD, centroid_agreement
from harness.recipe.schema import EvaluateSettings
from harness.training import k_trials
from tests.interface.plugins import trained
from tests.methods.cases import Passthrough, build, labels_of, task_for
from tests.parity import assert_matches, case, tensor
from tests.tiny import identical, train, weights

ESTIMATING = {"method": {"name": "protogcd", "k": "estimated", "k_max": 12, "trial_epochs": 1}, "train.epochs": 2}


def test_parity_protogcd_prototype_score():
    found = case("protogcd", "prototype_score")
    h, prototypes = tensor(found.inputs["h"]), tensor(found.inputs["V"])
    task = replace(task_for({}, classes=len(prototypes)), labels=labels_of(found), known_classes=found.params["n_old"])
    method = build(ProtoGCD(), task, Passthrough(h.shape[1])).double()
    method.prototypes.weight.data = prototypes
    assert_matches(centroid_agreement(h, task.labels, method.logits(h).argmax(1)), found.expected["centroid"])
    assert_matches(method.trial_score(h), found.expected["score"])


def test_a_known_class_that_no_unlabelled_image_joins_scores_nothing():
    assert centroid_agreement(torch.ones(4, 3), torch.tensor([0, 1, -1, -1]), torch.tensor([0, 1, 0, 2])) == 0


def test_parity_protogcd_bisection():
    found, asked = case("protogcd", "bisection"), []
    best = bisection_search(lambda j: asked.append(j) or found.inputs["scores"][j], 0, found.params["max_new"])
    assert best == found.expected["n_new"]
    assert asked == list(dict.fromkeys(j for middle in found.expected["midpoints"] for j in (middle, middle + 1)))


@given(st.lists(st.integers(0, 1000), min_size=3, max_size=3).map(sorted))
def test_a_bisection_finds_any_single_peak(places):
    low, peak, high = places
    assert bisection_search(lambda k: -abs(k - peak), low, high) == peak


@pytest.mark.parametrize("views", [{}, {"train.view_bank": 2}, {"train.shared_views": True}])
def test_twins_share_their_trials_and_train_as_if_given_the_estimate(views, tmp_path):
    with patch.object(k_trials, "_trial", wraps=k_trials._trial) as trial:
        plain, twin = train(tmp_path, ESTIMATING | views | {"grid.regularizer": ["none", "bia"]})
    scores = {int(name.partition("/")[2]): one for name, one in plain.notes.items() if name.startswith("trial_score/")}
    k = plain.metrics["k_estimated"]
    assert (trial.call_count, twin.metrics["k_estimated"]) == (len(scores), k)
    assert k == bisection_search(scores.__getitem__, 5, 12)
    assert "K estimated by short trainings" in twin.protocol
    (told,) = train(tmp_path, views | {"method": {"name": "protogcd", "k": int(k)}, "train.epochs": 2})
    assert identical(weights(tmp_path, plain), weights(tmp_path, told))


def test_a_stopped_search_goes_on_from_its_trials(tmp_path):
    with patch.object(k_trials, "_trial", side_effect=[0.1, 0.2, KeyboardInterrupt]), pytest.raises(KeyboardInterrupt):
        train(tmp_path, ESTIMATING)
    with patch.object(k_trials, "_trial", side_effect=lambda run, task, feed: -task.classes) as trial:
        (result,) = train(tmp_path, ESTIMATING)
    assert ([call.args[1].classes for call in trial.call_args_list], result.metrics["k_estimated"]) == ([10, 11], 9)


@pytest.mark.parametrize(
    ("score", "is_warned"),
    [(lambda k: 1 / (1 + abs(k - 7)), False), (lambda k: k % 2 + k / 100, True), (lambda k: 0, True)],
)
def test_scores_without_a_single_peak_are_warned_of(score, is_warned, tmp_path, caplog):
    with patch.object(k_trials, "_trial", side_effect=lambda run, task, feed: score(task.classes)):
        train(tmp_path, ESTIMATING | {"train.epochs": 1, "method.k_max": 40})
    assert ("no single peak" in caplog.text) == is_warned


def test_the_spectral_estimate_replaces_the_trials(tmp_path):
    (result,) = train(tmp_path, ESTIMATING | {"method.k_estimator": "spectral"})
    assert "K estimated from frozen features" in result.protocol
    assert not [name for name in result.notes if name.startswith("trial_score")]


@pytest.mark.parametrize("views", [0, 2])
def test_a_trial_is_the_first_epochs_of_the_run_itself(views, tmp_path):
    source = f"""
    from harness.methods import TriesK

    class Mine(TriesK, Linear):
        trains_on = Batches(before_epoch=Pass(views={views}))

        def begin_epoch(self, epoch):
            self.seen = nn.Buffer(epoch.features.double().square().sum())

        def trial_score(self, features):
            return self.end_epoch()["seen"] if self.task.classes == 6 else 0

        def end_epoch(self):
            return {{"seen": self.seen + sum(one.double().abs().sum() for one in self.parameters())}}
    """
    result = trained(tmp_path, source, {"method.k": "estimated", "method.k_max": 7, "method.trial_epochs": 2})
    assert result.status == "finished", result.message
    assert (result.metrics["k_estimated"], result.notes["trial_score/6"]) == (6, result.curves[2]["method/seen"])


def test_pim_finds_a_k_that_keeps_the_labelled_classes_apart():
    """Four close known classes merge unless the six far ones have clusters of their own."""
    torch.manual_seed(0)
    centres = torch.eye(11)[:10]
    centres[:4, 10] = 1.5
    truth = torch.arange(10).repeat(12)
    points = torch.nn.functional.normalize(centres[truth] + 0.02 * torch.randn(120, 11), dim=1)
    request = Request(0, truth.where(truth < 4, -1), 4, options=EvaluateSettings(k_max=16, restarts=2))
    clusterer = InformationMaximisation(steps=20)
    k = clusterer.estimate_k(points, request)
    assert 10 <= k <= 13
    assert request.accuracy(clusterer.cluster(points, replace(request, k=k, quick=True))) == 1
