import os
import shutil
from contextlib import contextmanager

import pytest
import torch
from hypothesis import settings

from harness.execution import remote
from harness.tracking import database

# Or MKL may round the tiny backbone's attention, over five tokens, by where an image lies in memory.
os.environ.setdefault("MKL_CBWR", "AUTO")
pytest.register_assert_rewrite("tests.execution.launches")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    """Keep the tests away from the developer's own cache, data and tracking server."""
    os.environ["BIA_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    for name in ("BIA_DATA", "MLFLOW_TRACKING_URI"):
        os.environ.pop(name, None)
    # The test models are so small that more threads only wait for each other.
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def prepared_database(tmp_path_factory):
    """MLflow takes seconds to make its tables, so each store after the first begins with a copy of them."""
    prepared, replacing = tmp_path_factory.mktemp("prepared") / "mlflow.db", database.replacing

    @contextmanager
    def from_the_copy(path):
        with replacing(path) as partial:
            if prepared.exists():
                shutil.copy(prepared, partial)
            yield partial
        if not prepared.exists():
            shutil.copy(path, prepared)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(database, "replacing", from_the_copy)
        yield


@pytest.fixture
def archived_random_weights(monkeypatch):
    """Processors round the draws of random weights differently. This is the checksum that the archives' maker got."""
    monkeypatch.setattr("harness.backbones.loading._state_digest", lambda model: "736fbae6617408af")
    remote._resources.cache_clear()  # in which a worker keeps its backbones
    yield
    remote._resources.cache_clear()
