"""A real Slurm of one node, with no accounting database, run by the current user."""

import getpass
import os
import secrets
import socket
import subprocess
from contextlib import ExitStack, contextmanager

from tests.cluster.services import Service, short_folder
from tests.commands.servers import free_port
from tests.programs import program

_CONFIG = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket,cred_expire=10
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=2,batch_sched_delay=0
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000 Gres=gpu:2
PartitionName=short Nodes=ALL Default=YES MaxTime=60
"""


def ask(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()


@contextmanager
def one_node_slurm(monkeypatch):
    """Its two GPUs are /dev/null and /dev/zero."""
    munged, controller, node = map(program, ("munged", "slurmctld", "slurmd"))
    with ExitStack() as running:
        folder, host = running.enter_context(short_folder()), socket.gethostname().partition(".")[0]
        facts = {"host": host, "user": getpass.getuser(), "folder": folder, "ports": (free_port(), free_port())}
        (folder / "spool").mkdir()
        (folder / "slurm.conf").write_text(_CONFIG.format(**facts))
        (folder / "gres.conf").write_text("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")
        (folder / "munge.key").write_bytes(secrets.token_bytes(128))
        (folder / "munge.key").chmod(0o600)
        monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        munge = [munged, "--foreground", "--force", f"--socket={folder}/munge.socket", *files]
        running.enter_context(Service(munge, folder / "munge.log", (folder / "munge.socket").exists))
        running.enter_context(Service([controller, "-D"], folder / "slurmctld.log"))
        daemon = running.enter_context(Service([node, "-D", "-N", host], folder / "slurmd.log"))
        daemon.wait_for(lambda: ask("sinfo", "--noheader", "--format=%T") == ["idle"])
        try:
            yield daemon
        finally:  # a job is no child of slurmd's
            ask("scancel", f"--user={os.getuid()}")
            daemon.wait_for(lambda: not ask("squeue", "--noheader"))
