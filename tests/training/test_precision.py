"""A run computes in the precision that its recipe names."""

import pytest

from tests.tiny import train

SHORT = {"train.epochs": 1, "dataset.max_per_class": 7, "evaluate.restarts": 1}


@pytest.mark.parametrize("blocks", [1, 2, "all"])
def test_a_view_bank_in_bfloat16_follows_float32(blocks, tmp_path):
    overrides = {"train.view_bank": 2, "backbone.trainable_blocks": blocks, "grid.train.precision": ["fp32", "bf16"]}
    full, half = train(tmp_path, SHORT | overrides)
    assert (full.status, half.status) == ("finished", "finished"), half.message
    assert half.curves[1]["loss"] == pytest.approx(full.curves[1]["loss"], abs=0.02)
