"""Writing a report of made-up results, and reading its files back."""

import re
from dataclasses import dataclass

import pandas as pd

from harness.reporting.report import Report, write_report
from tests.reporting.made_up import noisy_accuracy, results_of


@dataclass
class Written:
    report: Report

    def text(self, name):
        return (self.report.page.parent / name).read_text(encoding="utf-8")

    def csv(self, name):
        return pd.read_csv(self.report.page.parent / f"{name}.csv")

    def names(self, folder):
        return {path.stem for path in (self.report.page.parent / folder).iterdir()}

    def rows(self, table="main"):
        """The Markdown table's heading and rows, without its escapes."""
        lines = [line[2:-2] for line in self.text(f"tables/{table}.md").splitlines() if line.startswith("|")]
        return [[re.sub(r"\\(.)", r"\1", text) for text in line.split(" | ")] for line in [lines[0], *lines[2:]]]

    def labels(self, table="main"):
        return [row[0] for row in self.rows(table)[1:]]


def written(recipe, folder, accuracy=noisy_accuracy, **changes):
    return Written(write_report(recipe, results_of(recipe, folder / "runs", accuracy, **changes), folder / "report"))
