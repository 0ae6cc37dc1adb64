"""Tables for pdflatex. They need only booktabs, and shrink to the line's width if graphicx is loaded."""

import unicodedata
from dataclasses import replace
from itertools import zip_longest

from harness.reporting.tables.model import Entry, Row, Table
from harness.reporting.wording import printable

# In points: a two-column article and one column of it, a letter of a table, and the space around a table's column.
_PAGE, _COLUMN, _LETTER, _GAP = 470, 230, 4.5, 8
_SMALL_LETTER = 0.85
_TEXT = {letter: f"\\{letter}" for letter in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    # Braces keep these from being read as the arguments of a line break, or joined into ligatures.
    **{letter: f"{{{letter}}}" for letter in "[]*`'"},
    "–": "{--}",
    "—": "{---}",
    "‘": "{`}",
    "’": "{'}",
    "“": "{``}",
    "”": "{''}",
    "…": r"\ldots{}",
    **dict(
        zip(
            "ßøØłŁæÆœŒı",
            (rf"\{name}{{}}" for name in ["ss", "o", "O", "l", "L", "ae", "AE", "oe", "OE", "i"]),
            strict=True,
        )
    ),
}
_MATHS = {
    "−": "-",
    "±": r"\pm",
    "×": r"\times",
    "·": r"\cdot",
    "≤": r"\leq",
    "≥": r"\geq",
    "≈": r"\approx",
    "∞": r"\infty",
    "‖": r"\|",
    "→": r"\rightarrow",
    "▲": r"\Uparrow",
    "▼": r"\Downarrow",
    "✓": r"\ifdefined\checkmark\checkmark\else\surd\fi",
    "†": r"\dagger",
    "‡": r"\ddagger",
    "²": "^2",
    "µ": r"\mu",
    **{
        letter: "\\" + unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
        for letter in "αβγδεζηθικλμνξπρστυφχψω"
    },
    **{
        letter: "\\" + unicodedata.name(letter).split()[-1].title().replace("Lamda", "Lambda")
        for letter in "ΓΔΘΛΞΠΣΦΨΩ"
    },
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)


def escape(text: str) -> str:
    """ASCII that sets as the text. A character that pdflatex has no glyph for shows as its code point."""
    letters = unicodedata.normalize("NFC", printable(text))
    return "".join(_character(letter) + "{}" * letters.startswith("--", at) for at, letter in enumerate(letters))


def _character(letter: str) -> str:
    if letter in _TEXT:
        return _TEXT[letter]
    if letter in _MATHS:
        return f"${_MATHS[letter]}$"
    if letter.isascii():
        return letter
    base, *accents = list(unicodedata.normalize("NFD", letter))
    if base.isascii() and base.isalpha() and len(accents) == 1 and accents[0] in _ACCENTS:
        return f"\\{_ACCENTS[accents[0]]}{{{base}}}"
    return " " if letter.isspace() else f"{{[}}U+{ord(letter):04X}{{]}}"


def to_latex(table: Table, label_prefix: str = "") -> str:
    """One float, or several where the table is too long for a page."""
    label = ":".join(filter(None, ("tab", label_prefix, table.name)))
    floats: list[list[Table]] = [[]]
    room = min(map(_room, table.panels()))
    for part in (part for panel in table.panels() for part in _pages(panel, room)):
        if floats[-1] and sum(map(_height, [*floats[-1], part])) > room:
            floats.append([])
        floats[-1].append(part)
    texts = [_float(table, parts, "" if index else label) for index, parts in enumerate(floats)]
    # LaTeX can hold back only so many floats.
    joint = "\\clearpage\n" if len(floats) > 8 else "\n"
    return "% Needs \\usepackage{booktabs}. With \\usepackage{graphicx}, a wide table shrinks to fit.\n" + joint.join(
        texts
    )


def _room(table: Table) -> int:
    """The lines that fit on a page with the caption and notes. A wide table is shrunk, so more of its lines do."""
    width = _width(table)
    caption = len(table.caption) / (70 if width > _COLUMN else 45)
    return max(20, int((48 - caption - len(table.notes)) * min(max(1, width / _PAGE), 1.5)))


def _lines(row: Row) -> int:
    return 1 + any(entry.detail for entry in row.entries)


