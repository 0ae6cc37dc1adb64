"""The files in docker/, as Docker Compose reads them."""

import json
import os
import re
import subprocess
from pathlib import Path

from tests.programs import program

DOCKER = Path(__file__).parents[2] / "docker"
DOCKERFILE = (DOCKER / "Dockerfile").read_text()
_PLUGIN_FOLDERS = ["/usr/libexec/docker/cli-plugins", Path.home() / ".docker/cli-plugins"]
REQUIRED = {"POSTGRES_PASSWORD": "p@ss/w:rd %#", "RAY_AUTH_TOKEN": "f00d" * 16, "BIA_WORK": "/srv/my work"}


def config(variables, *overlays):
    """With example.env in place of any .env. Raises CalledProcessError if Compose refuses."""
    command = [program("docker-compose", also_in=_PLUGIN_FOLDERS)]
    command += [f"--file={DOCKER / name}" for name in ("compose.yaml", *overlays)]
    command += [f"--env-file={DOCKER / 'example.env'}", "config", "--format=json"]
    own = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    ended = subprocess.run(command, env=own | variables, capture_output=True, text=True, check=True)
    return json.loads(ended.stdout)["services"]


def image_variables():
    return dict(re.findall(r"^ENV (\w+)=(\S+)$", DOCKERFILE, re.MULTILINE))
