"""The manual's pages, and the examples in them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in (ROOT / "README.md", ROOT / "NOTICE.md", *sorted((ROOT / "docs").glob("*.md")))}


def text_of(name):
    return PAGES[name].read_text(encoding="utf-8")


def examples(name, language=r"\w+"):
    """Each block's language and text, in order."""
    return re.findall(rf"```({language})\n(.*?)```", text_of(name), re.DOTALL)


def file_name(example):
    """An example that opens with a comment such as `# birds.yaml` is that file."""
    return next(iter(re.findall(r"\A# (\S+\.(?:py|yaml))\n", example)), None)


def write_files_of(name, folder):
    for _, example in examples(name):
        if file_name(example):
            (folder / file_name(example)).write_text(example, encoding="utf-8")
