"""What can be checked of docker/ without an engine. test_stack.py runs its commands."""

import os
import re
import subprocess

import pytest

from tests.commands.servers import started, wait_for
from tests.programs import program
from tests.scheduled.compose import DOCKER, DOCKERFILE, REQUIRED, config, image_variables

# Stands in for Ray's node, or for the command beside it. It notes each SIGTERM, and is slow to end after one.
STAND_IN = """#!/bin/sh
trap 'echo {0} stopping >> log; sleep 0.2; echo {0} stopped >> log; exit' TERM
touch {0}.is-up
until [ -e {0}.dies ]; do sleep 0.02; done
exit 7
"""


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
    launcher = config(REQUIRED)["scheduler"]["command"]
    assert services["scheduler"]["command"] == launcher[:-1] + ["--device=cuda"] * (not overlays)


@pytest.mark.parametrize("index", ["", "file:///my wheels"])
def test_the_image_installs_only_the_tested_versions(index, tmp_path):
    """Its own commands are run, with a pip that prints its arguments."""
    (tmp_path / "constraints.txt").write_text(pins := (DOCKER.parent / "constraints.txt").read_text())
    lines = re.findall(r"^RUN ((?:grep|pip) .*)", DOCKERFILE.replace("/src/", ""), re.MULTILINE)
    script = "\n".join(['pip() { printf "%s|" "$@"; echo; }', *lines])
    printed = subprocess.check_output(["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"TORCH_INDEX": index})
    cuda, cpu, rest = printed.decode().splitlines()
    assert cuda == f"install|{f'--index-url|{index}|' * bool(index)}--requirement|torch.txt|"
    assert cpu.endswith("/cpu|--requirement|torch.txt|")
    assert rest == "install|--constraint|constraints.txt|/src[ray,slurm,postgres]|"
    torches = (tmp_path / "torch.txt").read_text().split()
    assert [pin.partition("==")[0] for pin in torches if pin in pins] == ["torch", "torchvision"]
    assert not re.search(r"^(cuda-|triton)", pins, re.MULTILINE), "these would refuse torch's other builds"
    assert image_variables()["LD_LIBRARY_PATH"] == "/usr/local/nvidia/lib64"


def test_the_image_is_built_from_what_is_sent_and_ends_as_a_user():
    copied = {source for line in re.findall(r"^COPY (.*)", DOCKERFILE, re.MULTILINE) for source in line.split()[:-1]}
    assert copied == set(re.findall(r"^!(.*)", (DOCKER.parent / ".dockerignore").read_text(), re.MULTILINE))
    assert all((DOCKER.parent / source).exists() for source in copied)
    assert re.findall(r"^(?:ARG UID=|USER )(.*)", DOCKERFILE, re.MULTILINE) == ["1000", "$UID:$GID"]


def test_shellcheck_accepts_the_script():
    ended = subprocess.run([program("shellcheck"), DOCKER / "on-ray-node"], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout


@pytest.mark.parametrize(
    ("dies", "status", "stopped"), [(None, 143, ["bia", "ray"]), ("ray", 7, ["bia"]), ("bia", 7, ["ray"])]
)
def test_the_launcher_and_its_node_end_together_and_in_order(tmp_path, dies, status, stopped):
    for name in ("ray", "bia"):
        (tmp_path / name).write_text(STAND_IN.format(name))
        (tmp_path / name).chmod(0o755)
    variables = {"PATH": f"{tmp_path}:{os.defpath}", "RAY_ADDRESS": "unused"}
    with started([DOCKER / "on-ray-node", "bia"], env=variables, cwd=tmp_path) as container:
        wait_for(lambda: len([*tmp_path.glob("*.is-up")]) == 2, container)
        (tmp_path / f"{dies}.dies").touch() if dies else container.terminate()
        assert container.wait(300) == status
    steps = [f"{name} {step}" for name in stopped for step in ("stopping", "stopped")]
    assert (tmp_path / "log").read_text().splitlines() == steps
