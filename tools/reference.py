"""docs/reference.md, from the JSON Schema alone."""

import json
from typing import Any

Schema = dict[str, Any]
_OPENING = """\
# Recipe reference

<!-- Written by `make generated`. Change the descriptions in the source, under each setting. -->

This page lists every key of a [recipe](recipes.md). Only `dataset` is required. A key may be nested or dotted, as in
`train.lr: 0.1`. Where the method or data set has a [preset](paper.md#presets) for a key, the preset takes the place of
the default shown here. `bia plan --json` shows the values that each run gets.
"""
_SECTIONS = ("dataset", "backbone", "method", "regularizer", "train", "evaluate", "report", "search", "more_seeds")


def _choices(schema: Schema) -> list[str]:
    nested = [
        choice for part in (*schema.get("anyOf", ()), schema.get("items", {})) if part for choice in _choices(part)
    ]
    return list(dict.fromkeys([*schema.get("enum", ()), *nested]))


def _meaning(schema: Schema) -> str:
    choices = [f"`{choice}`" for choice in _choices(schema)]
    are_named = all(choice in schema["description"] + _default(schema) for choice in choices)
    return schema["description"] + ("" if are_named else f" Values: {', '.join(choices)}.")


def _default(schema: Schema) -> str:
    value = schema.get("default")
    if value in (None, [], {}):
        return ""
    return "all" if isinstance(value, list) else f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _table(headings: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(headings), *lines[1:]]) + "\n"


def _part(title: str, settings: Schema) -> str:
    own = {key: one["anyOf"] for key, one in settings.items() if "x-components" in one.get("anyOf", [{}])[0]}
    rows = [[f"`{key}`", _default(one), _meaning(one)] for key, one in settings.items() if key not in own]
    parts = [f"## {title}\n", _table(["Key", "Default", "Meaning"], rows)]
    if own:
        variants = [(key, one) for key in own for one in own[key]]
        rows = [[f"`{key}`", ", ".join(one["x-components"]), _default(one), _meaning(one)] for key, one in variants]
        parts.append(_table(["Key", "Applies to", "Default", "Meaning"], rows))
    return "\n".join(parts)


def reference(schema: Schema) -> str:
    described = {key: one for key, one in schema["$defs"].items() if "description" in one}
    parts = [_part("The whole recipe", {key: one for key, one in described.items() if "." not in key})]
    parts += [
        _part(name, {key: one for key, one in described.items() if key.startswith(f"{name}.")}) for name in _SECTIONS
    ]
    return "\n".join([_OPENING, *parts])
