"""Each printed job, as its scheduler or that scheduler's own checker reads it."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from ruamel.yaml import YAML

from tests.programs import program
from tests.scheduled import crontab
from tests.scheduled.nights import RECIPE, write_recipe

ODD = """a b%h\\%$HOME$(X)${{ x }}'"`é;#*"""
WORDS = [f"{ODD}.yaml", f"name={ODD[:14]}", "--now", "--store", f"s{ODD}", "--threads", "2", "--tolerance", "0.5"]
PATH = {"PATH": os.environ["PATH"]}
RECORDER = f"""#!{sys.executable}
import json, os, sys
print(json.dumps([os.getcwd(), sys.argv[1:], dict(os.environ)]))
"""


@pytest.fixture
def odd(bia, tmp_path, monkeypatch):
    """A project and an installation under odd names. Its `bia` only says how it was started."""
    folder, script = tmp_path / ODD, tmp_path / "v%h $x" / "bia"
    folder.mkdir()
    script.parent.mkdir()
    script.write_text(RECORDER)
    script.chmod(0o755)
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "executable", str(script.with_name("python")))
    monkeypatch.setenv("BIA_DATA", ODD)
    write_recipe()
    Path(RECIPE).rename(WORDS[0])

    def printed(scheduler, *options):
        rest = WORDS[5:] if "--store" in options else WORDS[3:]
        ended = bia("schedule", *WORDS[:2], *rest, "--cron", "0 2 1 * mon", "--format", scheduler, *options)
        assert ended.status == 0, ended.err
        return ended.out

    return SimpleNamespace(folder=folder, script=script, printed=printed)


def started(command, **options):
    return json.loads(subprocess.run(command, capture_output=True, check=True, **options).stdout)


def test_cron_starts_the_command_as_it_was_typed(odd, tmp_path):
    folder, words, variables = started(
        crontab.shell_command(odd.printed("cron")), cwd="/", env=crontab.environment(tmp_path)
    )
    assert (folder, words, variables["BIA_DATA"]) == (str(odd.folder), ["schedule", *WORDS], ODD)


@pytest.mark.parametrize(
    "address",
    [
        "https://ann:hunter2@localhost",
        "postgresql://ann:hunter2/x@localhost/mlflow",
        "postgresql://localhost/mlflow?user=ann&password=hunter2",
    ],
)
def test_secrets_come_from_a_file_and_are_never_printed(odd, tmp_path, monkeypatch, address):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "hunter2")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
    assert not any("hunter2" in odd.printed(name) for name in ("cron", "systemd", "github", "kubernetes"))
    monkeypatch.delenv("RAY_AUTH_TOKEN")
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    (tmp_path / ".config/bia").mkdir(parents=True)
    (tmp_path / ".config/bia/secrets.env").write_text("RAY_AUTH_TOKEN='from the file'\n")
    variables = started(crontab.shell_command(odd.printed("cron")), env=crontab.environment(tmp_path))[2]
    assert variables["RAY_AUTH_TOKEN"] == "from the file"


def test_the_way_to_the_network_is_carried_but_not_a_proxys_password(bia, monkeypatch):
    given = {"RAY_AUTH_MODE": "disabled", "HF_ENDPOINT": "hub.test", "SSL_CERT_FILE": "/ca", "no_proxy": "localhost"}
    for name, value in (given | {"HTTPS_PROXY": "ann:hunter2@localhost:3128"}).items():
        monkeypatch.setenv(name, value)
    ended = bia("schedule", "tiny.yaml", "--cron", "@daily")
    assert [name for name, value in given.items() if f" {name}={value} " not in ended.out] == []
    assert ("hunter2" in ended.out + ended.err, "HTTPS_PROXY" in ended.err) == (False, True)


def test_a_variable_in_an_extended_recipe_is_carried(bia, monkeypatch):
    monkeypatch.setenv("BIRDS", "/srv/birds")
    Path("base.yaml").write_text("dataset: {name: folder, root: '${BIRDS}/small'}\n")
    Path(RECIPE).write_text("extends: base.yaml\n")
    assert " BIRDS=/srv/birds " in bia("schedule", RECIPE, "--cron", "@daily").out


