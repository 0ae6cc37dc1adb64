import pytest

from harness.recipe import load_recipe


@pytest.fixture
def load(tmp_path):
    """Write the text as recipe.yaml and load it."""

    def write_and_load(text, *overrides):
        path = tmp_path / "recipe.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_recipe(path, overrides)

    return write_and_load
