"""`bia schedule --serve`, with a job that is always due."""

import signal
import sys

from tests.commands.servers import started, wait_for

SERVE = """
import sys, types
from harness.scheduled.serving import serve
sys.executable = "./job"
serve(types.SimpleNamespace(next_after=lambda now: now), [])
"""
JOB = """#!/bin/sh
[ -e crashed ] || { touch crashed; kill -KILL $$; }
trap 'sleep 0.2; echo saved >> log; exit' TERM
touch training
while :; do sleep 0.02; done
"""


def test_serving_outlives_a_crashed_job_and_lets_a_running_one_save(tmp_path):
    (tmp_path / "job").write_text(JOB)
    (tmp_path / "job").chmod(0o755)
    with started([sys.executable, "-c", SERVE], cwd=tmp_path) as server:
        wait_for((tmp_path / "training").exists, server)
        server.terminate()
        assert server.wait(300) == 128 + signal.SIGTERM
        assert (tmp_path / "log").read_text() == "saved\n"