def test_systemd_accepts_both_units_and_reads_them_as_typed(odd, tmp_path):
    text = odd.printed("systemd")
    (split,) = re.findall(r"bia schedule \.\.\. \| (.*)", text)
    subprocess.run(split, shell=True, input=text, text=True, check=True, env={"HOME": str(tmp_path)} | PATH)
    units = sorted((tmp_path / ".config/systemd/user").iterdir())
    assert [unit.suffix for unit in units] == [".service", ".timer"]

    def verified(level):
        command = [program("systemd-analyze"), "verify", "--man=no", *units]
        ended = subprocess.run(command, capture_output=True, text=True, env=PATH | {"SYSTEMD_LOG_LEVEL": level})
        assert ended.returncode == 0, ended.stderr
        return ended.stdout + ended.stderr

    assert units[0].stem not in verified("info")
    read = verified("debug")
    assert f"WorkingDirectory: {odd.folder}\n" in read
    assert f"Environment: BIA_DATA={ODD}\n" in read
    assert len(set(re.findall(r"OnCalendar: (.*)", read))) == 2
    # systemd quotes the words for a shell, and leaves $$ until it starts them.
    line = re.search(r"Command Line: (.*)", read)[1]
    words = subprocess.run(["sh", "-c", f"printf '%s\\n' {line}"], capture_output=True, text=True).stdout.splitlines()
    assert not any("$" in word.replace("$$", "") for word in words)
    assert started([word.replace("$$", "$") for word in words])[1] == ["schedule", *WORDS]


def test_the_workflows_step_starts_the_command_as_it_was_typed(odd):
    workflow = YAML(typ="safe").load(odd.printed("github"))
    (step,) = (step for step in workflow["jobs"]["benchmark"]["steps"] if "schedule" in step.get("run", ""))
    assert "${{" not in step["run"]
    command, given = [program("bash"), "-ec", step["run"]], dict.fromkeys(step["env"], "") | {"PATH": odd.script.parent}
    _, words, variables = started(command, env=given | {"GIVEN_HF_TOKEN": ODD, "BIA_DATA": "the runner's"})
    assert (words, variables["HF_TOKEN"], variables["BIA_DATA"]) == (["schedule", *WORDS], ODD, "the runner's")
    both = subprocess.run(command, env=given | {"ACCEPT": "true"}, capture_output=True).stdout.splitlines()
    assert [json.loads(line)[1][:2] for line in both] == [["compare", "--accept"], ["schedule", WORDS[0]]]
    assert workflow["on"]["schedule"] == [{"cron": "0 2 1 * 1"}]
    assert workflow["concurrency"]["cancel-in-progress"] is False


@pytest.mark.parametrize("options", [[], ["--store", "/srv/runs", "--executor", "ray", "--out", ODD]])
def test_actionlint_accepts_the_workflow(odd, options):
    # Its shellcheck would only remark that a $ in single quotes stays text.
    command = [program("actionlint"), "-ignore", "SC2016", "-"]
    ended = subprocess.run(command, input=odd.printed("github", *options), capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout


@pytest.mark.parametrize(
    ("options", "gpus"), [([], 1), (["--device", "cpu"], None), (["--workers", "4", "--exact"], 4)]
)
def test_the_cron_job_has_the_command_as_it_was_typed(odd, options, gpus):
    job = YAML(typ="safe").load(odd.printed("kubernetes", "--image", "lab/bia:1", *options))
    assert re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,50}[a-z0-9])?", job["metadata"]["name"])
    assert (job["spec"]["schedule"], job["spec"]["concurrencyPolicy"]) == ("0 2 1 * 1", "Forbid")
    (container,) = job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    words = [re.sub(r"\$(\$)|\$\(\w+\)", r"\1", word) for word in container["args"]]  # as Kubernetes expands them
    assert sorted(words) == sorted(["schedule", *WORDS, *options, *["--device", "cuda"] * bool(gpus)])
    assert container["resources"]["requests"] == {"cpu": 2 * (gpus or 1), "memory": f"{8 * (gpus or 1)}Gi"}
    assert container["image"] == "lab/bia:1"
    assert container.get("resources", {}).get("limits", {}).get("nvidia.com/gpu") == gpus


