"""Working on a few rows at a time changes no result. The test models are too small to be cut unless told."""

import pytest
import torch
from torch.nn.functional import layer_norm, normalize

from harness.backbones import inputs
from harness.backbones.inputs import Inputs
from harness.methods import heads
from harness.recipe.schema import BackboneSettings
from tests.backbones.test_parts import parts
from tests.tiny import identical, method, signalled_at, train, weights


@pytest.fixture(autouse=True)
def small_slices(monkeypatch, tmp_path):
    monkeypatch.setenv("BIA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(inputs, "_VALUES_AT_ONCE", 3000)
    monkeypatch.setattr(heads, "_DIRECTIONS_AT_ONCE", 7)


@pytest.mark.parametrize("options", [{}, {"qkv_bias": False, "init_values": 0.5}, {"qk_norm": True}])
@pytest.mark.parametrize(("blocks", "features"), [(1, "cls"), (2, "cls"), (3, "cls"), (1, "cls_patch")])
def test_a_tail_has_timms_values_and_gradients(blocks, features, options):
    settings = BackboneSettings(trainable_blocks=blocks, features=features)
    model, trunk, tail, _ = parts("vit_base_patch16_224", settings, **options)
    pixels = torch.randn(40, 3, 32, 32, dtype=torch.float64, requires_grad=True)
    assert len(inputs.slices(pixels, 5 * 32)) == 3
    trained = model.blocks[-blocks:].requires_grad_()
    ours, tokens = tail(Inputs(*trunk(pixels).split(25))), model.forward_features(pixels)
    theirs = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], dim=1)[:, : tail.width]
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-11)
    probe = torch.randn_like(ours)
    torch.testing.assert_close(
        torch.autograd.grad(ours, [pixels, *tail.blocks.parameters()], probe),
        torch.autograd.grad(theirs, [pixels, *trained.parameters()], probe),
        rtol=0,
        atol=1e-10,
    )


def test_pieces_in_float16_are_standardised_as_their_whole_in_float32():
    tokens = torch.randn(50, 5, 32, generator=torch.Generator().manual_seed(0)).half()
    given = Inputs(*tokens.split([3, 40, 7]))
    torch.testing.assert_close(given.standardised(1e-6), layer_norm(tokens.float(), (32,), eps=1e-6), rtol=0, atol=1e-6)
    assert torch.equal(given.class_tokens, tokens[:, 0].float())
    assert "values" not in vars(given)


def test_the_wide_head_in_slices_equals_the_wide_layer():
    torch.manual_seed(0)
    directions, x = heads.Directions(4, 40).double(), torch.randn(5, 4, dtype=torch.float64, requires_grad=True)
    z = normalize(directions(x), dim=1)
    plain = torch.stack([z[:, :end] @ z[:, :end].T for end in (40, 21, 10)])
    short = torch.stack(directions.similarities(x, [21, 10]))
    probe, leaves = torch.randn_like(plain), [x, directions.weight]
    torch.testing.assert_close(
        (short, torch.autograd.grad(short, leaves, probe)), (plain, torch.autograd.grad(plain, leaves, probe))
    )


@pytest.mark.slow
@pytest.mark.parametrize(("name", "bank"), [("simgcd", 2), ("selex", 0)])
def test_company_loaders_and_a_stop_still_change_no_bit(name, bank, tmp_path):
    overrides = {"method": method(name), "regularizer": "bia", "evaluate.restarts": 1}
    overrides |= {"train": {"view_bank": bank, "epochs": 1}}
    (alone,) = train(tmp_path / "alone", overrides | {"train.batch_size": 24})
    overrides |= {"grid.train.batch_size": [24, 40]}
    with signalled_at(0.6):
        train(tmp_path, overrides)
    assert identical(weights(tmp_path, train(tmp_path, overrides, loaders=1)[0]), weights(tmp_path / "alone", alone))
