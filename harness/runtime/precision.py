"""Mixed precision by one code path on every device, and float32 that is really float32."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_BACKENDS: Any = torch.backends
# Each of these may round float32 to TF32 or bfloat16. On a GPU, convolutions do by default.
_ON_A_GPU = (_BACKENDS.cuda.matmul, _BACKENDS.cudnn.conv, _BACKENDS.cudnn.rnn)
_OPERATORS = (*_ON_A_GPU, _BACKENDS.mkldnn.matmul, _BACKENDS.mkldnn.conv, _BACKENDS.mkldnn.rnn)


def autocast(device: torch.device, precision: str) -> torch.autocast:
    dtype = None if precision == "fp32" else DTYPES[precision]
    return torch.autocast(device.type, dtype=dtype, enabled=dtype is not None)


def at_least_float32(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def allows_tf32() -> bool:
    return any(operator.fp32_precision == "tf32" for operator in _ON_A_GPU)


@contextmanager
def full_float32() -> Iterator[None]:
    """This overrides the caller's and the environment's settings, and puts them back afterwards.

    torch has an older and a newer set of switches, and refuses to read the older while they disagree. So both are set.
    """
    newer = [operator.fp32_precision for operator in _OPERATORS]
    products, convolutions = "highest", True
    with suppress(RuntimeError):
        products = torch.get_float32_matmul_precision()
    with suppress(RuntimeError):
        convolutions = _BACKENDS.cudnn.allow_tf32
    try:
        _set_older_switches("highest", False)
        for operator in _OPERATORS:
            operator.fp32_precision = "ieee"
        yield
    finally:
        _set_older_switches(products, convolutions)
        for operator, before in zip(_OPERATORS, newer, strict=True):
            operator.fp32_precision = "none"  # which follows the setting for all operators, as it may have before
            if operator.fp32_precision != before:
                operator.fp32_precision = before


def _set_older_switches(products: str, convolutions: bool) -> None:
    torch.set_float32_matmul_precision(products)
    _BACKENDS.cudnn.allow_tf32 = convolutions
