import pytest
import timm
import torch

from harness.planning.shapes import Shape
from harness.recipe import load_recipe


@pytest.mark.parametrize(
    "name", ["vit_7b_patch16_dinov3", "vit_small_plus_patch16_dinov3", "convnextv2_large", "wide_resnet50_2"]
)
def test_the_size_that_a_name_tells_is_the_models(name):
    shape = Shape.of(load_recipe({"dataset": "digits", "backbone": name}).runs[0])
    with torch.device("meta"):
        model = timm.create_model(name, num_classes=0)
    assert shape.width == model.num_features
    assert shape.depth * shape.block_weights == pytest.approx(sum(one.numel() for one in model.parameters()), rel=0.05)
