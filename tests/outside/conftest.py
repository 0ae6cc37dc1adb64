import json
from pathlib import Path

import pytest

from tests.commands.conftest import bia, project  # noqa: F401
from tests.tiny import TINY

RECIPE = TINY | {
    "method": "kmeans",
    "train": {},
    "evaluate": {"restarts": 1},
    "seeds": [0, 1],
    "report": {"figures": []},
}


@pytest.fixture
def recipe(project):  # noqa: F811
    """Writes r.yaml, a recipe that trains nothing."""

    def write(**changes):
        Path("r.yaml").write_text(json.dumps(RECIPE | changes))
        return "r.yaml"

    return write


@pytest.fixture
def no_tracker(monkeypatch):
    monkeypatch.setattr("harness.outside.importing.catch_up", lambda *_: None)
    monkeypatch.setattr("harness.tracking.feeding.catch_up", lambda *_: None)
