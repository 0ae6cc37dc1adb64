import shutil
from pathlib import Path

import pytest

from harness.store.store import Store
from harness.tracking.connection import connect
from tests.commands.conftest import bia, project  # noqa: F401


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("empty"))
    connect(store)
    return store.folder / "mlflow.db"


@pytest.fixture
def new_store(project, empty_database):  # noqa: F811
    """Making MLflow's tables takes longer than a small search, so stores begin with a copy."""

    def make(name="runs"):
        Path(name).mkdir()
        shutil.copy(empty_database, name)
        return name

    return make
