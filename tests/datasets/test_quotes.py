import pytest

from harness import InputError
from harness.data.text_tables import read_table


def test_an_unclosed_quote_is_refused_at_its_line_and_a_closed_one_may_span_lines(tmp_path):
    table = tmp_path / "labels.csv"
    table.write_text('path,label,note\na.png,x,"two\nlines"\nb.png,y,\n')
    assert [row.cells[0] for row in read_table(table)] == ["path", "a.png", "b.png"]
    table.write_text('path,label,note\na.png,x,"blurry\nb.png,y,\nc.png,y,\n')
    with pytest.raises(InputError, match="csv:2: a quote opens here"):
        read_table(table)
