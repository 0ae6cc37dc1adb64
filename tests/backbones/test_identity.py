"""A backbone's checksum follows its function, and stays that of its weights where all else is as usual."""

import json

import pytest
import timm
import torch
import transformers

import harness
from harness import InputError
from harness.backbones import loading
from harness.backbones.hugging_face_configs import read_description
from harness.backbones.loading import load_backbone
from harness.recipe.schema import BackboneSettings
from harness.utils.files import file_digest
from tests.tiny import record_of, train

HALVES = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
PIXELS = torch.randint(256, (2, 32, 32, 3), generator=torch.Generator().manual_seed(0), dtype=torch.uint8)


@pytest.fixture
def folder(tmp_path):
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "num_attention_heads": 1, "num_hidden_layers": 1, "intermediate_size": 8}
    transformers.ViTModel(transformers.ViTConfig(image_size=32, **sizes)).save_pretrained(tmp_path / "hf")
    (tmp_path / "hf/preprocessor_config.json").write_text(json.dumps(HALVES))
    return tmp_path / "hf"


def edit(path, **values):
    path.write_text(json.dumps(json.loads(path.read_text()) | values))


def opened(folder, recorded=""):
    return load_backbone(BackboneSettings("me/mine", str(folder), 32), recorded)


def features(backbone):
    return backbone.model.forward_features(backbone.normalised(PIXELS))


@pytest.mark.parametrize(
    ("file", "values", "matters"),
    [
        ("config", {"num_attention_heads": 2}, True),
        ("config", {"layer_norm_eps": 1e-3}, True),
        ("config", {"layer_norm_eps": None, "patch_size": None, "transformers_version": "0", "id2label": {}}, False),
        ("preprocessor_config", {"image_mean": [0.4, 0.5, 0.5]}, True),
        ("preprocessor_config", {"image_std": 0.25}, True),
        ("preprocessor_config", {"do_normalize": False}, True),
        ("preprocessor_config", {"do_rescale": False}, True),
        ("preprocessor_config", {"image_mean": 0.5, "rescale_factor": 0.00392156863, "size": 99}, False),
    ],
)
def test_a_config_changes_the_checksum_just_when_it_changes_the_function(file, values, matters, folder):
    before = opened(folder)
    assert before.checksum == file_digest(folder / "model.safetensors")[:16]
    edit(folder / f"{file}.json", **values)
    after = opened(folder)
    assert (after.checksum != before.checksum) == (not features(after).equal(features(before))) == matters


@pytest.mark.parametrize("values", [{"do_normalize": False}, {"do_rescale": False}, {"rescale_factor": 1 / 127.5}])
def test_pixels_are_scaled_as_transformers_scales_them(values, folder):
    edit(folder / "preprocessor_config.json", **values)
    processor = transformers.ViTImageProcessor(do_resize=False, **HALVES, **values)
    theirs = processor(list(PIXELS.numpy()), return_tensors="pt").pixel_values.float()
    torch.testing.assert_close(opened(folder).normalised(PIXELS), theirs, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("theirs", [transformers.ViTConfig(), transformers.Dinov2Config()], ids=["vit", "dinov2"])
def test_keys_that_are_left_out_have_transformers_values(theirs, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": theirs.model_type}))
    ours = read_description("me/mine", {"config.json": tmp_path / "config.json"})[0].model_dump()
    shared = ours.keys() & theirs.to_dict().keys()
    assert len(shared) >= 8
    assert {key: ours[key] for key in shared} == {key: getattr(theirs, key) for key in shared}


@pytest.mark.parametrize(
    ("file", "values", "message"),
    [
        ("config", {"hidden_size": "wide"}, r"config\.json: hidden_size: Input should be a valid integer"),
        ("config", {"num_attention_heads": 5}, "not a multiple of num_attention_heads"),
        ("preprocessor_config", {"image_std": [1, 0, 1]}, "image_std: Input should be greater than 0"),
    ],
)
def test_a_wrong_value_is_named(file, values, message, folder):
    edit(folder / f"{file}.json", **values)
    with pytest.raises(InputError, match=message):
        opened(folder)


def test_an_edited_config_reuses_neither_the_run_nor_its_cache(folder, tmp_path):
    overrides = {"method": "kmeans", "backbone": {"name": "me/mine", "weights": str(folder)}}
    (before,) = train(tmp_path / "runs", overrides)
    edit(folder / "config.json", layer_norm_eps=0.1)
    (after,) = train(tmp_path / "runs", overrides)
    assert after.metrics["vne"] != before.metrics["vne"]


def test_a_run_that_recorded_the_weights_alone_gets_its_backbone_with_a_warning(folder, caplog):
    recorded = opened(folder).checksum
    edit(folder / "preprocessor_config.json", image_mean=0.25, do_normalize=False)
    backbone = opened(folder, recorded)
    assert (backbone.checksum, backbone.mean) == (recorded, (0.25,) * 3)
    assert "did not record the configuration" in caplog.text


def test_and_so_it_still_opens(folder, monkeypatch, tmp_path):
    edit(folder / "config.json", num_attention_heads=2)
    with monkeypatch.context() as earlier:
        earlier.setattr(loading, "departures", lambda *_: {})
        (result,) = train(
            tmp_path / "runs", {"method": "kmeans", "backbone": {"name": "me/mine", "weights": str(folder)}}
        )
    record = record_of(tmp_path / "runs", result)
    del record.description["data"]["levels"]  # as the first release wrote it
    record.describe(record.description)
    assert harness.load(result.run_id, store=tmp_path / "runs").model.frozen.blocks[0].attn.num_heads == 2


@pytest.fixture
def shrunk(monkeypatch):
    create = timm.create_model
    tiny = {"depth": 1, "embed_dim": 64, "num_heads": 2}
    monkeypatch.setattr(timm, "create_model", lambda name, **given: create(name, **given, **tiny))


def test_weights_that_were_trained_with_quick_gelu_get_it(shrunk):
    def clip(name, recorded=""):
        return load_backbone(BackboneSettings(f"vit_base_patch32_clip_{name}", "random", 32), recorded)

    plain, quick, openai = clip("224.laion2b"), clip("quickgelu_224.openai"), clip("224.openai")
    assert features(openai).equal(features(quick))
    assert not features(openai).equal(features(plain))
    assert openai.checksum != plain.checksum == quick.checksum == loading._state_digest(plain.model)[:16]
    assert features(clip("224.openai", recorded=plain.checksum)).equal(features(plain))


@pytest.mark.parametrize(
    ("name", "more", "warning"),
    [
        ("eva02_tiny_patch14_224", {"backbone.image_size": 28}, "the mean of its patch tokens"),
        ("eva02_tiny_patch14_224", {"backbone.image_size": 28, "backbone.features": "cls_patch"}, None),
        ("vit_small_patch16_dinov3", {}, None),
        ("test_convnext", {}, "the output of layers after its last map"),
        ("test_resnet", {}, None),
    ],
)
def test_a_feature_that_the_weights_were_not_trained_to_give_is_warned_of(
    name, more, warning, request, caplog, tmp_path
):
    if not name.startswith("test"):
        request.getfixturevalue("shrunk")
    torch.save(timm.create_model(name).state_dict(), tmp_path / "weights.pt")
    backbone = {"name": name, "weights": str(tmp_path / "weights.pt")}
    train(tmp_path, {"method": "kmeans", "backbone": backbone, "dataset.max_per_class": 3} | more)
    assert f"trained to give {warning}" in caplog.text if warning else "trained to give" not in caplog.text