def test_a_job_that_runs_elsewhere_has_paths_within_its_folder(bia, project):
    ended = bia("schedule", project / "tiny.yaml", "--cron", "@daily", "--format", "github", "--store", project / "s")
    assert shlex.join(["bia", "schedule", "tiny.yaml", "--now", "--store", "s"]) in ended.out
    assert str(project) not in ended.out


@pytest.mark.parametrize(("option", "step"), [("--store", "actions/cache"), ("--out", "upload-artifact")])
def test_a_folder_outside_this_one_is_left_to_a_self_hosted_runner(bia, option, step):
    inside, outside = (
        bia("schedule", "tiny.yaml", "--cron", "@daily", "--format", "github", option, path).out
        for path in ("a/../b", "../b")
    )
    assert (step in inside, "self-hosted" in inside, 'path: "b"' in inside) == (True, False, True)
    assert (step in outside, "self-hosted" in outside) == (False, True)


@pytest.mark.parametrize(("cron", "is_lost"), [("0 2 * * 1,4", False), ("@weekly", True), ("0 0 29 2 *", True)])
def test_a_workflow_that_outwaits_its_cache_gets_a_warning(bia, cron, is_lost):
    assert ("drops a cache" in bia("schedule", "tiny.yaml", "--cron", cron, "--format", "github").err) == is_lost


def test_a_pod_that_launches_on_ray_joins_the_cluster(odd):
    job = YAML(typ="safe").load(odd.printed("kubernetes", "--executor", "ray", "--address", "head:6379"))
    (container,) = job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    assert container["command"] == ["on-ray-node", "bia"]
    assert container["env"] == [{"name": "RAY_ADDRESS", "value": "head:6379"}]


def test_jobs_of_one_recipe_replace_neither_each_other_nor_each_others_reports(bia):
    variants = [[], ["train.lr=0.1"], ["train.lr=0.2"], ["--device", "cpu"], ["--store", "other"]]
    printed = (bia("schedule", "tiny.yaml", *words, "--cron", "@daily", "--format", "github") for words in variants)
    workflows = [YAML(typ="safe").load(one.out) for one in printed]
    assert len({workflow["name"] for workflow in workflows}) == len(variants)
    assert len({workflow["jobs"]["benchmark"]["steps"][-1]["with"]["path"] for workflow in workflows[:3]}) == 3


def test_too_few_seeds_get_a_warning(bia):
    said = [bia("schedule", "tiny.yaml", f"seeds={seeds}", "--cron", "@daily").err for seeds in ([0, 1], [0, 1, 2])]
    assert ["hard to tell from noise" in text for text in said] == [True, False]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], ["--cron: is missing"]),
        (["--cron", "0 25 * * *", "--format", "sytemd", "train.epoch=1"], ["hour", "'systemd'", "'epochs'"]),
        (["--cron", "@daily", "--now"], ["does the job once"]),
        (["--cron", "* * * * *", "--format", "github"], ["every 5 minutes"]),
        (["--cron", "@daily", "--against", "release"], ["'release'"]),
        (["--cron", "@daily", "--executor", "ray", "--executor-config", "gone.yaml"], ["gone.yaml"]),
        (["--cron", "@daily", "--device", "gpu"], ["--device: cannot be 'gpu'"]),
        (["--cron", "@daily", "--executor", "slurm", "--device", "cuda:1"], ["On a cluster"]),
        (["--cron", "@daily", "--executor", "ray"], ["needs the address"]),
        (["--cron", "@daily", "--format", "github", "--against", "release"], ["starts empty"]),
        (["--cron", "@daily", "--format", "github", "name=a\nb"], ["control character"]),
        (["--cron", "@daily", "--format", "kubernetes", "--executor", "slurm"], ["in a pod"]),
        (["--cron", "@daily", "--format", "kubernetes", "--store", "~/runs", "--out", "/srv/x"], ["--store", "--out"]),
        (["--cron", "@daily", "--store", "a\n* * * * * b"], ["control character"]),
        (["--cron", "@daily", "--store", "/".join(["long"] * 200)], ["cron takes 998"]),
    ],
)
def test_a_job_that_could_not_work_is_not_printed(bia, options, words):
    ended = bia("schedule", "tiny.yaml", *options)
    assert (ended.status, ended.out) == (2, "")
    assert all(word in ended.err for word in words), ended.err
