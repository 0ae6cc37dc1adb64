"""Users' state in forms that torch reads back without running any code from the file."""

import copy
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

_KIND = "harness.kind"
_FACTORIES = {factory.__name__: factory for factory in (list, dict, set, int, float)}


def _mapped(value: Any, convert: Callable[[Any], Any]) -> Any:
    """Convert a container's items. A dictionary is copied, since a state dict has attributes too."""
    if isinstance(value, dict):
        result = copy.copy(value)
        for key, item in value.items():
            result[key] = convert(item)
        return result
    return type(value)(map(convert, value)) if type(value) in (list, tuple) else value


def on_device(value: Any, device: torch.device) -> Any:
    return value.to(device) if isinstance(value, torch.Tensor) else _mapped(value, lambda item: on_device(item, device))


def is_plain(value: Any) -> bool:
    if type(value) in (dict, list, tuple):
        return all(map(is_plain, value.items() if isinstance(value, dict) else value))
    return isinstance(value, torch.Tensor) or type(value) in (int, float, bool, str, type(None))


def encoded(value: Any) -> Any:
    if isinstance(value, deque):
        return {_KIND: "deque", "items": encoded(list(value)), "maxlen": value.maxlen}
    if isinstance(value, defaultdict) and (factory := getattr(value.default_factory, "__name__", "")) in _FACTORIES:
        return {_KIND: "defaultdict", "items": encoded(dict(value)), "factory": factory}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind != "O":
        content = torch.from_numpy(np.frombuffer(value.tobytes(), np.uint8).copy())
        kind = "array" if isinstance(value, np.ndarray) else "number"
        return {_KIND: kind, "items": content, "dtype": value.dtype.str, "shape": value.shape}
    return _mapped(value, encoded)


def decoded(value: Any) -> Any:
    kind, value = isinstance(value, dict) and value.get(_KIND), _mapped(value, decoded)
    if kind == "deque":
        return deque(value["items"], value["maxlen"])
    if kind == "defaultdict":
        return defaultdict(_FACTORIES[value["factory"]], value["items"])
    if kind:
        array = np.frombuffer(bytearray(value["items"].numpy().tobytes()), value["dtype"]).reshape(value["shape"])
        return array if kind == "array" else array[()]
    return value
