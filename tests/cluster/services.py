"""PostgreSQL, MLflow and Ray as real processes, kept off every network but loopback."""

import ctypes
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.commands.servers import fetch, free_port, wait_for
from tests.programs import program

BIN = Path(sys.executable).parent
_NETWORK_NAMESPACE = 0x40000000


@contextmanager
def loopback_only():
    """Give this thread, and whatever it starts, a network of its own. Yields False if that is not allowed here."""
    libc = ctypes.CDLL(None)
    if sys.platform != "linux":
        yield False
        return
    with Path("/proc/thread-self/ns/net").open() as outer:
        if libc.unshare(_NETWORK_NAMESPACE):
            yield False
            return
        try:
            subprocess.run([program("ip"), "link", "set", "lo", "up"], check=True)
            # With 127.0.0.1 alone, glibc takes the machine for one without IPv4, and Slurm can resolve no address.
            subprocess.run([program("ip"), "address", "add", "127.0.0.2/8", "dev", "lo"], check=True)
            yield True
        finally:
            assert libc.setns(outer.fileno(), _NETWORK_NAMESPACE) == 0


@contextmanager
def short_folder():
    """Unlike pytest's, one whose path is short enough for a socket, and that another user can enter."""
    folder = Path(tempfile.mkdtemp(prefix="bia"))
    folder.chmod(0o755)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def family_of(*process_ids):
    return [one for parent in map(psutil.Process, process_ids) for one in (parent, *parent.children(recursive=True))]


def cut_power(processes):
    """All are frozen first, so that none sees another die."""
    for end in (psutil.Process.suspend, psutil.Process.kill):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                end(process)


class Service:
    """A command that is started on entry, and killed on exit with all that it has started."""

    def __init__(self, command, log, is_ready=lambda: True, **options):
        self.command, self.log, self.is_ready, self.options = [*map(str, command)], Path(log), is_ready, options

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True, **self.options
            )
        try:
            self.wait_for(self.is_ready)
        except BaseException:
            self.kill()
            raise
        return self

    def wait_for(self, condition):
        try:
            wait_for(condition, self.process)
        except (AssertionError, TimeoutError) as error:
            error.add_note(self.output[-4000:])
            raise

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    @property
    def family(self):
        return family_of(self.process.pid) if self.process.poll() is None else []

    def kill(self):
        cut_power(self.family)
        self.process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.kill()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def postgresql(port=None, user="mlflow", password=None, database="postgres"):
    """Yields the URI of an empty database."""
    port, password = port or free_port(), password or secrets.token_hex(8)
    programs = Path(program("initdb", also_in=sorted(Path("/usr/lib/postgresql").glob("*/bin")))).resolve().parent
    with short_folder() as folder:
        as_owner = {"cwd": folder} | ({"user": "postgres"} if os.geteuid() == 0 else {})  # it refuses root
        if os.geteuid() == 0:
            shutil.chown(folder, "postgres")
        (folder / "password").write_text(password)
        create = [programs / "initdb", "data", "-U", user, "--pwfile=password", "--auth=scram-sha-256", "--no-sync"]
        subprocess.run(create, check=True, stdout=subprocess.DEVNULL, **as_owner)
        address = ["-h", "127.0.0.1", "-p", str(port)]

        def is_ready():
            return subprocess.run([programs / "pg_isready", "-q", *address]).returncode == 0

        serve = [programs / "postgres", "-D", "data", "-k", folder, *address]
        with Service(serve, folder / "log", is_ready, **as_owner) as server:
            if database != "postgres":
                add = [programs / "createdb", *address, "-U", user, database]
                subprocess.run(add, check=True, env=os.environ | {"PGPASSWORD": password})
            yield f"postgresql+psycopg://{user}:{password}@127.0.0.1:{port}/{database}"
            server.process.terminate()  # killed, it would leave its shared memory behind
            with suppress(subprocess.TimeoutExpired):
                server.process.wait(10)


def mlflow_server(database, folder, port):
    command = [BIN / "mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", 1]
    command += ["--backend-store-uri", database, "--artifacts-destination", folder / "artifacts"]
    environment = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}

    def is_ready():
        return fetch(port, "/api/2.0/mlflow/experiments/get?experiment_id=0")

    return Service(command, folder / "mlflow.log", is_ready, env=environment, cwd=folder)


def quiet_ray(folder):
    """The variables without which Ray asks cloud metadata addresses and probes a public one."""
    (folder / "ray_bootstrap_config.yaml").write_text("cluster_name: test\n")
    return {
        "HOME": str(folder),
        "RAY_TMPDIR": str(folder),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{free_port()}",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }


@contextmanager
def ray_cluster(variables, port):
    """Yields the ids of each worker node's processes. `variables` are those of `quiet_ray`."""
    folder = Path(variables["HOME"])
    ids = folder / "nodes.json"
    command = [sys.executable, "-P", Path(__file__).with_name("ray_nodes.py"), port, ids]
    with Service(command, folder / "ray.log", lambda: "\n" in ids.read_text(), env=os.environ | variables, cwd=folder):
        yield json.loads(ids.read_text())
