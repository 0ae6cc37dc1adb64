import json
from pathlib import Path

from harness.recipe.shipped import SCHEMA
from tools.reference import reference
from tools.schema import recipe_schema


def generated() -> dict[Path, str]:
    """Each file's content. A definition takes one line, so that a change to it shows in a diff."""
    schema = recipe_schema()
    entries = {
        name: ",\n".join(f"  {json.dumps(key)}: {json.dumps(one)}" for key, one in schema[name].items())
        for name in ("properties", "$defs")
    }
    lines = [
        f' "{name}": ' + (f"{{\n{entries[name]}\n }}" if name in entries else json.dumps(one))
        for name, one in schema.items()
    ]
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    return {SCHEMA: text, Path(__file__).parents[1] / "docs" / "reference.md": reference(json.loads(text))}


if __name__ == "__main__":
    for path, content in generated().items():
        path.write_text(content, encoding="utf-8")
