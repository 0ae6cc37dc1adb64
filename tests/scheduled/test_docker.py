"""What can be checked of docker/ without an engine. test_stack.py runs its commands."""

import re
import subprocess

import pytest

from tests.programs import program
from tests.scheduled.compose import DOCKER, DOCKERFILE, REQUIRED, config


@pytest.mark.parametrize("missing", REQUIRED)
def test_there_is_no_default_secret(missing):
    with pytest.raises(subprocess.CalledProcessError) as refusal:
        config({name: value for name, value in REQUIRED.items() if name != missing})
    assert f"required variable {missing} is missing" in refusal.value.stderr


def test_only_mlflow_is_published_and_only_on_loopback():
    services = config(REQUIRED)
    published = [(name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", [])]
    assert published == [("mlflow", "127.0.0.1")]
    commands = str([service["command"] for service in services.values()])
    assert not any(secret in commands for secret in REQUIRED.values())


def test_the_launcher_and_the_workers_see_the_same_folders():
    services = config(REQUIRED)
    assert services["ray-worker"]["volumes"] == services["scheduler"]["volumes"]
    assert [one["source"] for one in services["scheduler"]["volumes"]] == ["/srv/my work", "/srv/my work/data"]


@pytest.mark.parametrize(("overlays", "device"), [([], "cuda"), (["compose.cpu.yaml"], "cpu")])
def test_only_the_cuda_stack_asks_for_gpus(overlays, device):
    services = config(REQUIRED, *overlays)
    assert {service["build"]["args"]["DEVICE"] for service in services.values() if "build" in service} == {device}
    assert f" AS torch-{device}\n" in DOCKERFILE
    assert [name for name, service in services.items() if "nvidia" in str(service)] == ["ray-worker"] * (not overlays)


def test_the_image_is_built_from_what_is_sent_and_ends_as_a_user():
    copied = {source for line in re.findall(r"^COPY (.*)", DOCKERFILE, re.MULTILINE) for source in line.split()[:-1]}
    assert copied == set(re.findall(r"^!(.*)", (DOCKER.parent / ".dockerignore").read_text(), re.MULTILINE))
    assert all((DOCKER.parent / source).exists() for source in copied)
    assert re.findall(r"^(?:ARG UID=|USER )(.*)", DOCKERFILE, re.MULTILINE) == ["1000", "$UID:$GID"]


def test_shellcheck_accepts_the_script():
    ended = subprocess.run([program("shellcheck"), DOCKER / "on-ray-node"], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout
