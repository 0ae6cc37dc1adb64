import os

import pytest
import torch
from hypothesis import settings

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
