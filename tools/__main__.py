import json
from pathlib import Path

from harness.recipe.components import BUILT_IN_TABLE
from harness.recipe.shipped import SCHEMA
from tools.built_in import built_in_table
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
    reference_page = Path(__file__).parents[1] / "docs" / "reference.md"
    return {BUILT_IN_TABLE: built_in_table(), SCHEMA: text, reference_page: reference(json.loads(text))}


if __name__ == "__main__":
    BUILT_IN_TABLE.write_text(built_in_table(), encoding="utf-8")  # first, since the others are made from it
    for path, content in generated().items():
        path.write_text(content, encoding="utf-8")
