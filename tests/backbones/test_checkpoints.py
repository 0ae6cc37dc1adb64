"""Checkpoints as training scripts save them."""

import argparse
import collections
import enum
import io
import re
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import save_file

from harness import InputError
from harness.backbones.inert_pickles import read_inertly
from harness.backbones.loading import load_backbone
from harness.inference.mlflow_model import open_model, save_model
from harness.inference.rebuilding import open_run
from harness.recipe.schema import BackboneSettings
from harness.utils.files import file_digest
from tests.tiny import identical, train

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore::torch.jit.TracerWarning")


def model_of(name="test_vit", seed=0, **options):
    torch.manual_seed(seed)
    model = timm.create_model(name, num_classes=0, **({"img_size": 32} if "vit" in name else {}), **options).eval()
    for parameter in model.parameters():
        parameter.data.normal_(0, 0.1)
    return model


STATE, OTHER = (model_of(seed=seed).state_dict() for seed in (1, 2))
HEAD = {"mlp.0.weight": torch.zeros(4, 64), "last_layer.weight": torch.zeros(4, 8)}


def under(prefix, state=STATE):
    return {prefix + key: value for key, value in state.items()}


def renamed(pattern, replacement, state=STATE):
    return {re.sub(pattern, replacement, key): value for key, value in state.items()}


@pytest.fixture
def load(tmp_path):
    def save_and_load(content, name="test_vit", key=None, **options):
        torch.save(content, tmp_path / "saved.pth", **options)
        return load_backbone(BackboneSettings(name, str(tmp_path / "saved.pth"), 32, checkpoint_key=key))

    return save_and_load


