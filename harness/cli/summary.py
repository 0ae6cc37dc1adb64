"""Printing a report's main table and finding."""

from harness.console import output, say
from harness.reporting.report import Report
from harness.reporting.terminal import main_table


def print_summary(written: Report) -> None:
    output.print(main_table(written))
    output.print(written.finding)
    for warning in written.warnings:
        say(f"warning: {warning}", "yellow")
    output.print(f"Report: {written.page}", soft_wrap=True)
