"""Mistakes in a user's method either cannot happen, or are named."""

import re
import sys

import pytest
import torch

from harness import InputError
from harness.recipe import load_recipe
from harness.training import checkpoints
from tests.interface.plugins import plugin, trained
from tests.tiny import TINY, identical, record_of, signalled_at, train, weights


def test_a_layer_that_a_subclass_adds_trains(tmp_path):
    source = """
    class Mine(SimGCD):
        def build(self):
            super().build()
            self.shift = nn.Parameter(torch.zeros(self.feature_dim))

        def features(self, inputs):
            return super().features(inputs) + self.shift
    """
    assert weights(tmp_path / "runs", trained(tmp_path, source))["shift"].abs().min() > 0


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("def build_optimizers(self): return {'model': Optimizer([Group(self.tail)])}", "head.weight is in no optim"),
        ("def build_optimizers(self): return {'model': Optimizer([Group(self.head), Group(self)])}", "in two of"),
        ("def build(self): self.layers = [nn.Linear(64, 5)]\n    head = property(lambda s: s.layers[0])", "not hold"),
        ("def build(self): pass\n    def begin_epoch(self, epoch): self.head = nn.Linear(64, 5)", "head.* in build"),
        ("def begin_epoch(self, epoch): return {'mean': epoch.features.mean()}", r"before_epoch=Pass\(\)"),
    ],
)
def test_a_layer_that_would_never_train_or_a_pass_that_was_not_asked_for_fails_the_run(body, message, tmp_path):
    result = trained(tmp_path, f"class Mine(Linear):\n    {body}")
    assert result.status == "failed"
    assert re.search(message, result.message)


def test_a_layer_that_the_loss_never_reads_is_named(tmp_path, caplog):
    trained(tmp_path, "class Mine(Linear):\n    def build(self): super().build(); self.idle = nn.Linear(2, 2)")
    assert "did not depend on idle.weight" in caplog.text


@pytest.mark.parametrize("blocks", [1, 2])
@pytest.mark.parametrize(
    "attachment",
    [
        "attention.qkv = Adapted(attention.qkv, self.down, self.up)",
        "attention.qkv.register_forward_hook(lambda _, given, output: output + self.up(self.down(given[0])))",
    ],
    ids=["wrapped", "hooked"],
)
def test_a_users_own_adapter_on_the_attention_trains(attachment, blocks, tmp_path):
    source = f"""
    class Adapted(nn.Module):
        def __init__(self, base, down, up):
            super().__init__()
            self.base, self.down, self.up = base, down, up
            self.weight, self.bias = base.weight, base.bias

        def forward(self, x):
            return self.base(x) + self.up(self.down(x))

    class Mine(Linear):
        def build(self):
            super().build()
            attention, self.down, self.up = self.tail.blocks[0].attn, nn.Linear(64, 2), nn.Linear(2, 192, bias=False)
            nn.init.zeros_(self.up.weight)
            {attachment}
    """
    result = trained(tmp_path, source, {"backbone.trainable_blocks": blocks, "train.epochs": 1})
    assert weights(tmp_path / "runs", result)["up.weight"].abs().sum() > 0


@pytest.mark.parametrize(
    "subclass",
    [
        "class Mine(SimGCD):\n    def __init__(self, extra: float = 1): super().__init__(); self.extra = extra",
        "class Mine(SimGCD):\n    def __init__(self, extra=1, **rest): super().__init__(**rest); self.extra = extra",
        "@dataclasses.dataclass(kw_only=True, eq=False, repr=False)\nclass Mine(SimGCD):\n    extra: float = 1",
        "class Mine(SimGCD):\n    extra: float = 1\n    presets = {'any': {'train.lr': 0.5}}",
    ],
)
def test_a_subclass_has_its_parents_settings_and_presets_however_it_is_written(subclass, tmp_path):
    recipe = {"dataset": "cifar100", "method": {"name": plugin(tmp_path, subclass), "extra": 3, "hidden_dim": 8}}
    (run,) = load_recipe(recipe).runs
    built = run.method.build(run.arguments("method"))
    assert (built.entropy_weight, built.hidden_dim, built.extra, built.sup_weight) == (4, 8, 3, 0.35)


