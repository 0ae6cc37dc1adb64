"""Programs that some tests need, and that CI must have."""

import os
import shutil

import pytest


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(*names, also_in=()):
    """The path of the first that is installed."""
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin", *map(str, also_in)])
    return next(filter(None, (shutil.which(name, path=path) for name in names)), None) or unavailable(
        f"{names[0]} is not installed"
    )
