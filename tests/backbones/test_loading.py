import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import pytest
import timm
import torch
import transformers
from safetensors.torch import save_file

from harness import InputError
from harness.backbones.inputs import Inputs
from harness.backbones.loading import load_backbone
from harness.backbones.parts import Trunk
from harness.recipe.schema import BackboneSettings
from harness.utils.files import file_digest

SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 8, "image_size": 32}


def features(settings, pixels):
    trunk = Trunk.of(load_backbone(settings), settings)
    with torch.no_grad():
        return trunk.tail(settings).eval()(Inputs(trunk(pixels)))


@torch.no_grad()
def their_features(model, pixels):
    kind = model.config.model_type
    options = {} if kind == "dinov2" else {"interpolate_pos_encoding": True}
    output = getattr(model, "vision_model", model)(pixels, **options)
    return output.pooler_output if "siglip" in kind else output.last_hidden_state[:, 0]


def pixels_of(size):
    return torch.randn(2, 3, size, size, generator=torch.Generator().manual_seed(0))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("repository", "size", "mean"),
    [
        ("facebook/dinov2-small", 56, 0.485),
        ("facebook/dinov2-small", 224, 0.485),
        ("google/vit-base-patch16-224", 64, 0.5),
        ("google/siglip-base-patch16-224", 64, 0.5),
        ("google/siglip-base-patch16-224", 224, 0.5),
    ],
)
def test_pretrained_repositories_give_transformers_own_features(repository, size, mean):
    settings = BackboneSettings(repository, image_size=size)
    try:
        backbone = load_backbone(settings)
    except InputError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))
    assert backbone.mean[0] == mean
    assert backbone.checksum == file_digest(backbone.files["model.safetensors"])[:16]
    theirs = their_features(transformers.AutoModel.from_pretrained(repository), pixels_of(size))
    torch.testing.assert_close(features(settings, pixels_of(size)), theirs, rtol=0, atol=2e-4)


@pytest.mark.parametrize(
    "config",
    [
        transformers.ViTConfig(intermediate_size=50, **SMALL),
        transformers.ViTConfig(intermediate_size=64, qkv_bias=False, **SMALL),
        transformers.Dinov2Config(**SMALL),
        transformers.Dinov2Config(use_swiglu_ffn=True, **SMALL),
        transformers.SiglipVisionConfig(intermediate_size=50, **SMALL),
        transformers.SiglipConfig(vision_config=SMALL, text_config=SMALL | {"intermediate_size": 8}),
    ],
    ids=["vit", "vit without qkv bias", "dinov2", "dinov2 with swiglu", "siglip's image tower", "siglip"],
)
def test_a_saved_transformers_folder_loads_without_the_hub(config, tmp_path):
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(config).eval()
    for parameter in model.parameters():
        parameter.data.normal_(0, 0.3)
    model.save_pretrained(tmp_path)
    ours = features(BackboneSettings("me/mine", str(tmp_path), 32), pixels_of(32))
    torch.testing.assert_close(ours, their_features(model, pixels_of(32)), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("save", [save_file, torch.save, lambda state, path: torch.save({"state_dict": state}, path)])
def test_a_local_timm_file_loads_whatever_it_is_called(save, tmp_path):
    model = timm.create_model("test_vit", img_size=32).eval()
    save(model.state_dict(), tmp_path / "download")
    ours = features(BackboneSettings("test_vit", str(tmp_path / "download"), 32), pixels_of(32))
    torch.testing.assert_close(ours, model.forward_features(pixels_of(32))[:, 0])
    assert load_backbone(BackboneSettings("test_vit", str(tmp_path / "download"), 64)).token_shape == (17, 64)


def test_random_weights_are_always_the_same():
    first, second = (load_backbone(BackboneSettings("test_vit", "random", 32)) for _ in range(2))
    assert first.checksum == second.checksum


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (BackboneSettings("vit_base_patch16_244"), "Did you mean 'vit_base_patch16_224'"),
        (BackboneSettings("vit_base_patch16_224.dinno"), "Did you mean 'vit_base_patch16_224.dino'"),
        (BackboneSettings("swin_tiny_patch4_window7_224", "random"), "neither a plain vision transformer"),
        (BackboneSettings("mixer_s32_224", "random"), "neither a plain vision transformer"),
        (BackboneSettings("vgg11", "random", 8), "cannot read images of 8 pixels"),
        (BackboneSettings("test_vit", "random", 40), "Use 32 or 48"),
        (BackboneSettings("./models/dino/"), "A path belongs in backbone.weights"),
        (BackboneSettings("test_vit", "nowhere.pt"), "no weights at nowhere.pt"),
    ],
)
def test_wrong_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        load_backbone(settings)


@pytest.mark.parametrize(
    ("options", "message"), [({"depth": 5}, "is missing"), ({"depth": 7}, "has no place"), ({"embed_dim": 32}, "size")]
)
def test_weights_of_another_model_are_refused(options, message, tmp_path):
    torch.save(timm.create_model("test_vit", **options).state_dict(), tmp_path / "other.pt")
    with pytest.raises(InputError, match=f"do not fit test_vit: .*{message}"):
        load_backbone(BackboneSettings("test_vit", str(tmp_path / "other.pt"), 32))


def test_a_file_that_is_not_weights_is_refused(tmp_path):
    (tmp_path / "page.pth").write_text("<html>Sign in</html>")
    with pytest.raises(InputError, match=r"cannot read .*page.pth as weights"):
        load_backbone(BackboneSettings("test_vit", str(tmp_path / "page.pth"), 32))


def test_weights_that_cannot_be_fetched_name_the_model_and_the_way_round(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=r"(?s)cannot fetch test_vit .*backbone\.weights: PATH"):
        load_backbone(BackboneSettings("test_vit", image_size=32))


@pytest.mark.parametrize(
    ("headers", "message"),
    [
        ({"X-Error-Code": "GatedRepo"}, "is gated.*Accept its terms.*HF_TOKEN"),
        ({"X-Error-Code": "RepoNotFound"}, "no such repository.*spelling.*HF_TOKEN"),
        ({"X-Error-Message": "Invalid credentials in Authorization header"}, "Invalid credentials.*was not accepted"),
    ],
)
def test_the_hubs_refusals_are_told_apart(headers, message, monkeypatch, tmp_path):
    class Refusing(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(401)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        for name, value in {"HUGGINGFACE_CO_URL_TEMPLATE": url, "HF_HUB_CACHE": str(tmp_path)}.items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        for name, value in {"HF_HUB_OFFLINE": False, "HF_HUB_DISABLE_IMPLICIT_TOKEN": True}.items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        try:
            with pytest.raises(InputError, match=f"(?s){message}"):
                load_backbone(BackboneSettings("someone/model"))
        finally:
            server.shutdown()