def test_a_setting_that_a_constructor_fixes_cannot_be_written(tmp_path):
    name = plugin(tmp_path, "class Mine(SimGCD):\n    def __init__(self): super().__init__(entropy_weight=7)")
    (run,) = load_recipe({"dataset": "cifar100", "method": name}).runs
    assert run.method.build(run.arguments("method")).entropy_weight == 7
    with pytest.raises(InputError, match="not a setting of Mine"):
        load_recipe({"dataset": "cifar100", "method": {"name": name, "entropy_weight": 2}})


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("def optimizers(self): ...", "Use build_optimizers"),
        ("views_before_epoch = 2", "Use trains_on"),
        ("def begin_epoch(self, epoch, features): ...", "epoch.features"),
        ("presets = {'any': {'train.learning_rate': 1}}", "not one of its settings"),
        ("presets = {'any': {'train.lr': -1}}", "greater than 0"),
        ("presets = {'cub200': {'train.lr': 1}}", "Did you mean 'cub'"),
        ("trains_on = Batches(sampler='shufled')", "shuffled"),
        ("earlier_stages = (Stage('simgdc'),)", "not a method that a recipe can name"),
        ("def build_clusterer(self): return KMeans(self.task.seed)", "only the method's settings"),
    ],
)
def test_a_declaration_that_would_do_nothing_is_refused(body, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_recipe(TINY, {"method": plugin(tmp_path, f"class Mine(Linear):\n    {body}")})


HOOKS = """
class Mine(Linear):
    def build(self):
        super().build()
        self.total = nn.Buffer(torch.zeros(()))

    def begin_epoch(self, epoch):
        self.total += torch.rand(()) + np.random.rand()
        {keeping}

    def after_step(self, batch):
        self.total += torch.rand(()) * {kept}

    def end_epoch(self):
        self.total += torch.rand(())
        return {{"total": self.total}}
"""


@pytest.mark.parametrize(
    ("keeping", "kept"),
    [
        ("return {'draw': collections.UserList([np.random.rand()])}", "batch.state['draw'][0]"),
        ("return {'draw': np.random.rand(2)}", "batch.state['draw'][0]"),
        ("self.draw = torch.rand(())", "self.draw"),
    ],
)
def test_every_hook_is_called_and_seeded_so_that_a_stopped_run_in_a_cohort_ends_alike(keeping, kept, tmp_path):
    alone = trained(tmp_path, HOOKS.format(keeping=keeping, kept=kept))
    expected = weights(tmp_path / "runs", alone)
    assert 0 < alone.curves[1]["method/total"] < alone.curves[3]["method/total"] == expected["total"]
    together = {"method": alone.run.method.name, "grid.regularizer": ["bia", "none"]}
    with signalled_at(0.5):
        train(tmp_path / "other", together)
    assert identical(weights(tmp_path / "other", train(tmp_path / "other", together)[1]), expected)
    assert not list(tmp_path.glob("other/records/*/*.damaged"))


def test_a_stop_just_after_begin_epoch_does_not_call_it_again(tmp_path):
    source = """
    import signal
    class Mine(Linear):
        trains_on = Batches(before_epoch=Pass())
        stop_in: int = -1

        def build(self):
            super().build()
            self.calls = nn.Buffer(torch.zeros(()))

        def begin_epoch(self, epoch):
            self.calls += 1
            if epoch.index == self.stop_in and not hasattr(sys, "stopped_once"):
                sys.stopped_once = True
                signal.raise_signal(signal.SIGTERM)
    """
    overrides = {"method": plugin(tmp_path, source), "grid.method.stop_in": [1, -1]}
    try:
        with signalled_at(2):
            train(tmp_path, overrides)
        assert [weights(tmp_path, result)["calls"] for result in train(tmp_path, overrides)] == [3, 3]
    finally:
        del sys.stopped_once


@pytest.mark.parametrize(
    ("source", "is_marked"),
    [
        ("class Mine(Linear): pass", False),
        ("class Mine(Linear):\n    def build(self): self.head = nn.Linear(64, self.task.classes)", True),
        ("class Mine(Linear):\n    def after_step(self, batch): self.task.new_classes", True),
    ],
)
def test_a_score_at_an_estimated_k_says_whether_training_read_the_true_one(source, is_marked, tmp_path, caplog):
    trained(tmp_path, source, {"train.epochs": 1})
    rescored = trained(tmp_path, source, {"train.epochs": 1, "evaluate": {"k": "both", "k_max": 7, "restarts": 1}})
    assert ("after training with the true K" in rescored.protocol) == is_marked
    assert ("has read the true one" in caplog.text) == is_marked


def test_a_method_that_needs_k_can_be_given_one(tmp_path):
    source = "class Mine(NeedsK, Linear):\n    def build(self): self.head = nn.Linear(64, self.task.classes)"
    result = trained(tmp_path, source, {"method.k": 7, "train.epochs": 1})
    assert (len(weights(tmp_path / "runs", result)["head.bias"]), "given K" in result.protocol) == (7, True)


def test_asking_for_the_file_order_marks_the_result(tmp_path):
    source = "class Mine(Linear):\n    def end_epoch(self): self.task.file_order()"
    assert trained(tmp_path, source, {"train.epochs": 1}).uses_hidden_labels


def test_a_regularizer_without_a_gradient_fails(tmp_path):
    name = plugin(tmp_path, "class Mine(nn.Module):\n    def forward(self, z, context): return z.detach().std()")
    (result,) = train(tmp_path, {"regularizer": name})
    assert (result.status, "no gradient" in result.message) == ("failed", True)


def test_extra_state_of_deques_and_arrays_is_saved_and_resumed(tmp_path):
    source = """
    class Mine(nn.Module):
        def __init__(self):
            super().__init__()
            counts = collections.defaultdict(int)
            self.state = {"last": collections.deque(maxlen=2), "sum": np.zeros(2), "n": np.float32(0), "by": counts}

        def get_extra_state(self): return self.state
        def set_extra_state(self, state): self.state = state

        def forward(self, z, context):
            state = self.state
            state["last"].append(z.detach().mean((0, 1)))
            state["sum"] += np.array([1, context.epoch])
            state["n"] += 1
            state["by"][context.epoch] += 1
            return (z - sum(state["last"]) / 2).square().mean() * float(state["sum"].sum() + state["n"])
    """
    overrides = {"regularizer": plugin(tmp_path, source)}
    (unbroken,) = train(tmp_path / "unbroken", overrides)
    with signalled_at(0.5):
        train(tmp_path, overrides)
    (resumed,) = train(tmp_path, overrides)
    assert not list(tmp_path.glob("records/*/*.damaged"))
    assert identical(weights(tmp_path, resumed), weights(tmp_path / "unbroken", unbroken))
    state = checkpoints.read(record_of(tmp_path, resumed).weights)["regularizers"]["parts.0._extra_state"]
    assert (state["last"].maxlen, state["sum"].tolist(), state["n"].dtype) == (2, [12, 12], "float32")


def test_state_that_cannot_be_read_back_is_named(tmp_path, caplog):
    source = """
    class Mine(Linear):
        def get_extra_state(self): return range(3)
        def set_extra_state(self, state): pass
    """
    trained(tmp_path, source, {"train.epochs": 1})
    assert "range in its state" in caplog.text


def test_a_method_that_edits_its_batch_sees_the_edit_and_changes_no_other_run(tmp_path):
    source = """
    class Mine(Linear):
        edits: bool = True

        def features(self, inputs):
            if self.edits:
                inputs.values[:, 1:3] = 0
            return super().features(inputs)

        def after_step(self, batch):
            batch.indices.zero_(), batch.unlabelled.zero_(), batch.labels.zero_()
    """
    name, shared = plugin(tmp_path, source), {"regularizer": "bia", "train.epochs": 2}
    (alone,) = train(tmp_path / "alone", shared)
    methods = [{"name": name}, {"name": name, "edits": False}, "simgcd"]
    edited, plain, beside = train(tmp_path, shared | {"grid.method": methods})
    assert identical(weights(tmp_path, beside), weights(tmp_path / "alone", alone))
    assert beside.eigenvalues == alone.eigenvalues
    assert not torch.equal(weights(tmp_path, edited)["head.weight"], weights(tmp_path, plain)["head.weight"])


def test_a_method_that_detaches_its_features_cannot_pass_for_regularised(tmp_path):
    source = """
    class Mine(Linear):
        def step(self, batch):
            step = super().step(batch)
            return Step(step.loss, {}, step.features.detach())
    """
    result = trained(tmp_path, source, {"regularizer": "bia", "train.epochs": 1})
    assert (result.status, "no gradient" in result.message) == ("failed", True)


@pytest.mark.parametrize(("named", "status"), [("'model'", "failed"), ("('model', 'head')", "finished")])
def test_an_optimiser_that_no_step_names_fails_the_run(named, status, tmp_path):
    source = f"""
    class Mine(Linear):
        def build_optimizers(self): return {{"model": Optimizer(), "head": Optimizer([Group(self.head)], "adamw")}}
        def step(self, batch): return dataclasses.replace(super().step(batch), optimizer={named})
    """
    result = trained(tmp_path, source, {"train.epochs": 1})
    assert (result.status, "optimiser 'head'" in result.message) == (status, status == "failed")


@pytest.mark.parametrize(("shares", "is_marked"), [("()", True), ("('k',)", False)])
def test_the_true_k_of_an_earlier_stage_is_named(shares, is_marked, tmp_path):
    name = plugin(tmp_path, f"class Mine(NeedsK, Linear):\n    earlier_stages = (Stage('simgcd', shares={shares}),)")
    result = train(tmp_path, {"method": {"name": name, "k": 7}, "train.epochs": 1})[-1]
    assert ("after a stage that had the true K" in result.protocol) == is_marked


def test_the_true_k_that_a_regularizer_is_given_is_named(tmp_path):
    source = """
    class Mine(nn.Module):
        def __init__(self, num_classes): super().__init__()
        def forward(self, z, context): return z.std()
    """
    overrides = {"regularizer": plugin(tmp_path, source), "method": "cms", "train.epochs": 1, "evaluate.k": "both"}
    assert "after training with the true K" in train(tmp_path, overrides)[0].protocol


def test_a_teacher_keeps_the_weights_that_continue_from_gives_it(tmp_path):
    source = """
    class Mine(Linear):
        earlier_stages = (Stage(Linear),)

        def build(self):
            super().build()
            self.teacher = Teacher(self.head)

        def continue_from(self, earlier):
            self.teacher[0].weight.copy_(earlier.weights["head.weight"])
    """
    first, second = (weights(tmp_path, one) for one in train(tmp_path, {"method": plugin(tmp_path, source)}))
    assert torch.equal(second["teacher.0.weight"], first["head.weight"])


def test_a_constructor_that_overrules_a_written_setting_is_refused(tmp_path):
    source = "class Mine(SimGCD):\n    def __init__(self, **rest): super().__init__(**rest | {'entropy_weight': 2})"
    with pytest.raises(InputError, match="its constructor sets entropy_weight"):
        trained(tmp_path, source, {"method.entropy_weight": 5})


@pytest.mark.parametrize(
    ("body", "is_marked"),
    [
        ("def __init__(self): super().__init__()", False),
        ("def __init__(self): super().__init__(); self.scale = nn.Parameter(torch.ones(()))", True),
        ("def adapt(self): self.tail.blocks[0].attn.qkv.register_forward_hook(print)", True),
    ],
)
def test_results_in_which_a_layer_could_not_train_are_not_taken_for_current(body, is_marked, tmp_path):
    (run,) = load_recipe(TINY, {"method": plugin(tmp_path, f"class Mine(SimGCD):\n    {body}")}).runs
    assert (run.method.verbatim.of_bases != [1, 1, 1]) == is_marked
