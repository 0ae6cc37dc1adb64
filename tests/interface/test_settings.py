"""What researchers vary is a recipe setting, for every method."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

import harness
from harness import InputError
from harness.backbones.inputs import Inputs
from harness.backbones.loading import load_backbone
from harness.backbones.parts import Trunk
from harness.data.images import ImageArray
from harness.data.views import cut_views
from harness.methods import Group, Optimizer
from harness.recipe import load_recipe
from harness.recipe.schema import BackboneSettings, TrainSettings
from harness.reporting.report import write_report
from harness.training.optimization import ScheduledOptimizer
from tests.interface.plugins import plugin, trained
from tests.reporting.reading import Written
from tests.tiny import TINY, each, forms, identical, signalled_at, train, weights


@pytest.mark.parametrize("name", each(forms(trained=True), quick=("simgcd", "rankstats")))
def test_each_setting_changes_what_any_method_learns(name, tmp_path):
    base = forms()[name] | {
        "train.epochs": 2,
        "evaluate.restarts": 1,
        "dataset.max_per_class": 8,
        "train.batch_size": 8,
    }
    changes = [
        {"train.optimizer": "sgd" if name.startswith("rkd") else "adamw"},
        {"train.schedule": "linear" if name.startswith(("rankstats", "maskcov")) else "constant"},
        {"train.warmup_epochs": 3},
        {"train.max_grad_norm": 0.01},
        {"train.views": ["small_crop"] if name == "maskcov" else ["small_crop", "crop"]},
        {"train.sampler": "shuffled" if name == "selex" else "mostly_labelled"},
    ]
    changes += [] if "backbone.name" in base else [{"backbone.lora_rank": 2}]
    plain = weights(tmp_path, train(tmp_path, base)[-1])
    for change in changes:
        changed = weights(tmp_path, train(tmp_path, base | change)[-1])
        assert changed.keys() != plain.keys() or not identical(changed, plain), change


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        (Optimizer(), [1, 0.868198, 0.55, 0.231802]),
        (Optimizer(schedule="linear"), [1, 0.775, 0.55, 0.325]),
        (Optimizer(schedule="constant", warmup_epochs=3), [0.1, 0.55, 1, 1]),
        (Optimizer(warmup_epochs=2), [0.1, 1, 1, 0.55]),
        (Optimizer(schedule=lambda epoch, step: 4.0 - epoch, warmup_epochs=2), [0.4, 3, 2, 1]),
    ],
)
def test_the_schedules_values(description, expected):
    optimizer = ScheduledOptimizer(description, [], TrainSettings(epochs=4, lr=1, lr_floor_ratio=0.1))
    assert [optimizer.learning_rate_at(epoch, 0) for epoch in range(4)] == pytest.approx(expected)


@pytest.mark.parametrize("rule", ["sgd", "adamw"])
def test_groups_and_clipping_step_as_plain_torch_does(rule):
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 1))
    theirs, settings = copy.deepcopy(ours), TrainSettings(lr=0.1, weight_decay=0.3)
    groups = [Group([*ours[0].parameters()], lr_scale=0.5, decay_vectors=False), Group([*ours[1].parameters()])]
    optimizer = ScheduledOptimizer(Optimizer(rule=rule, max_grad_norm=0.2), groups, settings)
    plain_groups = [
        {"params": [theirs[0].weight], "lr": 0.05},
        {"params": [theirs[0].bias], "lr": 0.05, "weight_decay": 0},
        {"params": theirs[1].parameters()},
    ]
    options = {"lr": 0.1, "weight_decay": 0.3}
    plain = (
        torch.optim.SGD(plain_groups, momentum=0.9, **options)
        if rule == "sgd"
        else torch.optim.AdamW(plain_groups, **options)
    )
    for rows in torch.randn(3, 5, 3):
        for model in (ours, theirs):
            model(rows).square().sum().backward()
        optimizer.set_learning_rate(0.1)
        optimizer.step(torch.amp.GradScaler(enabled=False))
        nn.utils.clip_grad_norm_(theirs.parameters(), 0.2), plain.step(), plain.zero_grad()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("blocks", [1, 2, "all"])
def test_lora_starts_as_the_backbone_and_is_the_model_with_its_updates_added(blocks):
    settings = BackboneSettings("test_vit", "random", 32, blocks, lora_rank=2)
    backbone, pixels = load_backbone(settings), torch.randn(3, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    trunk = Trunk.of(backbone, settings)
    tail, merged = trunk.tail(settings), copy.deepcopy(backbone.model)
    torch.testing.assert_close(tail(Inputs(trunk(pixels))), merged.forward_features(pixels)[:, 0])
    trainable = {name: parameter for name, parameter in tail.named_parameters() if parameter.requires_grad}
    own_blocks = tail.network.blocks if blocks == "all" else tail.blocks
    assert len(trainable) == 2 * 4 * len(own_blocks)
    with torch.no_grad():
        for block, target in zip(own_blocks, merged.blocks[-len(own_blocks) :], strict=True):
            for name in ("attn.qkv", "attn.proj", "mlp.fc1", "mlp.fc2"):
                update = block.get_submodule(name).parametrizations.weight[0]
                target.get_submodule(name).weight += update.up.normal_() @ update.down
    torch.testing.assert_close(tail(Inputs(trunk(pixels))), merged.forward_features(pixels)[:, 0], atol=1e-4, rtol=1e-4)
    assert tail.is_light == (blocks == 1)


def test_a_lora_run_trains_only_its_updates_and_heads_resumes_and_loads(tmp_path):
    overrides = {"backbone.lora_rank": 2, "regularizer": "bia"}
    (unbroken,) = train(tmp_path / "unbroken", overrides)
    with signalled_at(0.5):
        train(tmp_path, overrides)
    (result,) = train(tmp_path, overrides)
    final = weights(tmp_path, result)
    assert identical(final, weights(tmp_path / "unbroken", unbroken))
    assert final["tail.blocks.0.attn.qkv.parametrizations.weight.0.up"].abs().sum() > 0
    moved = [value.numel() for name, value in final.items() if name.endswith(("up", "down")) or "tail" not in name]
    assert result.metrics["trainable_parameters"] == sum(moved)
    assert harness.load(result.run_id, store=tmp_path).features.shape == (150, 64)


def test_each_view_has_its_own_augmentation():
    image = ImageArray(np.random.default_rng(0).integers(0, 255, (1, 40, 48, 3), dtype=np.uint8)).open(0)
    draws, kinds = np.array([[0.2, 0.7, 0.9, 0.9]] * 4), ["crop", "crop_upend", "strong", "small_crop"]
    views = cut_views(image, 32, draws, kinds)
    assert np.array_equal(views[0], cut_views(image, 32, draws[:1, :3])[0])
    assert np.array_equal(views[1], views[0][::-1])
    assert len({view.tobytes() for view in views}) == 4


@pytest.mark.parametrize("bank", [0, 3])
def test_a_method_may_train_on_three_views_with_a_regularizer(bank, tmp_path):
    source = """
    class Mine(Linear):
        trains_on = Batches(views=(None, "small_crop", "small_crop"))

        def step(self, batch):
            views = [self.features(batch.view(number)) for number in range(3)]
            assert len({view.detach().numpy().tobytes() for view in views}) == 3
            return Step((views[1] - views[2]).square().mean() + self.head(views[0]).mean(), {}, torch.cat(views))
    """
    result = trained(tmp_path, source, {"regularizer": "bia", "train.view_bank": bank, "train.epochs": 1})
    assert (result.status, result.curves[1]["loss/bia"] < 0) == ("finished", True), result.message


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"train.views": ["crop"]}, "has 1 view, and SimGCD trains on 2"),
        ({"backbone.lora_rank": 2, "backbone.trainable_blocks": 0}, "there are none"),
        ({"backbone.lora_rank": 2, "backbone.name": "test_resnet"}, "no transformer blocks"),
        ({"method": "uno_pretrain", "dataset.task": "supervised", "train.sampler": "half_labelled"}, "there are none"),
        ({"evaluate.metrics": "nmi"}, "should name a class"),
        ({"method": {"name": "sptnet", "start": {"method": {"name": "cms", "entropy_weight": 1}}}}, "entropy_weight"),
    ],
)
def test_settings_that_cannot_work_are_refused(overrides, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(tmp_path, overrides)


def test_stages_are_a_list_and_each_is_trained_once(tmp_path):
    source = """
    class Counting(Linear):
        def build(self):
            super().build()
            self.stages = nn.Buffer(torch.ones(()))

        def continue_from(self, earlier):
            super().continue_from(earlier)
            self.stages += 1

    class Mine(Counting):
        earlier_stages = (Stage("simgcd"), Stage(Counting))
    """
    overrides = {"method": plugin(tmp_path, source), "grid.regularizer": ["none", "bia"], "train.epochs": 1}
    results = train(tmp_path, overrides | {"method.start.train.lr": 0.02, "method.start.method.start.train.epochs": 2})
    found = [(one.run.method.title, one.run.epochs, one.run.train.lr, one.status) for one in results]
    assert found == [
        ("SimGCD", 2, 0.02, "finished"),
        ("Counting", 1, 0.02, "finished"),
        *[("Mine", 1, 0.01, "finished")] * 2,
    ]
    assert [weights(tmp_path, one)["stages"] for one in results[1:]] == [2, 3, 3]


def test_a_users_metric_scores_finished_runs_again_and_shows_in_a_table(tmp_path):
    source = """
    from sklearn.metrics import confusion_matrix
    from scipy.optimize import linear_sum_assignment
    class Mine:
        def __call__(self, scored):
            counts = confusion_matrix(scored.truth, scored.clusters)
            return {{"accuracy": {scale} * counts[linear_sum_assignment(-counts)].sum() / len(scored.features)}}
    """
    (plain,) = train(tmp_path)
    for scale in (100, 1):
        overrides = {"evaluate.metrics": plugin(tmp_path, source.format(scale=scale)), "report.figures": []}
        (result,) = train(tmp_path, overrides)
        assert (result.run_id, result.protocol, result.curves[1]) == (plain.run_id, plain.protocol, plain.curves[1])
        assert result.metrics["metric/Mine accuracy"] == pytest.approx(plain.metrics["acc_all"] * scale / 100)
    report = Written(write_report(load_recipe(TINY, overrides), [result], tmp_path / "report"))
    assert report.rows("metrics")[1][1] == f"{plain.metrics['acc_all'] / 100:.4g}"
    assert report.csv("results")["metric/Mine accuracy"].notna().all()
