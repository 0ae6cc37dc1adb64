"""A transformer block's output at the class token alone, without keys or values for any token.

Let x̂ be the tokens standardised without LayerNorm's gain γ and bias β. For a head with scaled query q:

    scores = x̂ · (γ ⊙ W_Kᵀ q)                    the key bias and β add a constant, which softmax ignores
    output = W_V (γ ⊙ Σ softmax(scores) x̂ + β) + b_V

This is the same function with the same gradients. x̂ has no parameters, so a cohort computes it once.
γ and β are applied to the weights, which are fewer than the activations.
"""

from collections.abc import Sequence
from typing import Any

import torch
from timm.layers import Attention, DropPath
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional

from harness.backbones.inputs import joined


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


def class_token_output(block: Any, class_token: Tensor, standardised: Sequence[Tensor]) -> Tensor:
    """`block(x)[:, 0]`, from `x[:, 0]` (rows × d) and slices of x̂ (rows × tokens × d)."""
    attention = block.attn
    weight, bias = _reading_standardised(block)
    to_query, to_key, to_value = weight.unflatten(0, (3, attention.num_heads, -1))
    query_bias, _, value_bias = bias.chunk(3)
    first_tokens = joined([tokens[:, 0] for tokens in standardised])
    query = functional.linear(first_tokens, to_query.flatten(0, 1), query_bias) * attention.scale
    probe = (query.unflatten(1, (attention.num_heads, -1)).transpose(0, 1) @ to_key).transpose(0, 1)
    product = torch.matmul if isinstance(attention.qkv.weight, nn.Parameter) else _Product.apply
    # Both products read a slice while it is in the processor's cache, and so do both of the backward pass.
    averages = [
        product(product(own, tokens.mT).softmax(-1), tokens)
        for own, tokens in zip(probe.split([len(tokens) for tokens in standardised]), standardised, strict=True)
    ]
    mixed = (joined(averages).transpose(0, 1) @ to_value.mT).transpose(0, 1)
    return _after_attention(block, class_token, mixed.flatten(1) + value_bias)


def whole_output(block: Any, tokens: Tensor, standardised: Tensor) -> Tensor:
    """`block(x)` from x and x̂. Unlike timm's, it needs no gradient at each token to train γ and β."""
    projected = functional.linear(standardised, *_reading_standardised(block))
    query, key, value = (
        part.transpose(1, 2) for part in projected.unflatten(2, (3, block.attn.num_heads, -1)).unbind(2)
    )
    mixed = functional.scaled_dot_product_attention(query, key, value, scale=block.attn.scale)
    return _after_attention(block, tokens, mixed.transpose(1, 2).flatten(2))


def _reading_standardised(block: Any) -> tuple[Tensor, Tensor]:
    """The weight and bias of queries, keys and values, with γ and β taken in."""
    layer, norm = block.attn.qkv, block.norm1
    own = layer.weight
    weight = own * norm.weight
    if isinstance(own, nn.Parameter):
        return weight, functional.linear(norm.bias, own, layer.bias)
    # These are stacked runs' weights, or LoRA's. When stacked, the gradient of `linear` would be a batch of outer
    # products, for which torch compiles a kernel on CUDA, and so needs a C compiler.
    shift = (own * norm.bias).sum(1)
    return weight, shift if layer.bias is None else shift + layer.bias


def _after_attention(block: Any, x: Tensor, mixed: Tensor) -> Tensor:
    x = x + block.ls1(block.attn.proj(mixed))
    return x + block.ls2(block.mlp(block.norm2(x)))


class _Product(torch.autograd.Function):
    """`own @ tokens`. Under vmap all runs' heads go into one product; torch would copy the tokens for each run."""

    @staticmethod
    def forward(own: Tensor, tokens: Tensor) -> Tensor:
        return own @ tokens

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
        context.save_for_backward(*inputs)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        own, tokens = (saved.to(gradient.dtype) for saved in context.saved_tensors)
        of_own, of_tokens = context.needs_input_grad
        return gradient @ tokens.mT if of_own else None, own.mT @ gradient if of_tokens else None

    @staticmethod
    def vmap(info: Any, dimensions: tuple[int, None], own: Tensor, tokens: Tensor) -> tuple[Tensor, int]:
        if dimensions[1] is not None:
            raise ValueError("only runs that read the same tokens can be stacked")
        own = own.movedim(dimensions[0], 1)
        return (own.flatten(1, 2) @ tokens).unflatten(1, own.shape[1:3]), 1
