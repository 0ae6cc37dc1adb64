"""MLflow's own web interface on a store."""

import sys

from harness.store.store import Store
from harness.tracking.connection import prepare_environment
from harness.tracking.database import artifacts_uri, local_database


def ui_command(store: Store, port: int) -> list[str]:
    """It listens on this machine only."""
    prepare_environment()
    return [
        *(sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"),
        *("--backend-store-uri", local_database(store), "--default-artifact-root", artifacts_uri(store)),
    ]
