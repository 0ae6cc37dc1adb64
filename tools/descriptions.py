"""What the source says of each setting: the string under a field, or a constructor's line under "Args:"."""

import ast
import inspect
import re
from itertools import pairwise


def descriptions(definition: type) -> dict[str, str]:
    """A class may give a setting another default and keep its base's description."""
    found: dict[str, str] = {}
    for base in reversed(definition.__mro__):
        if not base.__module__.startswith("harness."):
            continue
        arguments = (vars(base).get("__doc__") or "").partition("Args:\n")[2].partition("\n\n")[0]
        found |= dict(re.findall(r"^ +(\w+): (.*)", arguments, re.MULTILINE))
        (source,) = ast.parse(inspect.getsource(base)).body
        for field, under in pairwise(source.body):
            if isinstance(field, ast.AnnAssign) and isinstance(under, ast.Expr):
                found[field.target.id] = " ".join(under.value.value.split())
    return found
