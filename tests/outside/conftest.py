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
    # The function's own module comes last, or one that is first imported here would keep the stand-in for good.
    for module in ("outside.importing", "cli.status", "search.report", "tracking.feeding"):
        monkeypatch.setattr(f"harness.{module}.catch_up", lambda *_: None)
