import json
import sys
from types import SimpleNamespace

import pytest

from harness.cli import main
from tests.tiny import TINY

RECIPE = TINY | {"seeds": [0, 1], "grid": {"regularizer": ["none", "bia"]}, "report": {"figures": []}}


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A working folder with tiny.yaml in it, under a name that URIs must escape."""
    folder = tmp_path / "my #1 100% project"
    folder.mkdir()
    (folder / "tiny.yaml").write_text(json.dumps(RECIPE))
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def bia(project, monkeypatch, capsys):
    """The command, in this process."""

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["bia", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        captured = capsys.readouterr()
        return SimpleNamespace(status=stopped.value.code, out=captured.out, err=captured.err)

    return call