OPTIMISER = {"state": {place: {"exp_avg": value} for place, value in enumerate(OTHER.values())}, "param_groups": [{}]}
LAYOUTS = {
    "SimGCD": {"model": under("0.") | under("1.", HEAD), "optimizer": OPTIMISER, "epoch": 200},
    "DINO": {"teacher": under("backbone.") | under("head.", HEAD)},
    "DINOv2": {"teacher": under("backbone.", renamed(r"^blocks\.(\d)", lambda m: f"blocks.{int(m[1]) // 3}.{m[1]}"))},
    "MoCo before its first step": {"state_dict": under("module.base_encoder.") | under("module.momentum_encoder.")},
    "MAE": {"model": STATE | under("decoder_", OTHER) | {"mask_token": torch.zeros(1, 1, 8)}},
    "fine-tuned MAE": {"model": renamed(r"^norm\.", "fc_norm.")},
    "Lightning": {"state_dict": under("model."), "optimizer_states": [OPTIMISER]},
    "compiled": under("_orig_mod."),
    "compiled block by block": renamed(r"^blocks\.\d\.", r"\g<0>_orig_mod."),
    "in a list": [3, {"model": "test_vit", "net": STATE}],
    "beside another model": {"student": model_of(depth=3).state_dict(), "teacher": STATE},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_tensors_are_found_under_any_key_or_prefix(layout, load):
    backbone = load(LAYOUTS[layout])
    assert identical(backbone.model.state_dict(), STATE)
    assert not backbone.file_warnings
    assert bool(backbone.trained_feature) == (layout == "fine-tuned MAE")


def test_so_are_a_convolutional_networks_beside_its_projector(load):
    state = model_of("test_resnet").state_dict()
    backbone = load({"state_dict": under("module.", state | under("projection_head.", HEAD))}, "test_resnet")
    assert identical(backbone.model.state_dict(), state)
    with pytest.raises(InputError, match=r"under 'net', layer1\.1\.conv1\.weight has no place"):
        load({"net": state | {"layer1.1.conv1.weight": torch.zeros(1)}}, "test_resnet")


def test_and_those_of_a_safetensors_file(tmp_path):
    save_file(under("model.encoder."), tmp_path / "file")
    assert identical(load_backbone(BackboneSettings("test_vit", str(tmp_path / "file"), 32)).model.state_dict(), STATE)


TWO_SETS = {"student": under("module.backbone.", OTHER), "teacher": under("backbone."), "args": argparse.Namespace()}


def test_several_sets_are_named_and_the_key_chooses(load):
    with pytest.raises(InputError, match=r"several sets .*'student\.module\.backbone', 'teacher\.backbone'"):
        load(TWO_SETS)
    with pytest.raises(InputError, match="several sets"):
        load(TWO_SETS, key="backbone")
    with pytest.raises(InputError, match=r"under 'teach' .* They are under 'student.*'teacher"):
        load(TWO_SETS, key="teach")
    teacher, in_full, student = (load(TWO_SETS, key=key) for key in ("teacher", "teacher.backbone", "student"))
    assert identical(teacher.model.state_dict(), STATE)
    assert identical(student.model.state_dict(), OTHER)
    assert teacher.checksum == in_full.checksum != student.checksum
    with pytest.raises(InputError, match="chooses among the weights in a local file"):
        load_backbone(BackboneSettings("test_vit", "random", 32, checkpoint_key="teacher"))


@pytest.mark.parametrize("usual", ["model", "state_dict", "encoder"])
def test_a_set_in_the_usual_place_needs_no_key_and_has_the_files_checksum(usual, load, tmp_path):
    content = {"ema": {key: value.half() for key, value in OTHER.items()}, usual: under("module.")}
    backbone = load(content)
    assert identical(backbone.model.state_dict(), STATE)
    assert backbone.checksum == file_digest(tmp_path / "saved.pth")[:16]
    assert re.search(f"under 'ema' too. Those under '{usual}", *backbone.file_warnings)
    assert load(content, key="ema").model.cls_token.equal(OTHER["cls_token"].half())


def test_each_set_has_its_own_runs_caches_and_saved_model(tmp_path):
    torch.save(TWO_SETS, tmp_path / "both.pth")
    torch.save(OTHER, tmp_path / "student.pth")
    base = {"method": "kmeans", "backbone.weights": str(tmp_path / "both.pth"), "dataset.max_per_class": 4}
    teacher, student = train(tmp_path / "runs", base | {"grid.backbone.checkpoint_key": ["teacher", "student"]})
    (alone,) = train(tmp_path / "runs", base | {"backbone.weights": str(tmp_path / "student.pth")})
    assert alone.metrics["vne"] == student.metrics["vne"] != teacher.metrics["vne"]
    assert student.run.key != teacher.run.key
    save_model(open_run(student.run_id, tmp_path / "runs", "cpu"), tmp_path / "model")
    (tmp_path / "both.pth").unlink()
    assert identical(open_model(tmp_path / "model", "cpu").model.frozen.state_dict(), OTHER)


def test_the_nearest_miss_is_told(load):
    with pytest.raises(InputError, match=r"do not fit test_vit: under 'teacher\.backbone', blocks\.5\..* is missing"):
        load({"teacher": under("backbone.", model_of(depth=5).state_dict())})
    with pytest.raises(InputError, match=r"names such as 'conv1\.0\.weight'"):
        load(model_of("test_resnet").state_dict())
    with pytest.raises(InputError, match="holds no tensors"):
        load({"epoch": 3})


def test_weights_for_another_patch_size_are_not_resampled_in_silence(load):
    assert "is for patches of 8 pixels" in load(model_of(patch_size=8).state_dict()).file_warnings[0]


class Settings(dict):
    pass


class Stage(enum.Enum):
    FIT = 1


class Touches:
    """Unpickled in the ordinary way, it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("options", [{}, {"pickle_protocol": 4}, {"_use_new_zipfile_serialization": False}])
def test_other_objects_do_not_matter_and_none_of_their_code_is_run(options, load, tmp_path):
    circle = argparse.Namespace(lr=0.1, output=tmp_path)
    circle.parent = Settings(child=circle)
    others = [np.float64(0.7), np.arange(3), collections.defaultdict(list, a=[1]), collections.deque([1]), {1, 2}]
    content = {"args": circle, Stage.FIT: others, "hook": Touches(tmp_path / "touched"), "net": Settings(STATE)}
    assert identical(load(content, **options).model.state_dict(), STATE)
    assert not (tmp_path / "touched").exists()
    torch.load(tmp_path / "saved.pth", weights_only=False)
    assert (tmp_path / "touched").exists()


@pytest.mark.parametrize("name", ["test_vit", "test_resnet"])
def test_a_whole_module_loads_pickled_or_as_torchscript(name, load, tmp_path):
    model = model_of(name)
    for is_archive in (True, False):
        loaded = load(model, name, _use_new_zipfile_serialization=is_archive)
        assert identical(loaded.model.state_dict(), model.state_dict())
    torch.jit.save(torch.jit.trace(model, torch.zeros(1, 3, 32, 32), check_trace=False), tmp_path / "script.pt")
    loaded = load_backbone(BackboneSettings(name, str(tmp_path / "script.pt"), 32))
    assert identical(loaded.model.state_dict(), model.state_dict())


@pytest.mark.parametrize("is_archive", [True, False])
def test_a_file_that_is_cut_short_is_refused(is_archive, load, tmp_path):
    load({"args": argparse.Namespace(), "model": STATE}, _use_new_zipfile_serialization=is_archive)
    (tmp_path / "cut.pth").write_bytes((tmp_path / "saved.pth").read_bytes()[:-100])
    with pytest.raises(InputError, match=r"cannot read .*cut\.pth as weights"):
        load_backbone(BackboneSettings("test_vit", str(tmp_path / "cut.pth"), 32))


@settings(max_examples=30)
@given(
    st.lists(st.integers(0, 4), min_size=2, max_size=4),
    st.sampled_from(
        [torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.int64, torch.uint8, torch.bool]
    ),
    st.booleans(),
)
def test_tensors_and_their_views_are_read_as_torch_wrote_them(shape, dtype, is_archive):
    whole = (9 * torch.rand(shape, generator=torch.Generator().manual_seed(0))).to(dtype)
    content, file = {"whole": whole, "view": whole[1:, ::2].mT, "sum": whole.sum()}, io.BytesIO()
    torch.save(content, file, _use_new_zipfile_serialization=is_archive)
    file.seek(0)
    torch.testing.assert_close(read_inertly(file), content, rtol=0, atol=0)
