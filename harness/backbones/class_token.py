"""A transformer block's output at the class token alone, without keys or values for any token.

Let x̂ be the tokens standardised without LayerNorm's gain γ and bias β. For a head with scaled query q:

    scores = x̂ · (γ ⊙ W_Kᵀ q)                    the key bias and β add a constant, which softmax ignores
    output = W_V (γ ⊙ Σ softmax(scores) x̂ + β) + b_V

This is the same function with the same gradients. x̂ has no parameters, so a cohort computes it once.
"""

from typing import Any

import torch
from timm.layers import Attention, DropPath
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional


def fits(block: Any) -> bool:
    """Whether the shortcut is exact for this block."""
    if type(block) is not Block or type(block.attn) is not Attention:
        return False
    attention = block.attn
    return (
        isinstance(block.norm1, nn.LayerNorm)
        and block.norm1.bias is not None
        and all(isinstance(norm, nn.Identity) for norm in (attention.q_norm, attention.k_norm, attention.norm))
        and attention.gate is None
        and not any(isinstance(part, DropPath) or (isinstance(part, nn.Dropout) and part.p) for part in block.modules())
    )


def class_token_output(block: Any, class_token: Tensor, standardised: Tensor) -> Tensor:
    """`block(x)[:, 0]`, from `x[:, 0]` (rows × d) and x̂ (rows × tokens × d)."""
    attention, gain, shift = block.attn, block.norm1.weight, block.norm1.bias
    heads = attention.num_heads
    to_query, to_key, to_value = attention.qkv.weight.unflatten(0, (3, heads, -1))
    query_bias, _, value_bias = (None,) * 3 if attention.qkv.bias is None else attention.qkv.bias.chunk(3)
    query = functional.linear(standardised[:, 0] * gain + shift, to_query.flatten(0, 1), query_bias)
    probe = torch.einsum("rhe,hed->rhd", query.unflatten(1, (heads, -1)) * attention.scale, to_key) * gain
    weights = (probe @ standardised.mT).softmax(-1)
    mixed = torch.einsum("rhd,hed->rhe", (weights @ standardised) * gain + shift, to_value).flatten(1)
    x = class_token + block.ls1(attention.proj(mixed if value_bias is None else mixed + value_bias))
    return x + block.ls2(block.mlp(block.norm2(x)))
