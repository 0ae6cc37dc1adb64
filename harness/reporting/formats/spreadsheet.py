"""CSV that a spreadsheet will not run."""

import csv
import io
from typing import Any

import pandas as pd


def to_csv(frame: pd.DataFrame) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_field, frame.columns))
    writer.writerows(map(_field, row) for row in frame.itertuples(index=False))
    return text.getvalue()


def _field(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n")) else value
    return "" if pd.isna(value) else value