def _height(table: Table) -> int:
    return 3 + sum(_lines(row) for block in table.blocks for row in block)


def _pages(table: Table, room: int) -> list[Table]:
    pages = [replace(table, blocks=[])]
    for block in table.blocks:
        for piece in _pieces(block, room):
            if pages[-1].blocks and _height(pages[-1]) + sum(map(_lines, piece)) > room:
                pages.append(replace(table, blocks=[]))
            pages[-1].blocks.append(piece)
    return pages


def _pieces(block: list[Row], room: int) -> list[list[Row]]:
    """A block too long for a page is cut, and each piece repeats the baseline that the others refer to."""
    pieces: list[list[Row]] = [[]]
    for row in block:
        if row.kind == "main" and sum(map(_lines, pieces[-1])) > room - 8:
            pieces.append(block[:1] if row.label.startswith("+") else [])
        pieces[-1].append(row)
    return pieces


def _width(table: Table) -> float:
    """Roughly, in points."""
    headings = Row(table.corner, [*map(Entry, table.columns)])
    rows = ([Entry(row.label), *row.entries] for block in ([headings], *table.blocks) for row in block)

    def letters(entry: Entry) -> float:
        return max(len(entry.text) + _SMALL_LETTER * len(entry.spread + entry.marks), _SMALL_LETTER * len(entry.detail))

    return sum(_GAP + _LETTER * max(map(letters, column)) for column in zip_longest(*rows, fillvalue=Entry()))


def _float(table: Table, parts: list[Table], label: str) -> str:
    """One that would have to shrink to fit a column spans both, which changes nothing in a one-column article."""
    caption = f"{table.title}{'' if label else ', continued'}. {table.caption}"
    kind = "table*" if max(map(_width, parts)) > _COLUMN else "table"
    lines = [rf"\begin{{{kind}}}[htbp]", r"\centering", rf"\caption{{{escape(caption)}}}"]
    lines += [rf"\label{{{label}}}"] * bool(label) + [r"\small\setlength{\tabcolsep}{4pt}"]
    for part in parts:
        lines += [r"\par\smallskip\setbox0=\hbox{%", *_tabular(part), "}%"]
        lines.append(r"\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi")
        lines.append(r"\usebox0")
    if table.notes:
        notes = "\\par\n".join(map(escape, table.notes))
        lines.append(f"\\par\\smallskip\\parbox{{\\linewidth}}{{\\footnotesize\n{notes}}}")
    return "\n".join([*lines, rf"\end{{{kind}}}", ""])


def _tabular(table: Table) -> list[str]:
    lines = [rf"\begin{{tabular}}{{l{'c' * len(table.columns)}}}", r"\toprule"]
    if table.has_group_titles:
        titles, rules, start = [""], "", 2
        for group in table.groups:
            titles.append(rf"\multicolumn{{{len(group.columns)}}}{{c}}{{{escape(group.title)}}}")
            rules += rf"\cmidrule(lr){{{start}-{start + len(group.columns) - 1}}}" if group.title else ""
            start += len(group.columns)
        lines += [_line(titles), rules]
    lines.append(_line([escape(text) for text in (table.corner, *table.columns)]))
    for block in table.blocks:
        lines.append(r"\midrule")
        for row in block:
            label = escape(row.label) if row.kind == "main" else rf"\quad {escape(row.label)}"
            lines.append(_line([label, *(_entry(entry, row.kind == "aside") for entry in row.entries)]))
            if _lines(row) > 1:
                details = (entry.detail and rf"{{\scriptsize {escape(entry.detail)}}}" for entry in row.entries)
                lines.append(_line(["", *details]))
    return [*lines, r"\bottomrule", r"\end{tabular}%"]


def _line(fields: list[str]) -> str:
    return " & ".join(fields) + r" \\"


def _entry(entry: Entry, aside: bool) -> str:
    text = escape(entry.text)
    if text and (entry.bold or aside):
        text = rf"\textbf{{{text}}}" if entry.bold else rf"\textit{{{text}}}"
    if entry.spread:
        text += rf"{{\scriptsize\,{escape(entry.spread.replace('± ', '±'))}}}"
    return text + (rf"\textsuperscript{{{escape(entry.marks)}}}" if entry.marks else "")
