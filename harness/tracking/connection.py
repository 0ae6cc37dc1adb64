"""Reaching MLflow: the store's own SQLite database, or the server that MLFLOW_TRACKING_URI names."""

import logging
import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import quote

from filelock import FileLock

from harness.errors import InputError, Problem
from harness.files import remove_partials, replacing
from harness.store.store import Store

LOCAL = "local"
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
        raise InputError(Problem(f"MLFLOW_TRACKING_URI is '{uri}', which is not a server or database", fix))
    return uri


def tracker_name() -> str:
    """What deliveries are filed under: never a password, and nothing that changes when the store moves."""
    uri = server_uri()
    return re.sub(r"(?<=://)[^/]*@", "", uri) if uri else LOCAL


def artifacts_uri(store: Store) -> str:
    return (store.folder / "artifacts").as_uri()


def local_database(store: Store) -> str:
    """Its URI. It is built under another name, since a half-made MLflow database never opens again."""
    prepare_environment()
    path = store.folder / "mlflow.db"
    with FileLock(store.folder / "mlflow.lock"):
        if not path.exists():
            from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

            logging.getLogger("alembic").setLevel(logging.WARNING)
            remove_partials(store.folder, path.name)
            with replacing(path) as partial:
                SqlAlchemyStore(_sqlite_uri(partial), artifacts_uri(store)).engine.dispose()
        _follow_move(path, artifacts_uri(store))
    return _sqlite_uri(path)


def _follow_move(database: Path, artifacts: str) -> None:
    """MLflow keeps absolute paths: in a moved or copied store it would read and write the old folder."""
    with closing(sqlite3.connect(database, timeout=20)) as connection, connection:
        places = {place for (place,) in connection.execute("SELECT artifact_location FROM experiments")}
        for old in {found[1] for place in places if (found := re.fullmatch(r"(file:.*/artifacts)(/\d+)?", place))}:
            if old != artifacts:
                for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                    connection.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                        f"WHERE substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
                        {"old": old, "new": artifacts},
                    )


def _sqlite_uri(path: Path) -> str:
    return "sqlite:///" + re.sub(r"[%?#]", lambda found: quote(found[0]), path.as_posix())


def connect(store: Store) -> Any:
    prepare_environment()
    uri = server_uri() or local_database(store)
    from mlflow import MlflowClient

    return MlflowClient(uri)
