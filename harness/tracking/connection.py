"""Reaching MLflow: the store's own SQLite database, or the server that MLFLOW_TRACKING_URI names."""

import os
import re
from typing import Any

from harness.errors import InputError, Problem
from harness.store.store import Store
from harness.tracking.database import LOCAL, local_database
from harness.tracking.passwords import redact_mlflows_log, without_login

# MLflow's own defaults send telemetry, wait four minutes for a server that is down, and start job runners with the UI.
_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
}


def prepare_environment() -> None:
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)


def server_uri() -> str | None:
    uri = os.environ.get("MLFLOW_TRACKING_URI") or None
    if uri and (uri.startswith("file:") or not (re.match(r"[\w+-]+://", uri) or uri == "databricks")):
        fix = "Give a server's address, such as http://localhost:5000, or unset it to use the store's own database."
        message = f"MLFLOW_TRACKING_URI is '{without_login(uri)}', which is not a server or database"
        raise InputError(Problem(message, fix))
    return uri


def tracker_name() -> str:
    """What deliveries are filed under: never a password, and nothing that changes when the store moves."""
    uri = server_uri()
    return without_login(uri) if uri else LOCAL


def connect(store: Store) -> Any:
    prepare_environment()
    from mlflow import MlflowClient

    redact_mlflows_log()
    return MlflowClient(server_uri() or local_database(store))
