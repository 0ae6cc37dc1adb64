import csv
import io
import re
import subprocess

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from harness.reporting.formats import latex, markdown
from harness.reporting.formats.spreadsheet import to_csv
from harness.reporting.tables.model import Entry, Group, Row, Table
from harness.reporting.wording import printable
from tests.reporting.made_up import recipe_of
from tests.reporting.reading import written

TEXT = st.text(st.sampled_from("\\{}$&#^_%~<>|*`[]()!=+-@'\";\t\r\n aé") | st.characters(codec="utf-8"), max_size=20)


@pytest.fixture
def compiled(program, tmp_path):
    """Compiles tables, and gives the PDF's text and the log."""

    def compile_tables(source, packages="booktabs,graphicx", columns="onecolumn"):
        preamble = f"\\documentclass[{columns}]{{article}}\\usepackage{{{packages}}}\\begin{{document}}"
        (tmp_path / "paper.tex").write_text(f"{preamble}\n{source}\n\\end{{document}}", encoding="ascii")
        command = [program("pdflatex"), "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper.tex"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stdout[-2000:]
        text = subprocess.check_output([program("pdftotext"), "-layout", "paper.pdf", "-"], cwd=tmp_path)
        return text.decode(), done.stdout

    return compile_tables


@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_every_table_compiles_with_its_names_as_text(full_report, compiled, packages):
    text, log = compiled("\n".join(path.read_text() for path in full_report.page.parent.glob("tables/*.tex")), packages)
    assert "<script>alert(1)</script>" in text
    assert "[U+4E2D]" in text
    assert "graphicx" not in packages or "Overfull" not in log


@pytest.mark.slow
@pytest.mark.parametrize("columns", ["onecolumn", "twocolumn"])
def test_two_reports_tables_stand_in_one_article(tmp_path, compiled, columns):
    terms = {"regularizer": ["none", "bia", "vicreg", {"terms": ["bia", "vicreg"]}]}
    narrow, wide = (
        written(recipe_of(name=name, grid=grid, seeds=seeds), tmp_path / name)
        for name, grid, seeds in (("one", {}, [0]), ("two", terms, [0, 1]))
    )
    assert (r"\begin{table}" in narrow.text("tables/main.tex"), "table*" in wide.text("tables/main.tex")) == (True,) * 2
    source = "".join(path.read_text() for path in sorted(tmp_path.glob("*/report/tables/*.tex")))
    for _ in range(2):  # references are resolved in the second pass
        text, log = compiled(source + r"See \ref{tab:one:main} and \ref{tab:two:main}.", columns=columns)
    assert not re.search("multiply|undefined|Overfull|too large", log)
    assert "See 2 and 7." in text


@pytest.mark.parametrize("columns", ["onecolumn", "twocolumn"])
def test_a_table_longer_than_a_page_loses_no_row(tmp_path, compiled, columns):
    recipe = recipe_of(grid={"regularizer": ["none", "bia"], "regularizer.weight": list(range(1, 51))}, seeds=[0, 1])
    text, log = compiled(written(recipe, tmp_path).text("tables/main.tex"), columns=columns)
    assert re.findall(r"BIA, weight (\d+)", text) == [str(weight) for weight in range(1, 51)]
    assert "too large" not in log


def test_any_character_compiles_at_the_start_of_a_row(compiled):
    letters = [chr(code) for code in (*range(0x250), *range(0x370, 0x3D0), *range(0x2000, 0x2030), 0x1F600)]
    rows = [Row("".join(letters[at : at + 12]), [Entry("1")]) for at in range(0, len(letters), 12)]
    rows += [Row(letter, [Entry(letter)]) for letter in letters[32:127]]
    text, log = compiled(latex.to_latex(Table("t", "Title", "", "", [Group("", ["x"])], [rows])))
    assert "[U+1F600]" in text
    assert "Missing character" not in log


@given(TEXT)
def test_latex_escapes_leave_no_command_of_the_users(text):
    escaped = latex.escape(text + r"\input{secret}")
    assert escaped.isascii()
    assert r"\input" not in escaped
    bare = re.sub(r"\\[^a-zA-Z]|\$[^$]+\$", "", escaped)
    assert not set(bare) & set("$&#^_%~\n")
    assert bare.count("{") == bare.count("}")


@given(TEXT)
def test_markdown_keeps_any_label_as_the_text_of_one_cell(text):
    table = Table("t", "Title", "", "Corner", [Group("", ["x"])], [[Row(f"a{text}z", [Entry("1")])]])
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(markdown.to_markdown(table))
    label, number = (token.children for token in tokens[-9:] if token.type == "inline")
    assert [(child.type, child.content) for child in label] == [("text", printable(f"a{text}z"))]
    assert number[0].content == "1"


@given(TEXT)
def test_csv_keeps_text_but_never_as_a_formula(text):
    _, (saved, number) = csv.reader(io.StringIO(to_csv(pd.DataFrame({"text": [text], "number": [-1.5]})), newline=""))
    assert saved in (text, f"'{text}")
    assert not saved.lstrip().startswith(("=", "+", "-", "@"))
    assert number == "-1.5"


def test_a_label_cannot_turn_round_the_text_after_it():
    assert printable("a\u202eb\u2067c\u202c שלום\u200f") == "abc שלום\u200f"
    assert markdown.escape("a\u202eb") == "ab"
