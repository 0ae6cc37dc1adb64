import pytest
import timm
import torch
from timm.models.vision_transformer import Block
from torch.nn.functional import layer_norm

from harness.backbones import class_token
from harness.backbones.backbone import Transformer
from harness.backbones.inputs import Inputs
from harness.backbones.loading import load_backbone
from harness.backbones.parts import Trunk
from harness.recipe.schema import BackboneSettings

SMALL = {"num_classes": 0, "depth": 3, "embed_dim": 32, "num_heads": 2}


def scrambled(module):
    """Fresh gains are 1 and fresh biases 0, which would hide a term that is left out."""
    torch.manual_seed(0)
    for parameter in module.parameters():
        parameter.data.normal_(0, 0.3)
    return module.double()


@pytest.mark.parametrize("options", [{"qkv_bias": True}, {"qkv_bias": False}, {"qkv_bias": True, "init_values": 0.5}])
def test_the_class_token_block_equals_timms_in_value_and_gradient(options):
    block = scrambled(Block(24, 3, **options))
    tokens = torch.randn(5, 7, 24, dtype=torch.float64, requires_grad=True)
    assert class_token.fits(block)
    ours = class_token.class_token_output(block, tokens[:, 0], layer_norm(tokens, (24,), eps=block.norm1.eps).split(2))
    theirs = block(tokens)[:, 0]
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-12)
    probe, leaves = torch.randn_like(ours), [tokens, *block.parameters()]
    gradients = torch.autograd.grad(ours, leaves, probe), torch.autograd.grad(theirs, leaves, probe)
    torch.testing.assert_close(*gradients, rtol=0, atol=1e-11)


@pytest.mark.parametrize("options", [{"qk_norm": True}, {"attn_drop": 0.1}, {"proj_drop": 0.1}, {"drop_path": 0.1}])
def test_other_blocks_do_not_take_the_shortcut(options):
    assert not class_token.fits(Block(24, 3, **options))


def parts(name, settings, size=32, **options):
    model = scrambled(timm.create_model(name, img_size=size, **SMALL | options)).eval().requires_grad_(False)
    trunk = Trunk.of(Transformer(model, size, "", (0.5,) * 3, (0.5,) * 3), settings)
    return model, trunk, trunk.tail(settings), torch.randn(3, 3, size, size, dtype=torch.float64)


@pytest.mark.parametrize("blocks", [0, 1, 2, 3])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("vit_base_patch16_224", {}),
        ("vit_base_patch16_224", {"qk_norm": True}),
        ("vit_base_patch16_clip_224", {}),
        ("vit_small_patch14_reg4_dinov2", {"size": 28}),
        ("vit_small_patch16_dinov3", {}),
    ],
)
def test_trunk_and_tail_are_the_whole_model(name, options, blocks):
    model, trunk, tail, pixels = parts(name, BackboneSettings(trainable_blocks=blocks), **options)
    torch.testing.assert_close(tail(Inputs(trunk(pixels))), model.forward_features(pixels)[:, 0])
    trained = {name.rsplit(".")[1] for name, parameter in tail.named_parameters() if parameter.requires_grad}
    assert trained == set(map(str, range(blocks)))


def test_cls_patch_joins_the_mean_of_the_patches_without_the_registers():
    model, trunk, tail, pixels = parts("vit_small_patch14_reg4_dinov2", BackboneSettings(features="cls_patch"), size=28)
    tokens = model.forward_features(pixels)
    torch.testing.assert_close(tail(Inputs(trunk(pixels))), torch.cat([tokens[:, 0], tokens[:, 5:].mean(1)], dim=1))
    assert tail.width == 64


@pytest.mark.parametrize("width", [8, 48])
def test_feature_dim_starts_as_an_orthonormal_trained_map(width):
    _, trunk, tail, pixels = parts("vit_base_patch16_224", BackboneSettings(feature_dim=width))
    torch.testing.assert_close(torch.linalg.svdvals(tail.resize.weight), torch.ones(min(width, 32)))
    assert tail.resize.weight.requires_grad
    assert tail.double()(Inputs(trunk(pixels))).shape == (3, width)


@pytest.mark.parametrize("blocks", [1, 2, "all"])
@pytest.mark.parametrize("name", ["test_vit2", "test_vit3"], ids=["the mean of patches", "attention, as in SigLIP"])
def test_a_tower_with_no_class_token_gives_its_own_pooling(name, blocks):
    settings = BackboneSettings(name, "random", 32, blocks)
    backbone, pixels = load_backbone(settings), torch.randn(3, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    trunk = Trunk.of(backbone, settings)
    assert (backbone.has_class_token, backbone.trained_feature) == (False, "")
    torch.testing.assert_close(trunk.tail(settings)(Inputs(trunk(pixels))), backbone.model(pixels))
