"""Reading the tensors of a torch file that holds other objects too, such as a training script's arguments.

Nothing that the file names is imported or called. Every class and function in it gets a stand-in that only keeps
what it is given, and tensors are rebuilt here from their bytes.
"""

import pickle
import zipfile
from collections import OrderedDict
from typing import IO, Any

import torch
from torch import Tensor

_STORAGE_TYPES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ShortStorage": torch.int16,
    "CharStorage": torch.int8,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}


class _StandIn(dict[Any, Any]):
    """An object's items and attributes, as a dictionary. A torch module's then have the names of its state dict."""

    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *_: Any) -> None:
        pass

    def __call__(self, *_: Any) -> "_StandIn":
        return _StandIn()

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):
            for name, value in state.items():
                self.update(value if name in ("_parameters", "_buffers", "_modules") else {name: value})

    def extend(self, _: Any) -> None:
        pass


def _tensor(storage: Any, offset: int, size: tuple[int, ...], stride: tuple[int, ...], *_: Any) -> Any:
    return storage.as_strided(size, stride, offset) if isinstance(storage, Tensor) else _StandIn()


class _Unpickler(pickle.Unpickler):
    """`storages` are left empty, for the caller to fill."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="latin1")
        self.storages: dict[str, Tensor] = {}

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch" | "torch.cuda", _ if name in _STORAGE_TYPES:
                return _STORAGE_TYPES[name]
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda *arguments: _tensor(*arguments)
            case "torch._utils", "_rebuild_parameter" | "_rebuild_parameter_with_state":
                return lambda tensor, *_: tensor
        return type("StandIn", (_StandIn,), {})

    def persistent_load(self, description: Any) -> Any:
        if description[0] == "module":  # the older format names a module's class in this way
            return description[1]
        dtype, key, _, length = description[1:5]
        if not isinstance(dtype, torch.dtype):
            return _StandIn()
        if key not in self.storages:
            self.storages[key] = torch.empty(length, dtype=dtype)
        return self.storages[key]


def read_inertly(file: IO[bytes]) -> Any:
    """The file is one that `torch.save` wrote, in either of its formats, or a TorchScript archive."""
    is_archive = file.read(4) == b"PK\x03\x04"
    file.seek(0)
    return _read_archive(file) if is_archive else _read_older_format(file)


def _read_archive(file: IO[bytes]) -> Any:
    with zipfile.ZipFile(file) as archive:
        folder = archive.namelist()[0].partition("/")[0]
        if f"{folder}/byteorder" in archive.namelist() and archive.read(f"{folder}/byteorder") != b"little":
            raise ValueError("it was saved on a big-endian machine")
        unpickler = _Unpickler(archive.open(f"{folder}/data.pkl"))
        content = unpickler.load()
        for key, storage in unpickler.storages.items():
            _fill(storage, archive.open(f"{folder}/data/{key}"))
    return content


def _read_older_format(file: IO[bytes]) -> Any:
    """Five pickles are followed by each storage's length and bytes."""
    magic_number, _, machine = (_Unpickler(file).load() for _ in range(3))
    if magic_number != torch.serialization.MAGIC_NUMBER or not machine["little_endian"]:
        raise ValueError("it was not saved by torch on a little-endian machine")
    unpickler = _Unpickler(file)
    content, keys = unpickler.load(), _Unpickler(file).load()
    if sorted(keys) != sorted(unpickler.storages):
        raise ValueError("some of its tensors cannot be read")
    for key in keys:
        file.read(8)
        _fill(unpickler.storages[key], file)
    return content


def _fill(storage: Tensor, source: Any) -> None:
    if storage.nbytes and source.readinto(storage.view(torch.uint8).numpy()) != storage.nbytes:
        raise EOFError("it ends within a tensor")
