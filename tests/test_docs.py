"""The manual's examples work, and its tables name every setting."""

import re
from pathlib import Path

import pytest

from harness.recipe import load_recipe
from harness.recipe.components import built_in
from harness.recipe.schema import SECTIONS
from harness.recipe.values import common_settings
from tests.tiny import train

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text_of(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def examples(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.fixture
def beside_the_plugin(tmp_path):
    (tmp_path / "spread.py").write_text(examples(text_of("regularizers.md"), "python")[1], encoding="utf-8")
    return tmp_path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_recipes_load_and_links_lead_somewhere(page, beside_the_plugin):
    text = page.read_text(encoding="utf-8")
    for example in examples(text, "yaml"):
        if re.search(r"^(dataset|extends):", example, re.MULTILINE):
            (beside_the_plugin / "example.yaml").write_text(example, encoding="utf-8")
            assert load_recipe(beside_the_plugin / "example.yaml").runs
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_regularizer_examples_run(beside_the_plugin):
    variables = {}
    exec(examples(text_of("regularizers.md"), "python")[0], variables)
    assert variables["z"].grad.any()
    (result,) = train(beside_the_plugin, {"regularizer": f"{beside_the_plugin}/spread.py:Spread", "train.epochs": 1})
    assert result.curves[1]["loss/Spread"] > 0


def test_every_setting_is_documented():
    wanted = [("recipes.md", f"{section}.{name}") for section in SECTIONS for name in common_settings(section)]
    for kind in ("method", "regularizer"):
        wanted += [(f"{kind}s.md", name) for one in built_in(kind).values() for name in (one.name, *one.settings)]
    assert [(page, name) for page, name in wanted if not re.search(rf"[` ]{name}[`:]", text_of(page))] == []
