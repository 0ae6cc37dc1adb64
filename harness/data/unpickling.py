"""Reading pickles of plain values and integer arrays, without running anything that they name."""

import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np

from harness.errors import InputError, Problem


def _text(value: Any) -> Any:
    """Python 2 wrote its strings as bytes."""
    return value.decode("latin1") if isinstance(value, bytes) else value


class _IntegerType:
    def __init__(self, code: str | bytes, *_: Any) -> None:
        if not re.fullmatch("[iu][1248]", _text(code)):
            raise pickle.UnpicklingError(f"it holds an array of type {_text(code)}")
        self.dtype = np.dtype(_text(code))

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(_text(state[1]))


class _Array:
    """Stands in for NumPy's array, whose own constructors can be made to read any memory."""

    def __init__(self, *_: Any) -> None:
        self.values = np.empty(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, kind, fortran, content = state
        self.values = _from_buffer(content, kind, shape, "F" if fortran else "C")


def _from_buffer(content: bytes, kind: _IntegerType, shape: tuple[int, ...], order: Any) -> np.ndarray:
    return np.frombuffer(content, kind.dtype).reshape(shape, order=order)


_STAND_INS: dict[str, Any] = {
    "numpy.ndarray": _Array,
    "numpy.dtype": _IntegerType,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": lambda kind, content: _from_buffer(content, kind, (), "C").item(),
    "numpy.core.numeric._frombuffer": _from_buffer,
    "_codecs.encode": lambda text, _: text.encode("latin1"),
}


class _Restricted(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if stand_in := _STAND_INS.get(f"{module.replace('._core', '.core')}.{name}"):
            # A fresh function each time, so that a pickle which sets attributes on it changes nothing lasting.
            return lambda *arguments: stand_in(*arguments)
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which data has no need of")


def read_pickled_dict(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = _Restricted(file, encoding="bytes").load()
        return {_text(key): _plain(value) for key, value in content.items()}
    except Exception as error:  # a damaged pickle raises nearly any kind
        raise InputError(Problem(f"cannot read {path}: {getattr(error, 'strerror', None) or error}")) from None


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_text(item) for item in value]
    return value.values if isinstance(value, _Array) else value
