"""Does a regularizer really help Generalized Category Discovery, and by how much?

The public interface is `run`, `load`, `InputError`, `harness.regularizers`, and `harness.methods` as far as
docs/writing-a-method.md describes it. The rest may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from harness.errors import InputError

if TYPE_CHECKING:
    from harness.api import run
    from harness.inference.finished_run import load

__all__ = ["InputError", "load", "run"]
_LAZY = {"run": "harness.api", "load": "harness.inference.finished_run"}


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `bia --help` and `harness.regularizers` need none of it."""
    if name in _LAZY:
        return getattr(import_module(_LAZY[name]), name)
    raise AttributeError(f"module 'harness' has no attribute '{name}'")
