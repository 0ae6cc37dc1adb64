"""The libraries that only some users install."""

import importlib
from typing import Any

from harness.errors import InputError, Problem


def import_extra(module: str, executor: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        fix = f"In a checkout of bia-harness, run: pip install '.[{executor}]'"
        raise InputError(Problem(f"needs the package {module}", fix, f"--executor {executor}")) from None
