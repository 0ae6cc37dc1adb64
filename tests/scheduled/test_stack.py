"""The compose file's own commands, variables and health checks, as processes on a loopback-only network.

Confined to loopback, Ray refuses `ray start --address`. So no node joins here, and the head is given a CPU to train on.
"""

import json
import os
import re
import shlex
import signal
import subprocess
from contextlib import ExitStack
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from tests.cluster.services import BIN, Service, loopback_only, postgresql, quiet_ray, short_folder
from tests.commands.conftest import RECIPE
from tests.commands.servers import fetch
from tests.programs import program, unavailable
from tests.scheduled.compose import DOCKER, REQUIRED, config, image_variables
from tests.scheduled.nights import ANY_SPEED

pytestmark = pytest.mark.slow


class Stack:
    """The containers' folders lie under `root`, and each service's name stands for 127.0.0.1."""

    def __init__(self, root):
        self.root, self.work = root, root / "work"
        self.work.mkdir()
        self.services = config(REQUIRED | {"BIA_RECIPE": "tiny.yaml", "BIA_CRON": "* * * * *"}, "compose.cpu.yaml")
        (root / "hosts").write_text(f"127.0.0.1 localhost {os.uname().nodename} {' '.join(self.services)}\n")
        mount = 'mount --bind "$0" /etc/hosts && exec "$@"'
        self._with_names = [program("unshare"), "--mount", "sh", "-c", mount, str(root / "hosts")]
        if subprocess.run([*self._with_names, "true"]).returncode:
            unavailable("no mount namespace can be made here")

    def _moved(self, text):
        return re.sub(r"(^|=)(?=/(work|artifacts)\b)", rf"\1{self.root}", text)

    def _options(self, name):
        given = image_variables() | self.services[name]["environment"]
        quiet = {key: value for key, value in quiet_ray(self.root).items() if key != "RAY_AUTH_TOKEN"}
        own = {"PATH": f"{BIN}:{os.environ['PATH']}", "PYTHONUNBUFFERED": "1", "OMP_NUM_THREADS": "1"}
        return {"env": {key: self._moved(value) for key, value in given.items()} | quiet | own, "cwd": self.work}

    def execute(self, name, *command):
        return subprocess.run([*self._with_names, *command], capture_output=True, text=True, **self._options(name))

    def is_healthy(self, name):
        check = self.services[name].get("healthcheck")
        return not check or self.execute(name, *check["test"][1:]).returncode == 0

    def service(self, name, *more):
        words = [self._moved(word) for word in self.services[name]["command"] if word != "on-ray-node"]
        command = [*self._with_names, *words, *more]
        return Service(command, self.root / f"{name}.log", lambda: self.is_healthy(name), **self._options(name))


@pytest.fixture
def stack():
    with loopback_only() as is_private, short_folder() as root:
        if not is_private:
            unavailable("no network namespace can be made here")
        yield Stack(root)


def test_the_stack_trains_tracks_compares_and_reports_on_schedule(stack):
    (stack.work / "tiny.yaml").write_text(json.dumps(RECIPE))
    database = [stack.services["postgres"]["environment"][f"POSTGRES_{name}"] for name in ("USER", "PASSWORD", "DB")]
    with ExitStack() as running:
        running.enter_context(postgresql(5432, *database))
        assert stack.is_healthy("postgres")
        assert not stack.is_healthy("mlflow")
        for _ in ("a new database", "one that is up to date"):
            upgrade = stack.execute("mlflow-upgrade", *stack.services["mlflow-upgrade"]["command"])
            assert upgrade.returncode == 0, upgrade.stderr
        running.enter_context(stack.service("mlflow"))
        running.enter_context(stack.service("ray-head", "--num-cpus=1"))
        scheduler = running.enter_context(stack.service("scheduler"))
        scheduler.wait_for(lambda: "The job ended" in scheduler.output)
        scheduler.process.terminate()  # as `docker compose stop` does
        assert scheduler.process.wait(180) == 128 + signal.SIGTERM
        assert re.search(r"(?s) on Ray, .*ended with exit status 0", scheduler.output), scheduler.output
        by_hand = stack.execute("scheduler", "bia", "schedule", "tiny.yaml", "--now", "--executor=ray", *ANY_SPEED)
        assert (by_hand.returncode, "No regression in" in by_hand.stdout) == (0, True), by_hand.stderr
        assert 'id="trend"' in (stack.work / "reports/tiny/index.html").read_text()
        assert "./tiny/index.html" in (stack.work / "reports/index.html").read_text()

        rows = (stack.work / "reports/tiny/results.csv").read_text().splitlines()[1:]
        tracked = [json.loads(fetch(5000, f"/api/2.0/mlflow/runs/get?run_id={row[:32]}"))["run"] for row in rows]
        assert [run["info"]["status"] for run in tracked] == ["FINISHED"] * 4
        assert any(path.is_file() for path in (stack.root / "artifacts").rglob("*"))
        stranger = Request("http://127.0.0.1:5000/api/2.0/mlflow/experiments/get", headers={"Host": "other.test"})
        with pytest.raises(HTTPError, match="403"):
            build_opener(ProxyHandler({})).open(stranger)
        check = stack.services["ray-head"]["healthcheck"]["test"][1:]
        assert stack.execute("ray-head", "env", "RAY_AUTH_TOKEN=wrong", *check).returncode != 0


def test_ray_knows_the_options_of_the_nodes_that_join():
    from ray.scripts.scripts import start

    (line,) = re.findall(r"^ray start (.*) &$", (DOCKER / "on-ray-node").read_text(), re.MULTILINE)
    services = config(REQUIRED)
    launchers = shlex.split(line.replace("$RAY_ADDRESS", services["scheduler"]["environment"]["RAY_ADDRESS"]))
    head, *others = (
        start.make_context("start", words).params  # parsed, and not run
        for words in (services["ray-head"]["command"][2:], services["ray-worker"]["command"][2:], launchers)
    )
    assert [(node["address"], node["block"]) for node in others] == [(f"ray-head:{head['port']}", True)] * 2
