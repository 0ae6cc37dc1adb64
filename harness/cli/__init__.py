"""The `bia` command: parse, call the Python API, print. Imports are late, so that help is instant."""

import atexit
import gc
import io
import sys
import traceback


def main() -> None:
    _spare_the_collector()
    from harness.cli.commands import app
    from harness.errors import InputError
    from harness.runtime.exits import ExitError
    from harness.runtime.faults import is_disk_full
    from harness.utils.console import reporting_to_terminal, say

    if isinstance(sys.stdout, io.TextIOWrapper):  # not every terminal or pipe can take Δ
        sys.stdout.reconfigure(errors="replace")
    try:
        with reporting_to_terminal():
            app(prog_name="bia")
    except InputError as error:
        for problem in error.problems:
            say(f"error: {problem}", "red")
        sys.exit(2)
    except SystemExit as stop:
        frame, line = [*traceback.walk_tb(stop.__traceback__)][-1]
        if frame.f_globals["__name__"].partition(".")[0] in ("harness", "typer", "click"):
            raise
        say(f"error: sys.exit({stop.code!r}) was called at {frame.f_code.co_filename}:{line}", "red")
        sys.exit(1)
    except ExitError as error:
        say(f"error: {error}", "red")
        sys.exit(1)
    except OSError as error:
        if not is_disk_full(error):
            raise
        say(f"error: {error}", "red")
        sys.exit(1)


def _spare_the_collector() -> None:
    """It would search the libraries' million objects again and again as they are imported, and once more at exit."""
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 1000)
    atexit.register(gc.freeze)
