"""What runs on a Ray node."""

import os
import pickle


def run_task(assignment: bytes, launchers_variables: dict[str, str], configured_variables: dict[str, str]) -> object:
    """The node's own variables beat the launcher's, and the configured ones beat both.

    They are set before any library is imported, which is why the assignment comes pickled.
    """
    os.environ.update(launchers_variables | dict(os.environ) | configured_variables)
    from harness.execution.remote import FOR_THE_LAUNCHER, carry_out
    from harness.utils.console import reporting_to_terminal

    try:
        with reporting_to_terminal():
            return carry_out(pickle.loads(assignment))
    except FOR_THE_LAUNCHER as error:
        return error  # raised, it would reach the launcher wrapped in Ray's own
