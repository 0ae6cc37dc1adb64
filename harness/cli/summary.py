"""Printing a report's main table and finding."""

from harness.reporting.report import Report
from harness.reporting.terminal import main_table
from harness.utils.console import output, say


def print_summary(written: Report) -> None:
    output.print(main_table(written.main_tables))
    output.print(written.finding)
    print_warnings_and_page(written)


def print_warnings_and_page(written: Report) -> None:
    for warning in written.warnings:
        say(f"warning: {warning}", "yellow")
    output.print(f"Report: {written.page}", soft_wrap=True)
