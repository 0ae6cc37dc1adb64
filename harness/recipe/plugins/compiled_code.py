"""What stands for the source of a class that has none, as in a notebook."""

import dis
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

_PLAIN = (bool, int, float, str, type(None))


def compiled_code(definition: type) -> list[Any]:
    """Its functions' instructions and its constants, with those of its own module that they name."""
    return list(_described(definition, definition.__module__, set()))


def _described(value: Any, module: str, seen: set[int]) -> Iterator[Any]:
    value = getattr(value, "__func__", None) or getattr(value, "fget", None) or value
    if isinstance(value, _PLAIN):
        yield repr(value)
    elif isinstance(value, tuple):
        yield from (part for item in value for part in _described(item, module, seen))
    elif isinstance(value, CodeType):
        yield [value.co_code.hex(), value.co_names, *_described(value.co_consts, module, seen)]
    elif isinstance(value, type | FunctionType) and value.__module__ == module and id(value) not in seen:
        seen.add(id(value))
        if isinstance(value, type):
            parts = tuple(part for name, part in vars(value).items() if name != "__firstlineno__")
        else:
            named = (value.__globals__.get(name) for name in _names_in(value.__code__))
            parts = (value.__code__, value.__defaults__, *(value.__kwdefaults__ or {}).values(), *named)
        yield from _described(parts, module, seen)


def _names_in(code: CodeType) -> Iterator[str]:
    """The globals that it reads. `co_names` would add its attributes, which any variable of a notebook may match."""
    yield from (one.argval for one in dis.get_instructions(code) if one.opname == "LOAD_GLOBAL")
    yield from (name for inner in code.co_consts if isinstance(inner, CodeType) for name in _names_in(inner))
